"""Texts, with gold pairs where the file has them: plain text, CoNLL-U, TNE, annotation files and any corpus."""

import io
import re
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from textent_dist.instantiations.annotations import is_annotation_file, read_annotations
from textent_dist.instantiations.candidates import Text
from textent_dist.instantiations.copies import merge_copies
from textent_dist.instantiations.treebank import read_conllu
from textent_dist.io.columns import column_key
from textent_dist.io.files import (
    TABLE_SUFFIXES,
    check_name,
    decoded,
    files_in,
    open_binary,
    open_text,
    plain_suffix,
    read_head,
    read_rows,
    read_whole,
    table_format,
)
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

if TYPE_CHECKING:
    from textent_dist.corpus.readers import Inputs, Source

_CONLLU = re.compile(rb"(\s*+#.*\n)*+\s*+1(-\d+)?(\t[^\t\n]*){9}")
_TNE_KEY = re.compile(rb'\s*\{.*"nps"\s*:', re.IGNORECASE)


def read_labelled(inputs: Iterable[str | Path]) -> dict[int, Text]:
    """Texts with gold pairs, by digest. A text that occurs several times is there once, with all its labels."""
    return merge_copies(read_texts(inputs, labelled=True))


def read_texts(inputs: Iterable[str | Path], labelled: bool = False, text_column: str = "text") -> Iterator[Text]:
    """With `labelled`, a format that cannot hold gold pairs is refused."""
    for name in inputs:
        if Path(name).is_dir():
            yield from _read_folder(Path(name), labelled, text_column)
        else:
            yield from _read_file(str(name), labelled, text_column)


def _read_folder(folder: Path, labelled: bool, text_column: str) -> Iterator[Text]:
    files = files_in(folder)
    texts = [file for file in files if labelled or plain_suffix(file) in (".txt", ".conllu")]
    if not texts:
        if labelled:
            raise _no_gold_pairs(folder)
        yield from _read_corpus([folder], text_column)
        return
    sources = _corpus_beside_texts(folder) if len(texts) < len(files) else []
    if unread := len(files) - len(texts) - len(sources):
        log.info(f"{folder}: reading {len(files) - unread:,} files, and not the other {unread:,}")
    for file in texts:
        yield from _read_file(str(file), labelled, text_column)
    if sources:
        yield from _read_corpus(sources, text_column)


def _corpus_beside_texts(folder: Path) -> list["Source"]:
    """The folder's pages, and its tables and dumps of documents. There may be none."""
    from textent_dist.corpus.readers import ReadOptions, find_sources
    from textent_dist.corpus.readers.options import without_read_options

    was_disabled, log.disabled = log.disabled, True  # it would report the text files as unread
    try:
        with without_read_options():
            return find_sources([folder], ReadOptions(drafts=True))
    except UserError as error:
        if "holds no file to read" in str(error):
            return []
        raise
    finally:
        log.disabled = was_disabled


def _read_file(name: str, labelled: bool, text_column: str) -> Iterator[Text]:
    check_name(path := Path(name))
    suffix = plain_suffix(path)
    head = read_head(path, 1 << 20) if path.is_file() else b""
    if suffix == ".tar":
        yield from _read_archive(path)
    elif suffix == ".conllu" or _CONLLU.match(head):
        with open_text(path) as lines:
            yield from read_conllu(lines, path)
    elif head and is_annotation_file(path):
        yield from read_annotations(path).texts()
    elif _TNE_KEY.match(head):
        yield from _read_tne(path)
    elif labelled:
        raise _no_gold_pairs(path)
    elif suffix in (".txt", ".text", "") and not name.startswith("wikipedia:"):
        # Line ends stay as they are, so that offsets count the file's own characters.
        with open_text(path, newline="") as file:
            yield Text(_stem(path), file.read())
    elif suffix in TABLE_SUFFIXES:
        yield from _read_table(path, column_key(text_column))
    else:
        yield from _read_corpus([name], text_column)


def _no_gold_pairs(path: Path) -> UserError:
    problem = "holds no gold pairs" if path.exists() else "does not exist"
    return UserError(f"{path} {problem}; give TNE's JSON Lines, CoNLL-U with SetRel, or a file from `annotate`")


def _read_corpus(inputs: "Inputs", text_column: str) -> Iterator[Text]:
    """Drafts too, since nothing is published from here."""
    from textent_dist.corpus.readers import ReadOptions, read_documents  # imports Numba, which is slow
    from textent_dist.corpus.readers.options import without_read_options

    with without_read_options():
        for page in read_documents(inputs, ReadOptions(text_column=text_column, drafts=True)):
            if not page.redirect:
                yield Text(page.title, page.text)


def _stem(path: Path) -> str:
    return path.name[: path.name.lower().rfind(plain_suffix(path))]


def _read_table(path: Path, column: str) -> Iterator[Text]:
    """Unlike the documents of a knowledge base, these need no title."""
    for place, row in read_rows(path, [] if table_format(path) == "jsonl" else [column]):
        if isinstance(row.get(column), str):
            titles = (str(row[key]) for key in ("title", "id") if row.get(key) not in (None, ""))
            yield Text(next(titles, place), row[column])
        elif not row.get("redirect"):
            raise UserError(f"{place} has no text in {column!r}; name the column that has it with --text-column")


def _read_archive(path: Path) -> Iterator[Text]:
    found = False
    try:
        with open_binary(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                # macOS adds a hidden twin of each file.
                if not member.name.endswith(".conllu") or "/._" in f"/{member.name}":
                    continue
                if file := archive.extractfile(member):
                    found, place = True, path / member.name
                    # `splitlines` would also cut at characters that a token may hold.
                    lines = io.StringIO(decoded(read_whole(file, place), place), newline=None)
                    yield from read_conllu(lines, place)
    except tarfile.TarError as error:
        raise UserError(f"{path} is not an archive of CoNLL-U files ({error}); unpack it") from None
    if not found:
        raise UserError(f"{path} holds no .conllu file; unpack it, and name its files")


def _read_tne(path: Path) -> Iterator[Text]:
    """Its "member(s) of" links. `nps` is a list in one release, and an object keyed by id in another."""
    for place, row in read_rows(path, ["id", "text", "nps"], format="jsonl"):
        try:
            text, phrases = row["text"], row["nps"]
            by_id = phrases if isinstance(phrases, dict) else {phrase["id"]: phrase for phrase in phrases}
            spans = {name: (int(phrase["first_char"]), int(phrase["last_char"])) for name, phrase in by_id.items()}
            relations = [link for link in row.get("np_relations", ()) if link["preposition"].lower() == "member(s) of"]
            links = [(spans[link["complement"]], spans[link["anchor"]]) for link in relations]
            clusters = [[spans[name] for name in cluster["members"]] for cluster in row.get("coref", ())]
            if not (isinstance(text, str) and all(0 <= start < end <= len(text) for start, end in spans.values())):
                raise ValueError("a phrase lies outside the text")
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise UserError(
                f"{place} is not a TNE document ({error!r}); each of its nps needs an id, first_char and last_char, "
                "each of its np_relations a preposition, and the ids of an anchor and a complement, "
                "and each cluster in coref the ids of its members"
            ) from None
        # TNE's test split comes without relations, and says nothing about its pairs.
        rejected: list | None = None if "np_relations" in row else []
        yield Text(str(row["id"]), text, None, list(dict.fromkeys(links)), rejected, clusters or None)
