"""From what the user named to files, each with its format."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from textent_dist.corpus.readers.options import FORMATS, ReadOptions
from textent_dist.corpus.shards import Dataset, is_dataset
from textent_dist.io.files import check_name, files_in, plain_suffix, read_head
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

PAGE_FORMATS = {".html": "html", ".htm": "html", ".xhtml": "html", ".md": "markdown", ".markdown": "markdown"}
_DATA_SUFFIXES = re.compile(r"\.(jsonl?|ndjson|csv|tsv|parquet|xml(-p\w+)?|ttl|tql|nt|nq)")
_EXTRACTOR_FILE = re.compile(r"wiki_\d+(\.bz2)?")
_OUTPUT_MARKS = ("manifest", "model", "linker", "work", "classifier", "results", "detector", "knowledge")
_SIGNS = {
    "parquet": r"PAR1",
    "wikiextractor": r'\s*+(<doc id="|(?!.*"links":)\{"id": "\d+", ("revid": "|"url": "[^"]*\?curid=))',
    "jsonl": r"\s*(\{|\[\s*[{\]]|$)",
    "mediawiki": r"(?s)\s*(<[?!].*?)?<mediawiki",
    "html": r"(?i)\s*(<\?xml.*?>\s*)?<(!doctype html|html)",
    "nif": r"(\s*+#.*\n)*+\s*+(<[a-z]+:|@prefix|@base|PREFIX )",
}


class Source(NamedTuple):
    path: Path
    format: str
    root: Path
    """The folder that the user named, or else the file's own."""


def find_sources(inputs: Iterable[str | Path | Source], options: ReadOptions) -> list[Source]:
    sources: dict[Path, Source] = {}
    for name in [inputs] if isinstance(inputs, str | Path) else inputs:
        for source in [name] if isinstance(name, Source) else _expand(name, options):
            sources.setdefault(source.path.absolute(), source)
    for path, format, _ in sources.values():
        check_name(path)
        if format not in PAGE_FORMATS.values() and not path.stat().st_size and len(sources) > 1:
            raise UserError(f"{path} is empty, as a failed export would leave it; make it again, or leave it out")
    return list(sources.values())


def _expand(name: str | Path, options: ReadOptions) -> Iterator[Source]:
    path = Path(name)
    if str(name).startswith("wikipedia:"):
        from textent_dist.corpus.download import download_wikipedia

        yield from (Source(file, "mediawiki", file.parent) for file in download_wikipedia(str(name)))
    elif str(name).startswith(("http://", "https://")) and not str(name).endswith("/") and path.suffix:
        raise UserError(f"{name} is the URL of a file; download it first, or name a Wikipedia as in wikipedia:simple")
    elif is_dataset(name):
        yield from (Source(file, "jsonl", path) for file in Dataset(name).source_files())
    elif path.is_dir():
        yield from _in_folder(path, options)
    elif path.is_file():
        yield Source(path, options.format or _format_of(path), path.parent)
    else:
        raise UserError(f"{name} {'is not a regular file' if path.exists() else 'does not exist'}; check the path")


def _format_of(path: Path) -> str:
    suffix = plain_suffix(path)
    if suffix in PAGE_FORMATS or suffix in (".csv", ".tsv"):
        return PAGE_FORMATS.get(suffix, "csv")
    head = read_head(path)
    text = head.decode("utf-16" if head[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", "replace")
    for format, sign in _SIGNS.items():
        if re.match(sign, text):
            return format
    if re.match(r"[^\0<]*[\t,;|]", text[:1000]):
        return "csv"
    raise UserError(
        f"{path}: its format is not one of {', '.join(FORMATS)}; "
        'convert it (a spreadsheet to "CSV UTF-8"), or name it with --format'
    )


def _in_folder(root: Path, options: ReadOptions) -> Iterator[Source]:
    """A folder is HTML pages, or notes, or data files, whichever it has most of; the rest are attachments."""
    if _is_output(root):
        raise UserError(f"{root} is something that textent made, not a corpus; check the order of the arguments")
    files = files_in(root, _is_output)
    kinds = {
        path: kind
        for path in files
        if (kind := _kind(path, options)) and options.admits_path(path.relative_to(root).as_posix())
    }
    counts = Counter(kinds.values())
    chosen = max(("data", "markdown", "html"), key=counts.__getitem__)
    if options.format:
        chosen = options.format if options.format in PAGE_FORMATS.values() else "data"
    if not counts[chosen]:
        raise UserError(f"{root} holds no file to read; check the path, --format, --include and --exclude")
    if len(files) > counts[chosen]:
        log.info(
            f"{root}: reading {counts[chosen]:,} {chosen} files, and not the other {len(files) - counts[chosen]:,}"
        )
    for path, kind in kinds.items():
        if kind == chosen:
            yield Source(path, options.format or (_format_of(path) if kind == "data" else kind), root)


def _is_output(folder: Path) -> bool:
    """`textent train . --out model` must not read what an earlier run of it wrote."""
    marks = filter(Path.is_file, (folder / f"{name}.json" for name in _OUTPUT_MARKS))
    return any(b'"format": "textent-' in read_head(mark, 100) for mark in marks)


def _kind(path: Path, options: ReadOptions) -> str | None:
    suffix = plain_suffix(path)
    if _DATA_SUFFIXES.fullmatch(suffix) or _EXTRACTOR_FILE.fullmatch(path.name):
        return "data"
    return options.format if suffix == ".txt" and options.format == "markdown" else PAGE_FORMATS.get(suffix)
