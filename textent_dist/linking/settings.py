"""The annotator's constants. docs/results/linking.md has the measurements behind the defaults."""

from dataclasses import dataclass
from typing import Literal, get_args

from textent_dist.runtime.settings import require

MIN_RHO = 0.25
"""The threshold with the best F1 on held-out links."""
ENTITY_MIN_RHO = 0.05
"""The TextEnt paper's threshold for a text's bag of entities."""
MAX_WINDOW = 200

Overlap = Literal["paper", "code", "longest"]
Score = Literal["product", "votes"]
OVERLAP_RULES = get_args(Overlap)


@dataclass(frozen=True, kw_only=True)
class LinkSettings:
    min_lp: float = 0.05
    """Phrases with a lower link probability are not spotted."""
    overlap: Overlap = "longest"
    """Which of two overlapping spots stays. Only `longest` never keeps both."""
    window: int = 10
    """How many neighbouring spots vote. In a text with up to twice as many, all do."""
    tau: float = 0.02
    """Senses with a lower commonness do not compete, unless they are the commonest."""
    voter_tau: float = 0.2
    """Likewise for voting. TAGME uses tau, and spends most of its time on votes of little weight."""
    score: Score = "product"
    """What ranks the senses: commonness times a power of the votes, or the votes alone, as in TAGME."""
    epsilon: float = 0.0
    """Of the senses whose scores are within this share of the best, the commonest wins."""
    divide_votes: bool = False
    """Divide a spot's vote by its number of senses, as the paper does."""
    min_shared: int = 1
    """Entities with fewer in-links in common are unrelated."""

    def __post_init__(self) -> None:
        for name in ("min_lp", "tau", "voter_tau", "epsilon"):
            require(0 <= getattr(self, name) <= 1, name, getattr(self, name), "a value from 0 to 1")
        require(self.overlap in OVERLAP_RULES, "overlap", self.overlap, "paper, code or longest")
        require(self.score in get_args(Score), "score", self.score, "product or votes")
        require(1 <= self.window <= MAX_WINDOW, "window", self.window, f"a value from 1 to {MAX_WINDOW}")
        require(self.min_shared >= 1, "min_shared", self.min_shared, "1 or more")
