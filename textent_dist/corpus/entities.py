"""A list of entities that finds each by any of its names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from textent_dist.arrays.ragged import offsets_of, ranges
from textent_dist.arrays.strings import Strings, StringTable, columns_from_tensors, columns_to_tensors
from textent_dist.corpus.titles import maybe_not_normal, normalise_title, spellings


class Entity(NamedTuple):
    title: str
    id: str | None = None
    url: str | None = None
    aliases: Sequence[str] = ()
    """Redirects among them."""


@dataclass(frozen=True)
class Entities:
    titles: StringTable
    ids: StringTable
    """Empty where an entity has none; so are `urls`."""
    urls: StringTable
    aliases: StringTable
    alias_offsets: np.ndarray
    respelled: StringTable
    """The normal forms of those titles and aliases that are not in normal form."""
    respelled_owners: np.ndarray
    case_sensitive: np.ndarray

    @classmethod
    def from_list(cls, entities: Iterable[Entity | str], case_sensitive: bool = False) -> Self:
        listed = [Entity(entity) if isinstance(entity, str) else entity for entity in entities]
        return cls.from_columns(
            Strings.from_strings(entity.title for entity in listed),
            Strings.from_strings(entity.id or "" for entity in listed),
            Strings.from_strings(entity.url or "" for entity in listed),
            Strings.from_strings(alias for entity in listed for alias in entity.aliases),
            offsets_of(len(entity.aliases) for entity in listed),
            case_sensitive,
        )

    @classmethod
    def from_columns(
        cls,
        titles: Strings,
        ids: Strings,
        urls: Strings,
        aliases: Strings,
        alias_offsets: np.ndarray,
        case_sensitive: bool,
    ) -> Self:
        respelled: dict[str, int] = {}
        for number, name in maybe_not_normal(Strings.join([titles, aliases])):
            if (key := normalise_title(name, case_sensitive)) != name:
                respelled.setdefault(key, number)
        owners = np.fromiter(respelled.values(), np.int64)
        by_alias = owners >= len(titles)
        owners[by_alias] = np.searchsorted(alias_offsets, owners[by_alias] - len(titles), "right") - 1
        table = StringTable.of
        flag = np.array([case_sensitive])
        return cls(
            table(titles), table(ids), table(urls), table(aliases), alias_offsets, table(respelled), owners, flag
        )

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], prefix: str) -> Self:
        return cls(**columns_from_tensors(tensors, cls.__dataclass_fields__, StringTable, f"{prefix}."))

    def tensors(self, prefix: str) -> dict[str, np.ndarray]:
        return columns_to_tensors(vars(self), f"{prefix}.")

    def __len__(self) -> int:
        return len(self.titles)

    def __getitem__(self, number: int) -> Entity:
        first, end = self.alias_offsets.item(number), self.alias_offsets.item(number + 1)
        aliases = [self.aliases[alias] for alias in range(first, end)]
        return Entity(self.titles[number], self.ids[number] or None, self.urls[number] or None, aliases)

    def select(self, others: "Entities", numbers: np.ndarray) -> Self:
        """Some of these followed by `others`, without an object for each."""
        titles, ids, urls, aliases = (
            Strings.join([getattr(self, name), getattr(others, name)]) for name in ("titles", "ids", "urls", "aliases")
        )
        offsets = np.append(self.alias_offsets, len(self.aliases) + others.alias_offsets[1:])
        counts = np.diff(offsets)[numbers]
        columns = titles.take(numbers), ids.take(numbers), urls.take(numbers)
        aliases = aliases.take(ranges(offsets[numbers], counts))
        return self.from_columns(*columns, aliases, offsets_of(counts), bool(self.case_sensitive[0]))

    def find(self, name: str) -> int | None:
        """The entity with this title, alias, id or URL, however it is spelled. An exact match wins."""
        if not name:
            return None
        for exact in (self._find_name, self.ids.find, self.urls.find):
            if (number := exact(name)) >= 0:
                return number
        for key in spellings(name, bool(self.case_sensitive[0])):
            if (number := self._find_name(key)) >= 0:
                return number
            if (number := self.respelled.find(key)) >= 0:
                return int(self.respelled_owners[number])
        return None if name == name.strip() else self.find(name.strip())

    def _find_name(self, name: str) -> int:
        if (number := self.titles.find(name)) >= 0 or (number := self.aliases.find(name)) < 0:
            return number
        return int(self.alias_offsets.searchsorted(number, "right")) - 1
