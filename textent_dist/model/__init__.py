"""The trained model: its folder, encoding, search and exports. Only a second encoder imports torch."""

from textent_dist.model.results import Hit, Results
from textent_dist.model.textent import TextEnt

__all__ = ["Hit", "Results", "TextEnt"]
