"""A model's text index: where its folder keeps it, and opening and writing it.

It holds the corpus's text, so it lies where `hf upload` and git do not look, until its owner moves it. `search/` is
imported only to build or to search an index, so that loading and encoding do not pay for it.
"""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.checksums import describe_files
from textent_dist.io.contents import VerifiedFiles
from textent_dist.io.private import PRIVATE_FOLDER, make_private_folder
from textent_dist.io.storage import crc32
from textent_dist.io.stored import StoredFormat
from textent_dist.io.tensors import parse_tensors, write_tensors
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.threads import map_threads

if TYPE_CHECKING:
    from textent_dist.corpus.shards import Dataset
    from textent_dist.search.index import TextIndex
    from textent_dist.search.pages import Pages

PAGES, DERIVED = "pages.safetensors", "derived.safetensors"
TEXT_INDEX = StoredFormat("text-index", 1, "text-index.json", owned=(PAGES, DERIVED))
PUBLIC = "text-index"
PRIVATE = f"{PRIVATE_FOLDER}/{PUBLIC}"


class StoredText(NamedTuple):
    """The checked files of a text index."""

    files: VerifiedFiles
    language: str

    @property
    def is_public(self) -> bool:
        return not self.files.folder.match(PRIVATE)

    def pages(self) -> "Pages":
        from textent_dist.search.pages import Pages

        return Pages.from_tensors(self._tensors(PAGES))

    def open_index(self) -> "TextIndex":
        from textent_dist.search.index import TextIndex

        with TEXT_INDEX.naming_damage(self.files.folder):
            return TextIndex(self.pages(), self._tensors(DERIVED), self.language, self.files.check_often)

    def _tensors(self, name: str) -> dict[str, np.ndarray]:
        return parse_tensors(self.files.contents[name], self.files.folder / name)


Earlier = tuple[StoredText, np.ndarray]
"""The index of the model that a new one follows, and the row there of each of the new one's entities, or -1."""


def find_text_index(model: Path) -> Path | None:
    return next((model / place for place in (PRIVATE, PUBLIC) if _holds_index(model / place)), None)


def open_text(model: Path, vocabulary: Vocabulary, in_memory: bool, only_pages: bool = False) -> StoredText | None:
    """The index in a model's folder, if it has one of these pages. To rebuild it, `only_pages` are needed."""
    if not (folder := find_text_index(model)):
        return None
    try:
        header = TEXT_INDEX.read(folder)
        with TEXT_INDEX.naming_damage(folder):
            if header["pages"] != _pages_key(vocabulary):  # left behind when another model was copied over its own
                return None
            names = [PAGES] if only_pages else [PAGES, DERIVED]
            files = VerifiedFiles(folder, {name: header["files"][name] for name in names}, in_memory)
            return StoredText(files, header["language"])
    except UserError as error:
        source = "--rebuild-text" if DERIVED in str(error) else "CORPUS"
        raise UserError(f"{error}. This makes it: textent index {model} {source}") from None


def gather_pages(
    vocabulary: Vocabulary, data: "Dataset", scratch: Path, earlier: Earlier | None = None
) -> tuple["Pages", np.ndarray]:
    """A page for each target, from `data` or else from an `earlier` index, and whether it was found or is blank."""
    from textent_dist.corpus.readers import ReadOptions, partitions
    from textent_dist.search.reading import arrange, read_pages

    sources = [(earlier[0].pages(), earlier[1])] if earlier else []
    parts = partitions(data.source_files(), ReadOptions(format="jsonl"))
    pages, numbers = read_pages(parts, data.vocabulary.target_entities, scratch)
    rows = data.vocabulary.targets.find_all(vocabulary.targets)
    sources.insert(0, (pages, np.append(numbers, -1)[rows]))
    pages = arrange(sources, scratch)
    if earlier:
        earlier[0].files.check_unchanged()
    return pages, np.any([numbers >= 0 for _, numbers in sources], axis=0)


def can_index(vocabulary: Vocabulary, data: "Dataset", earlier: Earlier | None) -> bool:
    """Whether the text of all the vocabulary's targets is to be had."""
    return data.has_source and bool(earlier or (data.vocabulary.targets.find_all(vocabulary.targets) >= 0).all())


def index_corpus(vocabulary: Vocabulary, data: "Dataset", scratch: Path, earlier: Earlier | None) -> Path | None:
    """Write an index in `scratch`, for `move_index`, if there can be one."""
    if not can_index(vocabulary, data, earlier):
        return None
    (scratch / PUBLIC).mkdir()
    write_index(scratch / PUBLIC, gather_pages(vocabulary, data, scratch, earlier)[0], vocabulary)
    return scratch / PUBLIC


def move_index(index: Path | None, model: Path, earlier: Earlier | None) -> None:
    """Into a model folder that is being written. It is public only if the one that it follows was."""
    if index:
        index.rename(index_place(model, public=bool(earlier and earlier[0].is_public)))


def write_index(folder: Path, pages: "Pages", vocabulary: Vocabulary) -> None:
    """Fill an empty folder with the index of a page for each of the vocabulary's targets."""
    from textent_dist.search.build import derive

    def write_derived() -> str:
        # The plain tokenizer has no stemmer, but the text index of its model does.
        known = vocabulary.tokenizer.language if vocabulary.tokenizer.flexible else None
        arrays, language = derive(pages, vocabulary.target_entities, known, folder)
        write_tensors(folder / DERIVED, arrays)
        return language

    language, _ = map_threads(
        lambda job: job(), [write_derived, lambda: write_tensors(folder / PAGES, pages.tensors())]
    )
    files = describe_files(folder, [PAGES, DERIVED])
    TEXT_INDEX.write(folder, {"language": language, "pages": _pages_key(vocabulary), "files": files})


def index_place(model: Path, public: bool) -> Path:
    """Where the index is to go. The folder around it exists afterwards."""
    if not public:
        make_private_folder(model)
    return model / (PUBLIC if public else PRIVATE)


def _holds_index(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (TEXT_INDEX.file, PAGES))


def _pages_key(vocabulary: Vocabulary) -> list[int]:
    """Tells whether an index is of a model's pages, in the model's order."""
    columns = vocabulary.targets.blob, vocabulary.targets.offsets, vocabulary.target_digests
    return [crc32(column.data) for column in columns]
