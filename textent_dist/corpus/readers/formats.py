"""Telling a file's format from its name and its first bytes."""

import re
from pathlib import Path

from textent_dist.corpus.readers.beir import is_beir_corpus
from textent_dist.corpus.readers.options import FORMATS, ReadOptions
from textent_dist.io.files import plain_suffix, read_head
from textent_dist.runtime.errors import UserError

PAGE_FORMATS = dict.fromkeys((".html", ".htm", ".xhtml"), "html")
PAGE_FORMATS |= dict.fromkeys((".md", ".markdown", ".mdown", ".mkd", ".mdx"), "markdown")
_SIGNS = {
    "parquet": r"PAR1",
    "wikiextractor": r'\s*+(<doc id="|(?!.*"links":)\{"id": "\d+", ("revid": "|"url": "[^"]*\?curid=))',
    "jsonl": r"\s*+(\{|\[\s*+[{\]]|$)",
    "mediawiki": r"(?s)\s*+(<[?!].*?)?<mediawiki",
    "html": r"(?i)\s*+(<\?xml.*?>\s*)?<(!doctype html|html)",
    "nif": r"(\s*+#.*\n)*+\s*+(<[a-z]+:|@prefix|@base|PREFIX )",
}


def format_of(path: Path, options: ReadOptions) -> str:
    """One of `FORMATS`. The one that the user named wins."""
    if options.format:
        return options.format
    suffix = plain_suffix(path)
    if suffix in PAGE_FORMATS or suffix in (".csv", ".tsv"):
        return PAGE_FORMATS.get(suffix, "csv")
    head = read_head(path)
    text = head.decode("utf-16" if head[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", "replace")
    for format, sign in _SIGNS.items():
        if re.match(sign, text):
            return "beir" if format == "jsonl" and '"_id"' in text and is_beir_corpus(path, options) else format
    if re.match(r"[^\0<]*[\t,;|]", text[:1000]):
        return "csv"
    raise UserError(
        f"{path}: its format is not one of {', '.join(FORMATS)}; "
        'convert it (a spreadsheet to "CSV UTF-8"), or name it with --format'
    )
