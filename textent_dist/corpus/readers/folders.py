"""Which files of a folder are its corpus. None wins by numbers, so new files never push others out."""

import os
import re
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

from textent_dist.corpus.readers.drafts import in_drafts_folder
from textent_dist.corpus.readers.formats import PAGE_FORMATS, format_of
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.io.columns import column_key
from textent_dist.io.files import files_in, plain_suffix, read_head, read_rows
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

_DATA_SUFFIXES = re.compile(r"\.(jsonl?|ndjson|csv|tsv|parquet|xml(-p\w+)?|ttl|tql|nt|nq)")
_RECORD_SUFFIXES = (".jsonl", ".ndjson", ".parquet")
_EXTRACTOR_FILE = re.compile(r"wiki_\d+(\.bz2)?")
_OUTPUT_MARKS = ("manifest", "model", "linker", "work", "classifier", "results", "detector", "knowledge")
_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e|changelog)\b", re.I)
_SEARCH_INDEX = re.compile(r"(index|search[\w-]*)\.json", re.I)
_NIF_PREDICATE = re.compile(rb"isString|taIdentRef|beginIndex|wikiPage")
_BEIR_CORPUS = re.compile(r"corpus\.jsonl(\.\w+)?")
# By a site generator's config file, the folders beside it that hold templates, packages, or a built copy of the pages.
_HUGO = ("public", "layouts", "themes", "archetypes", "templates")
_SITE_FOLDERS = {
    "_config.yml": ("_site", "_layouts", "_includes"),
    **dict.fromkeys(("hugo.toml", "hugo.yaml", "hugo.json"), _HUGO),
    **dict.fromkeys(("mkdocs.yml", "mkdocs.yaml"), ("site", "overrides")),
    **dict.fromkeys(("docusaurus.config.js", "docusaurus.config.ts"), ("build",)),
    "book.toml": ("book", "theme"),
    "package.json": ("node_modules",),
}
_NO_DOCUMENTS = "data files without a title and a text"


def corpus_files(root: Path, options: ReadOptions) -> list[tuple[Path, str]]:
    """Every page, and every data file that holds documents, each with its format. The others are counted in the log."""
    if _is_output(root):
        raise UserError(f"{root} is something that textent made, not a corpus; check the order of the arguments")

    def is_skipped(folder: Path) -> bool:
        if os.access(folder, os.R_OK | os.X_OK):
            return _is_output(folder)
        return options.excludes_path(folder.relative_to(root).as_posix())

    files = files_in(root, is_skipped)
    reasons = _reasons_to_skip(root, files, options)
    pages = [path for path in files if path not in reasons and _kind(path, options) != "data"]
    data = [path for path in files if path not in reasons and _kind(path, options) == "data"]
    if data and all(_ABOUT_THE_DATA.match(page.name) for page in pages):
        reasons |= dict.fromkeys(pages, "notes about the data files")
    else:
        reasons |= {path: _NO_DOCUMENTS for path in data if not _holds_documents(path, options)}
    _report(root, reasons, len(files))
    if len(reasons) == len(files):
        raise UserError(f"{root} holds no file to read; check the path, --format, --include and --exclude")
    return [(path, format_of(path, options)) for path in files if path not in reasons]


def _reasons_to_skip(root: Path, files: list[Path], options: ReadOptions) -> dict[Path, str]:
    """What can be told from the files' names."""
    corpora = {path.parent: path for path in files if _is_in_beir_layout(path)}
    # Whoever names the paths or the format may want the built site.
    machinery = set() if options.include or options.format == "html" else _site_folders(files)
    reasons = {}
    for path in files:
        kind = _kind(path, options)
        if not options.admits_path(path.relative_to(root).as_posix()):
            reasons[path] = "paths that the options leave out"
        elif not kind:
            reasons[path] = "other formats"
        elif corpora and path != next((corpora[folder] for folder in path.parents if folder in corpora), path):
            reasons[path] = "the rest of a BEIR data set"
        elif machinery and not machinery.isdisjoint(path.parents):
            reasons[path] = "a site's templates, packages or built copy"
        elif kind == "data" and not options.drafts and in_drafts_folder(path, root):
            reasons[path] = "drafts"
    return reasons


def _kind(path: Path, options: ReadOptions) -> str | None:
    """Which of "data", "html" and "markdown" a file is. None for any other, and for one that `--format` rules out."""
    suffix = plain_suffix(path)
    if _DATA_SUFFIXES.fullmatch(suffix) or _EXTRACTOR_FILE.fullmatch(path.name):
        return None if options.format in PAGE_FORMATS.values() else "data"
    kind = "markdown" if suffix == ".txt" and options.format == "markdown" else PAGE_FORMATS.get(suffix)
    return kind if options.format in (None, kind) else None


def _is_in_beir_layout(path: Path) -> bool:
    if not _BEIR_CORPUS.fullmatch(path.name):
        return False
    return (path.parent / "qrels").is_dir() or any(path.parent.glob("queries.jsonl*"))


def _site_folders(files: list[Path]) -> set[Path]:
    folders: set[Path] = set()
    for path in files:
        # Zola, and Hugo in the past, have a config of no special name.
        is_hugo = path.name in ("config.toml", "config.yaml") and (path.parent / "content").is_dir()
        folders.update(path.parent / name for name in (_HUGO if is_hugo else _SITE_FOLDERS.get(path.name, ())))
    return folders


def _holds_documents(path: Path, options: ReadOptions) -> bool:
    """Beside pages, most data files are attachments or settings. The first row tells."""
    if _SEARCH_INDEX.fullmatch(path.name):  # a copy of the pages, and maybe of the drafts
        return False
    holds_records = plain_suffix(path) in _RECORD_SUFFIXES
    columns = [column_key(options.title_column), column_key(options.text_column)]
    try:
        format = format_of(path, options)
        if format == "nif":
            return bool(_NIF_PREDICATE.search(read_head(path)))
        if format not in ("jsonl", "csv", "parquet"):
            return True
        with closing(read_rows(path, columns if format == "csv" else [], format=format)) as rows:
            _, row = next(rows, ("", {}))
    except UserError:
        if holds_records:  # a damaged export must not pass for an attachment
            raise
        return False
    keys = set(map(column_key, row))
    if not keys:
        return holds_records
    return columns[0] in keys and (columns[1] in keys or "redirect" in keys)


def _report(root: Path, reasons: dict[Path, str], total: int) -> None:
    by_reason = defaultdict(list)
    for path, reason in reasons.items():
        by_reason[reason].append(path)
    for reason, paths in by_reason.items():
        suffixes = Counter(plain_suffix(path) or "without a suffix" for path in paths)
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in suffixes.most_common(5))
        say = log.warning if reason == _NO_DOCUMENTS else log.info
        example = paths[0].relative_to(root)
        say(f"{root}: not reading {len(paths):,} of {total:,} files: {reason} ({kinds}), such as {example}")


def _is_output(folder: Path) -> bool:
    """`textent train . --out model` must not read what an earlier run of it wrote."""
    marks = filter(Path.is_file, (folder / f"{name}.json" for name in _OUTPUT_MARKS))
    return any(b'"format": "textent-' in read_head(mark, 100) for mark in marks)
