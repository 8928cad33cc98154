"""Entity instantiations: a set in one sentence, and a member or subset of it in another."""

from textent_dist.runtime.errors import import_extra

for _module in ("lightgbm", "rapidfuzz"):
    import_extra(_module, "instantiations")

from textent_dist.instantiations.detector import Detector, Instantiation  # noqa: E402
from textent_dist.instantiations.resources import Resources  # noqa: E402

__all__ = ["Detector", "Instantiation", "Resources"]
