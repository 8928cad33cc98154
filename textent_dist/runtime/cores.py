"""The one count of this machine's cores."""


def count_cores() -> int:
    """The cores that this process may use, within the limits of its affinity mask and its container."""
    import loky

    return loky.cpu_count()
