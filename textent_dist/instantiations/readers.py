"""Texts, with gold pairs where the file has them: plain text, CoNLL-U, TNE, annotation files and any corpus."""

import io
import re
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from textent_dist.instantiations.annotations import is_annotation_file, read_annotations
from textent_dist.instantiations.candidates import Text
from textent_dist.instantiations.treebank import read_conllu
from textent_dist.io.columns import column_key
from textent_dist.io.files import (
    TABLE_SUFFIXES,
    check_name,
    decoded,
    open_binary,
    open_text,
    plain_suffix,
    read_head,
    read_rows,
    table_format,
)
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

_CONLLU = re.compile(rb"(\s*+#.*\n)*+\s*+1(-\d+)?(\t[^\t\n]*){9}")
_TNE_KEY = re.compile(rb'\s*\{.*"nps"\s*:', re.IGNORECASE)


def read_texts(inputs: Iterable[str | Path], labelled: bool = False, text_column: str = "text") -> Iterator[Text]:
    """With `labelled`, a format that cannot hold gold pairs is refused."""
    for name in inputs:
        files = [
            file
            for file in sorted(Path(name).rglob("*"))
            if file.is_file() and "/." not in f"/{file.relative_to(name)}"
        ]
        ours = [file for file in files if labelled or plain_suffix(file) in (".txt", ".conllu")]
        if 2 * len(ours) <= len(files):
            yield from _read_file(str(name), labelled, text_column)
            continue
        if len(ours) < len(files):
            log.info(
                f"{name}: reading {len(ours):,} text and CoNLL-U files, and not the other {len(files) - len(ours):,}"
            )
        for file in ours:
            yield from _read_file(str(file), labelled, text_column)


def _read_file(name: str, labelled: bool, text_column: str) -> Iterator[Text]:
    check_name(path := Path(name))
    suffix, head = plain_suffix(path), read_head(path, 1 << 20) if path.is_file() else b""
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
        problem = "holds no gold pairs" if path.exists() else "does not exist"
        raise UserError(f"{name} {problem}; give TNE's JSON Lines, CoNLL-U with SetRel, or a file from `annotate`")
    elif suffix in (".txt", ".text", "") and not path.is_dir() and not name.startswith("wikipedia:"):
        # Line ends stay as they are, so that offsets count the file's own characters.
        with open_text(path, newline="") as file:
            yield Text(_stem(path), file.read())
    elif suffix in TABLE_SUFFIXES:
        yield from _read_table(path, column_key(text_column))
    else:
        from textent_dist.corpus.readers import read_documents

        yield from (Text(page.title, page.text) for page in read_documents([name]) if not page.redirect)


def _stem(path: Path) -> str:
    return path.name[: path.name.lower().rfind(plain_suffix(path))]


def _read_table(path: Path, column: str) -> Iterator[Text]:
    """Unlike the documents of a knowledge base, these need no title."""
    for place, row in read_rows(path, [] if table_format(path) == "jsonl" else [column]):
        if isinstance(row.get(column), str):
            yield Text(
                next((str(row[key]) for key in ("title", "id") if row.get(key) not in (None, "")), place), row[column]
            )
        elif not row.get("redirect"):
            raise UserError(f"{place} has no text in {column!r}; name the column that has it with --text-column")


def _read_archive(path: Path) -> Iterator[Text]:
    try:
        with open_binary(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                if (
                    member.name.endswith(".conllu")
                    and "/._" not in f"/{member.name}"
                    and (file := archive.extractfile(member))
                ):
                    # `splitlines` would also cut at characters that a token may hold.
                    lines = io.StringIO(decoded(file.read(), path / member.name), newline=None)
                    yield from read_conllu(lines, path / member.name)
    except tarfile.TarError as error:
        raise UserError(f"{path} is not an archive of CoNLL-U files ({error}); unpack it") from None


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
