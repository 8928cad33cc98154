"""Folders of HTML pages and Markdown notes. All are read before any is passed on, since links need their titles."""

import re
from collections.abc import Iterator
from functools import partial

import orjson

from textent_dist.corpus.document import Document
from textent_dist.corpus.readers.directory import Directory
from textent_dist.corpus.readers.drafts import DRAFT, Drafts, as_draft
from textent_dist.corpus.readers.front_matter import FrontMatter, split_front_matter
from textent_dist.corpus.readers.html import read_html
from textent_dist.corpus.readers.inputs import Source
from textent_dist.corpus.readers.markdown import read_markdown
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.readers.page_ids import page_paths
from textent_dist.corpus.readers.parts import PART_BYTES, Part, workers_for
from textent_dist.corpus.readers.spill import open_spill
from textent_dist.io.files import decoded, open_binary, read_whole
from textent_dist.runtime.parallel import Workers, map_partitions
from textent_dist.runtime.progress import Progress, log

# Sphinx's indexes and listings, and the frames that a browser saves beside a page.
_GENERATED = re.compile(
    r"(^|/)(genindex(-\w+)?|py-modindex|search)\.html$|(^|/)(_static|_modules|_sources|[^/]+_files)/"
)
_HAS_FRONT_MATTER = re.compile(rb'(?:\xef\xbb\xbf)?\s*+(?:---|\+\+\+|\{\s*+")')


def page_parts(sources: list[Source], options: ReadOptions, workers: Workers) -> Iterator[Part]:
    paths = page_paths(sources)
    groups, sizes = _grouped(dict(zip(paths, sources, strict=True)))
    parsed = map_partitions(_parse, groups, shared=options.drafts, workers=workers_for(sum(sizes), workers))
    heads = []
    with open_spill() as spill:
        with Progress("parsing pages", len(sources), "pages") as progress:
            for number, (found, data) in enumerate(parsed):
                heads += found
                spill.add(number, data)
                progress.advance(len(groups[number]))
        drafts = [head for head in heads if head.left_out == DRAFT]
        if drafts:
            log.info(f"drafts and private pages, which are left out: {len(drafts):,} of {len(sources):,}")
        directory = Directory([head for head in heads if not head.left_out], drafts, paths)
        for number, size in enumerate(sizes):
            documents = [directory.resolve(Document(*fields)) for fields in orjson.loads(spill.take(number))]
            yield Part(partial(iter, documents), size)


def _grouped(sources: dict[str, Source]) -> tuple[list[dict[str, Source]], list[int]]:
    """The files of each part, by their ids, and their size."""
    groups: list[dict[str, Source]] = [{}]
    sizes = [0]
    for page_id, source in sources.items():
        if sizes[-1] >= PART_BYTES // 4:
            groups.append({})
            sizes.append(0)
        groups[-1][page_id] = source
        sizes[-1] += source.path.stat().st_size
    return groups, sizes


def _parse(with_drafts: bool, sources: dict[str, Source]) -> tuple[list[Document], bytes]:
    """The documents without their content, and the whole of them as JSON."""
    drafts, documents = Drafts(), []
    for page_id, source in sources.items():
        document, front = _read(source, page_id)
        if not with_drafts and drafts.holds(source.path, source.root, front):
            document.aliases += front.guessed_names
            document = as_draft(document)
        documents.append(document)
    heads = [
        Document(page.title, "", id=page.id, url=page.url, aliases=page.aliases, left_out=page.left_out)
        for page in documents
    ]
    records = [[getattr(page, name) for name in page.__slots__] for page in documents]
    return heads, orjson.dumps(records, default=list)


def _read(source: Source, page_id: str) -> tuple[Document, FrontMatter]:
    with open_binary(source.path) as file:
        data = read_whole(file, source.path)
    if source.format == "markdown":
        front, body = split_front_matter(decoded(data, source.path))
        document = read_markdown(body)
    elif _HAS_FRONT_MATTER.match(data):  # the source of a site's page, which may be in any encoding
        front, body = split_front_matter(data.decode("utf-8-sig", "surrogateescape"))
        document = read_html(body.encode(errors="surrogateescape"))
    else:
        front, document = FrontMatter(), read_html(data)
    document.id, document.place = page_id, str(source.path)
    _name(document, front, source)
    if front.broken and not document.problem:
        document.problem = "the front matter is not YAML, TOML or JSON"
    if source.format == "html" and _GENERATED.search(page_id):
        document.left_out = "an index or a frame, not a page"
    return document, front


def _name(document: Document, front: FrontMatter, source: Source) -> None:
    """The title is the front matter's, or else the page's own, or else the file's name, which a note also goes by."""
    stem = source.path.stem
    if document.title and front.title:
        front.guessed_names.append(document.title)
    title, document.aliases = front.title or document.title, front.aliases
    if source.format == "markdown":
        stem = stem.replace("___", "/")  # as Logseq saves a slash
        if title not in ("", stem) and stem.lower() not in ("index", "readme"):
            document.aliases.append(stem)
    document.title = str(document.id) if document.redirect else title or stem
