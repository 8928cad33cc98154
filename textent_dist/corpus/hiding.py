"""Taking the names of deleted and left-out pages out of a vocabulary, where links to them made contextual entities."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from textent_dist.corpus.census import Census
from textent_dist.corpus.entities import Entities
from textent_dist.corpus.readers.inputs import PAGE_FORMATS, Source
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.report import reader_notes
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.files import files_in, plain_suffix
from textent_dist.io.storage import crc32

_DUMP_FORMATS = ("mediawiki", "nif", "wikiextractor")


def hide_contexts(vocabulary: Vocabulary, names: Iterable[str]) -> Vocabulary:
    """Give the contextual entities with these names meaningless ones. Their rows stay, and so does the fingerprint."""
    if not (hidden := set(map(_plain, names))):
        return vocabulary
    rows = [
        row
        for row, title in enumerate(vocabulary.contexts)
        if _plain(title) in hidden and vocabulary.find_target(title) is None
    ]
    if not rows:
        return vocabulary
    # Vocabularies are matched by name, so these must not be those of another corpus's hidden entities.
    corpus = crc32(vocabulary.target_digests.tobytes())
    contexts = vocabulary.context_entities
    stand_ins = Entities.from_list(f"(hidden {corpus:08x}-{row})" for row in rows)
    numbers = np.arange(len(contexts))
    numbers[rows] = len(contexts) + np.arange(len(rows))
    return replace(vocabulary, context_entities=contexts.select(stand_ins, numbers))


def unread_names(sources: list[Source], options: ReadOptions, census: Census) -> Iterator[str]:
    """The names by which a link could mean a page that the reader or a pattern left out."""
    if all(source.format in _DUMP_FORMATS for source in sources):
        return  # what their readers leave out is no article
    for note in reader_notes(census):
        if note.reason:
            yield from (note.title, Path(note.place).stem)
    yield from excluded_names({source.root for source in sources if source.format in PAGE_FORMATS.values()}, options)


def excluded_names(folders: Iterable[Path], options: ReadOptions) -> Iterator[str]:
    """The names by which a link could mean one of the folders' pages that a pattern leaves out."""
    if not (options.include or options.exclude):
        return
    for root in folders:
        for relative in (path.relative_to(root) for path in files_in(root)):
            if plain_suffix(relative) in PAGE_FORMATS and not options.admits_path(relative.as_posix()):
                yield from (relative.stem, relative.as_posix(), relative.with_suffix("").as_posix())


def _plain(name: str) -> str:
    return name.casefold().replace("_", " ").replace("-", " ")
