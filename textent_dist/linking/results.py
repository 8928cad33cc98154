"""What the linker returns. Offsets index the caller's own string, in code points, and `end` is exclusive."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Spot(NamedTuple):
    start: int
    end: int
    mention: str
    lp: float
    """Link probability: how often the corpus links this phrase when it writes it."""


class Annotation(NamedTuple):
    start: int
    end: int
    mention: str
    lp: float
    rho: float
    """Confidence, from 0 to 1: the mean of `lp` and the entity's relatedness to its neighbours in the text."""
    title: str
    id: str | None
    url: str | None
    aliases: Sequence[str]

    def to_json(self, aliases: bool = True) -> dict[str, Any]:
        """A link in the native corpus format."""
        start, end, mention, lp, rho, title, key, url, names = self
        link = {"start": start, "end": end, "target": title, "mention": mention}
        link["rho"], link["lp"] = round(rho, 4), round(lp, 4)
        if key:
            link["id"] = key
        if url:
            link["url"] = url
        if names and aliases:
            link["aliases"] = names
        return link


class Candidate(NamedTuple):
    title: str
    id: str | None
    url: str | None
    aliases: Sequence[str]
    prior: float
    """Commonness: the share of the mention's links that go to this entity."""
    score: float
    """The prior with the context weighed in. The scores of a mention's candidates sum to 1."""

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value is not None and key != "aliases"}
