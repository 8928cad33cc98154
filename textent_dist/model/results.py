"""What a search returns: a list of (title, score) pairs that knows a little more."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from textent_dist.corpus.entities import Entities, Entity

if TYPE_CHECKING:
    from textent_dist.search.excerpts import Excerpts
    from textent_dist.search.index import Passage

_PAGE_FILES = (".html", ".htm", ".xhtml", ".md", ".markdown", ".mdx")


class Hit(tuple[str, float]):
    """A (title, score) pair. The entity's `id`, `url` and `aliases`, and the `excerpt`, are read when asked for."""

    row: int
    """In `TextEnt.entity_vectors`."""
    named: bool
    """The query is this entity's name, or nearly so. The score is then 1."""
    _entities: Entities | Mapping[int, Entity]
    _excerpts: "Excerpts | Mapping[int, Passage | None] | None"

    def __new__(
        cls,
        title: str,
        score: float,
        row: int,
        named: bool,
        entities: Entities | Mapping[int, Entity],
        excerpts: "Excerpts | Mapping[int, Passage | None] | None" = None,
    ) -> Self:
        hit = super().__new__(cls, (title, score))
        hit.row, hit.named, hit._entities, hit._excerpts = row, named, entities, excerpts
        return hit

    def __reduce__(self) -> tuple[Any, ...]:
        return Hit, (*self, self.row, self.named, {self.row: self.entity}, {self.row: self.excerpt})

    @property
    def entity(self) -> Entity:
        return self._entities[self.row]

    @property
    def title(self) -> str:
        return self[0]

    @property
    def score(self) -> float:
        return self[1]

    @property
    def id(self) -> str | None:
        return self.entity.id

    @property
    def url(self) -> str | None:
        return self.entity.url

    @property
    def aliases(self) -> list[str]:
        return list(self.entity.aliases)

    @property
    def excerpt(self) -> "Passage | None":
        """The page's best passage for the query, with its section and matches. Vectors alone give none."""
        return None if self._excerpts is None else self._excerpts[self.row]

    @property
    def location(self) -> str | None:
        """The page's URL, or else its path, with the anchor of the excerpt's section."""
        _, id, url, _ = self.entity
        page = url or (id if id and ("/" in id or id.lower().endswith(_PAGE_FILES)) else None)
        if page and (excerpt := self.excerpt) and excerpt.anchor:
            return f"{page.partition('#')[0] if url else page}#{quote(excerpt.anchor, '/:@!$&()*+,;=')}"
        return page

    def to_json(self) -> dict[str, Any]:
        record = {"title": self.title, "score": self.score, "named": self.named} | self.entity._asdict()
        if (excerpt := self.excerpt) is None:
            return record
        matches = list(map(list, excerpt.matches))
        return record | {"location": self.location, "excerpt": excerpt._asdict() | {"matches": matches}}


class Results(list[Hit]):
    """Hits, best first.

    `unknown_words` are the query's words that no page has or, for vectors alone, that have no vector. `corrections`
    says what some of them were taken for. `total` is the number of pages that match, and None for vectors alone.
    """

    def __init__(
        self,
        hits: Iterable[Hit] = (),
        unknown_words: Iterable[str] = (),
        corrections: Mapping[str, str] | None = None,
        total: int | None = None,
    ) -> None:
        super().__init__(hits)
        self.unknown_words, self.corrections, self.total = list(unknown_words), dict(corrections or {}), total

    def __repr__(self) -> str:
        return super().__repr__() + (f"  # unknown words: {self.unknown_words}" if self.unknown_words else "")

    def to_json(self) -> dict[str, Any]:
        record = {"results": [hit.to_json() for hit in self], "unknown_words": self.unknown_words}
        return record if self.total is None else record | {"corrections": self.corrections, "total": self.total}
