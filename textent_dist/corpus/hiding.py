"""Taking the names of deleted and left-out pages out of a vocabulary, where links to them made contextual entities."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from textent_dist.corpus.census import Census
from textent_dist.corpus.entities import Entities, Entity
from textent_dist.corpus.readers.drafts import path_names
from textent_dist.corpus.readers.front_matter import read_front_matter
from textent_dist.corpus.readers.inputs import PAGE_FORMATS, Source
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.report import reader_notes
from textent_dist.corpus.titles import normalise_title
from textent_dist.corpus.vocabulary import HASHED, Vocabulary, hashed_alias
from textent_dist.io.files import files_in, plain_suffix
from textent_dist.io.storage import crc32
from textent_dist.runtime.errors import UserError

_DUMP_FORMATS = ("mediawiki", "nif", "wikiextractor")
_HTML_TITLE = re.compile(r"<title>([^<]*+)", re.I)


def hide_contexts(vocabulary: Vocabulary, names: Iterable[str]) -> Vocabulary:
    """Give the contextual entities with these names meaningless ones. Their rows stay, and so does the fingerprint."""
    titles = vocabulary.contexts
    rows = [row for row in rows_named(titles, names) if vocabulary.find_target(titles[row]) is None]
    if not rows:
        return vocabulary
    # Vocabularies are matched by name, so these must not be those of another corpus's hidden entities.
    corpus = crc32(vocabulary.target_digests.tobytes())
    stand_ins = {}
    for row in rows:
        hashes = [alias for alias in vocabulary.context_entities[row].aliases if alias.startswith(HASHED)]
        stand_ins[row] = Entity(f"(hidden {corpus:08x}-{row})", aliases=hashes)
    return _with_contexts(vocabulary, stand_ins)


def keep_findable(old: Vocabulary, new: Vocabulary, gone: Iterable[str]) -> Vocabulary:
    """Let the names that `new` has lost find their contextual entities by hashes, so that encodings stay the same.

    Those are the names of newly hidden contextual entities, and the pages' names, ids and URLs that are `gone`.
    """
    contexts, names = new.context_entities, set(gone)
    if contexts is not old.context_entities:
        for row in np.flatnonzero(new.contexts.find_all(old.contexts) < 0).tolist():
            names.update([old.contexts[row], *old.context_entities[row].aliases])
    rows = {name: old.find_context(name) for name in sorted(names) if new.find_context(name) is None}
    lost = {name: row for name, row in rows.items() if row is not None}
    normal = {normalise_title(name, bool(contexts.case_sensitive[0])): row for name, row in lost.items()}
    hashes: dict[int, list[str]] = {}
    for name, row in (normal | lost).items():  # an exact name wins over another's normal form
        hashes.setdefault(row, []).append(hashed_alias(name))
    changed = {row: contexts[row]._replace(aliases=[*contexts[row].aliases, *more]) for row, more in hashes.items()}
    return _with_contexts(new, changed) if changed else new


def _with_contexts(vocabulary: Vocabulary, by_row: dict[int, Entity]) -> Vocabulary:
    contexts = vocabulary.context_entities
    numbers = np.arange(len(contexts))
    numbers[list(by_row)] = len(contexts) + np.arange(len(by_row))
    return replace(vocabulary, context_entities=contexts.select(Entities.from_list(by_row.values()), numbers))


def rows_named(titles: Iterable[str], names: Iterable[str]) -> list[int]:
    """The positions of the titles that are among `names`, however those are spelled."""
    wanted = set(map(_plain, names))
    return [row for row, title in enumerate(titles) if _plain(title) in wanted] if wanted else []


def unread_names(sources: list[Source], options: ReadOptions, census: Census) -> Iterator[str]:
    """The names by which a link could mean a page that the reader or a pattern left out."""
    if all(source.format in _DUMP_FORMATS for source in sources):
        return  # what their readers leave out is no article
    for note in reader_notes(census):
        if note.reason:
            yield from (note.title, Path(note.place).stem)
    for part, _, _ in census.parts():
        yield from part.draft_names
    yield from excluded_names(folders_of(sources), options)


def folders_of(sources: list[Source]) -> set[Path]:
    """The folders that hold the pages among the sources."""
    return {source.root for source in sources if source.format in PAGE_FORMATS.values()}


def excluded_names(folders: Iterable[Path], options: ReadOptions) -> Iterator[str]:
    """The names by which a link could mean one of the folders' pages that a pattern leaves out."""
    if not (options.include or options.exclude):
        return
    for root in folders:
        for path in files_in(root, skip=lambda folder: not os.access(folder, os.R_OK | os.X_OK)):
            relative = path.relative_to(root).as_posix()
            if plain_suffix(path) in PAGE_FORMATS and not options.admits_path(relative):
                yield from path_names(relative)
                yield from _own_names(path)


def _own_names(page: Path) -> list[str]:
    """A page's title and aliases, from its beginning alone. It may have been excluded for being unreadable."""
    from textent_dist.corpus.readers.markdown import read_markdown

    try:
        front, body = read_front_matter(page)
    except (OSError, UserError):
        return []
    if PAGE_FORMATS[plain_suffix(page)] == "markdown":
        title = read_markdown(body.lstrip().partition("\n\n")[0]).title
    else:  # a site may exclude thousands of generated pages, so these are not parsed
        title = found[1].strip() if (found := _HTML_TITLE.search(body)) else ""
    return list(filter(None, [front.title, *front.aliases, *front.guessed_names, title]))


def _plain(name: str) -> str:
    return normalise_title(name).casefold().replace("-", " ")
