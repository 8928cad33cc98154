"""Start or join a Ray cluster, and keep Ray from contacting anything outside it.

Left alone, Ray reaches out in three ways, even with its usage statistics turned off:

- The head's API server asks cloud metadata addresses which cloud it runs in, unless `ray up` started it.
- That server tells Ray's usage server that statistics are off, unless `ray.init` started it.
- Many processes find their own address by connecting a socket to a public DNS server.

launch/ray-cluster.yaml runs this module on each worker machine, with the head's address as its argument.
"""

import logging
import os
import sys
from contextlib import ExitStack
from types import ModuleType
from unittest.mock import patch

from textent_dist.runtime.errors import UserError, import_extra

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name this holds on any system: an address that Ray was not given is loopback, and is not looked up.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def connect(address: str, cores: int) -> ModuleType:
    """Ray, connected to `address`, or to a new cluster of `cores` if that is "local".

    The connection lasts as long as the process, since it takes seconds to make.
    """
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        return ray
    with ExitStack() as patches:
        patches.enter_context(patch.dict(os.environ, ENVIRONMENT))  # for the processes that Ray starts
        patches.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))  # and for this one
        own_cluster = {}
        if address == "local":
            # Without a dashboard, the API server's only job is the usage report. No option leaves it out.
            patches.enter_context(patch("ray._private.node.Node.start_api_server"))
            own_cluster = {"num_cpus": cores, "include_dashboard": False}
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own_cluster)
        except (ConnectionError, ValueError) as error:
            raise UserError(f"no Ray cluster answers at {address} ({error}); check --ray, or use local") from None
    return ray


def start_worker(head: str, options: list[str]) -> None:
    """`ray start --address HEAD OPTIONS`, which itself refuses to run with `ENVIRONMENT`."""
    import_extra("ray", "ray")  # before the environment changes, since Ray reads it on import
    from ray._private import services
    from ray.scripts.scripts import start

    os.environ.update(ENVIRONMENT)
    # This machine's address is the one that leads to the head.
    own_address = services.node_ip_address_from_perspective(head)
    with patch.object(services, "node_ip_address_from_perspective", return_value=own_address):
        start(["--address", head, "--disable-usage-stats", *options])


if __name__ == "__main__":
    start_worker(sys.argv[1], sys.argv[2:])
