"""How the pages of a new export relate to a model's entities: added, edited, renamed or deleted."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from textent_dist.arrays.ragged import owners
from textent_dist.arrays.strings import StringTable
from textent_dist.corpus.entities import Entities, Entity
from textent_dist.corpus.vocabulary import Vocabulary


class Page(NamedTuple):
    entity: Entity
    digest: int


@dataclass
class Changes:
    added: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    """From the old title to the new. A renamed page may be edited too."""
    deleted: list[str] = field(default_factory=list)
    unchanged: int = 0
    """Entities that keep their vectors, the merely renamed among them."""


class Merged(NamedTuple):
    pages: list[Page]
    """The model's, in their old order, and then the added ones."""
    sources: list[int]
    """Where each vector comes from: a row of the model, or its number of rows plus the number of a new page."""
    changes: Changes


def listed(entities: Entities) -> list[Entity]:
    aliases = list(entities.aliases)
    columns = entities.titles, entities.ids, entities.urls, pairwise(entities.alias_offsets.tolist())
    return [
        Entity(title, id or None, url or None, aliases[a:b]) for title, id, url, (a, b) in zip(*columns, strict=True)
    ]


def pages_of(vocabulary: Vocabulary) -> list[Page]:
    return list(map(Page, listed(vocabulary.target_entities), vocabulary.target_digests.tolist()))


def with_pages(vocabulary: Vocabulary, pages: Sequence[Page]) -> Vocabulary:
    entities = Entities.from_list((page.entity for page in pages), bool(vocabulary.target_entities.case_sensitive[0]))
    return replace(
        vocabulary, target_entities=entities, target_digests=np.array([page.digest for page in pages], np.int64)
    )


def merge_part(
    old: Vocabulary, new: Vocabulary, redirects: Mapping[int, list[str]]
) -> tuple[Vocabulary, np.ndarray, Changes]:
    """`merge` of a partial export, looking only at the pages that it can change. `redirects` are more aliases."""
    entities, size = old.target_entities, len(old.targets)
    # The old pages that can change: those with a new page's title, with an alias that one claims, or with a redirect.
    new_names = StringTable.join([new.targets, new.target_entities.aliases])
    losing_aliases = owners(entities.alias_offsets)[new_names.find_all(entities.aliases) >= 0]
    same_titles = old.targets.find_all(new.targets)
    rows = np.unique(np.concatenate([same_titles, losing_aliases, np.fromiter(redirects, np.int64)]))
    rows = rows[rows >= 0]

    def page(row: int) -> Page:
        entity = entities[row]
        aliases = [*dict.fromkeys([*entity.aliases, *redirects.get(row, ())])]
        return Page(entity._replace(aliases=aliases), old.target_digests.item(row))

    pages, part_sources, changes = merge(list(map(page, rows.tolist())), pages_of(new), full=False)
    changes.unchanged += size - len(rows)
    part = with_pages(old, pages)
    places = np.append(rows, size + np.arange(len(changes.added)))  # of the merged part's pages, in the result
    sources = np.arange(size + len(changes.added))  # as `Merged.sources`
    sources[places] = np.append(rows, size + np.arange(len(new.targets)))[part_sources]
    numbers = np.arange(len(sources))  # of each page, among the old ones followed by the part's
    numbers[places] = size + np.arange(len(pages))
    digests = np.append(old.target_digests, part.target_digests)[numbers]
    merged = replace(old, target_entities=entities.select(part.target_entities, numbers), target_digests=digests)
    return merged, sources, changes


def merge(old: Sequence[Page], new: Sequence[Page], full: bool) -> Merged:
    """Only a `full` export shows what is gone. Without one, pages are matched by title alone and no name is lost."""
    partners, changes = _match(old, new, full), Changes()
    claimed = {name for entity, _ in new for name in (entity.title, *entity.aliases)}
    pages, sources = [], []
    for row, page in enumerate(old):
        entity, source = page.entity, row
        if row in partners:
            now, digest = new[partners[row]]
            if digest != page.digest:
                changes.edited.append(now.title)
                source = len(old) + partners[row]
            if now.title != entity.title:
                changes.renamed[entity.title] = now.title
            former = [entity.title] if full else entity.aliases
            aliases = [*now.aliases, *(name for name in former if name not in claimed)]
            keys = (now.id, now.url) if full else (now.id or entity.id, now.url or entity.url)
            page = Page(Entity(now.title, *keys, aliases), digest)
        elif full:
            changes.deleted.append(entity.title)
            continue
        elif not claimed.isdisjoint(entity.aliases):
            page = Page(entity._replace(aliases=[name for name in entity.aliases if name not in claimed]), page.digest)
        changes.unchanged += source == row
        pages.append(page)
        sources.append(source)
    for number in sorted(set(range(len(new))) - set(partners.values())):
        changes.added.append(new[number].entity.title)
        pages.append(new[number])
        sources.append(len(old) + number)
    return Merged(pages, sources, changes)


Keys = Callable[[Page], Iterable[Hashable]]


def _match(old: Sequence[Page], new: Sequence[Page], full: bool) -> dict[int, int]:
    """From old rows to new ones, by the surest evidence first. A key that two pages share is no evidence."""

    def by_title(page: Page) -> list[str]:
        return [page.entity.title]

    def on_both_sides(key: Callable[[Page], Hashable]) -> tuple[Keys, Keys]:
        return (lambda page: [key(page)],) * 2

    rules: list[tuple[Keys, Keys]] = [(by_title, by_title)]
    if full:
        # An id alone comes after the title, since some exports number their rows anew each time.
        rules.insert(0, on_both_sides(lambda page: page.entity.id and (page.entity.id, page.digest)))
        rules.append((by_title, lambda page: page.entity.aliases))
        rules.append(on_both_sides(lambda page: page.digest))
        rules += [on_both_sides(lambda page: page.entity.id), on_both_sides(lambda page: page.entity.url)]
    partners: dict[int, int] = {}
    for old_keys, new_keys in rules:
        taken = set(partners.values())
        unmatched = ((number, page) for number, page in enumerate(new) if number not in taken)
        waiting = _unique([(key, number) for number, page in unmatched for key in new_keys(page) if key])
        rows = [
            (key, row)
            for row, page in enumerate(old)
            if row not in partners
            for key in old_keys(page)
            if key in waiting
        ]
        for key, row in _unique(rows).items():
            if waiting[key] not in taken:
                partners[row] = waiting[key]
                taken.add(waiting[key])
    return partners


def _unique(pairs: list[tuple[Hashable, int]]) -> dict[Hashable, int]:
    uses = Counter(key for key, _ in pairs)
    return {key: number for key, number in pairs if uses[key] == 1}
