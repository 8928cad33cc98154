"""Folders of HTML pages or Markdown notes. All are read before any is passed on, since links need their titles."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unicodedata import normalize
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import orjson

from textent_dist.corpus.document import Document, Link
from textent_dist.corpus.readers.html import read_html
from textent_dist.corpus.readers.inputs import Source
from textent_dist.corpus.readers.markdown import WIKI_LINK, read_markdown
from textent_dist.corpus.readers.parts import PART_BYTES, Part, workers_for
from textent_dist.corpus.readers.site import Site
from textent_dist.corpus.readers.spill import open_spill
from textent_dist.io.files import decoded, open_binary, read_whole
from textent_dist.runtime.parallel import Workers, map_partitions
from textent_dist.runtime.progress import Progress

# Sphinx's indexes and listings, and the frames that a browser saves beside a page.
_GENERATED = re.compile(
    r"(^|/)(genindex(-\w+)?|py-modindex|search)\.html$|(^|/)(_static|_modules|_sources|[^/]+_files)/"
)
_ENDINGS = ("", ".md", ".html", ".htm", "/index.html", "/index.md", "/readme.md")


def page_parts(sources: list[Source], workers: Workers) -> Iterator[Part]:
    groups: list[list[Source]] = [[]]
    sizes = [0]
    for source in sources:
        if sizes[-1] >= PART_BYTES // 4:
            groups.append([])
            sizes.append(0)
        groups[-1].append(source)
        sizes[-1] += source.path.stat().st_size
    common = Path(os.path.commonpath([source.root.absolute() for source in sources]))
    workers = workers_for(sum(sizes), workers)
    heads = []
    with open_spill() as spill:
        with Progress("parsing pages", len(sources), "pages") as progress:
            for number, (found, data) in enumerate(map_partitions(_parse, groups, shared=common, workers=workers)):
                heads += found
                spill.add(number, data)
                progress.advance(len(groups[number]))
        directory = _Directory(heads)
        for number, size in enumerate(sizes):
            documents = [directory.resolve(Document(*fields)) for fields in orjson.loads(spill.take(number))]
            yield Part(partial(iter, documents), size)


def _parse(common: Path, sources: list[Source]) -> tuple[list[Document], bytes]:
    """The documents without their content, and the whole of them as JSON. A page's id is its path."""
    documents = [_read(source, os.path.relpath(source.path, common).replace(os.sep, "/")) for source in sources]
    heads = [
        Document(page.title, "", id=page.id, url=page.url, aliases=page.aliases)
        for page in documents
        if not page.left_out
    ]
    return heads, orjson.dumps([[getattr(page, name) for name in page.__slots__] for page in documents], default=list)


def _read(source: Source, relative: str) -> Document:
    with open_binary(source.path) as file:
        data = read_whole(file, source.path)
    document = read_html(data) if source.format == "html" else read_markdown(decoded(data, source.path))
    document.id, document.place, stem = relative, str(source.path), source.path.stem
    if source.format == "markdown" and document.title not in ("", stem) and stem.lower() not in ("index", "readme"):
        document.aliases.append(stem)
    document.title = relative if document.redirect else document.title or stem
    if source.format == "html" and _GENERATED.search(relative):
        document.left_out = "an index or a frame, not a page"
    return document


class _Directory:
    """Finds the page that a link means. Pages with the same title are told apart by their paths."""

    def __init__(self, pages: list[Document]) -> None:
        uses = Counter(page.title for page in pages)
        self._titles = {str(page.id): page.title + f" ({page.id})" * (uses[page.title] > 1) for page in pages}
        self._paths = {_key(path): path for path in self._titles} | {path: path for path in self._titles}
        self._urls = {unquote(page.url): str(page.id) for page in pages if page.url}
        self._names: dict[str, list[str]] = defaultdict(list)
        for page in pages:
            folders = str(page.id).rpartition(".")[0].split("/")
            for name in ("/".join(folders[first:]) for first in range(len(folders))):
                self._add_name(name, page)
        for page in pages:
            for name in (page.title, *page.aliases):
                self._add_name(name, page, only_new=True)
        self._site = Site.unknown()

    def _add_name(self, name: str, page: Document, only_new: bool = False) -> None:
        for key in (name, "/" + _key(name)):
            if not (only_new and key in self._names):
                self._names[key].append(str(page.id))

    def resolve(self, page: Document) -> Document:
        if page.left_out:
            return page
        page.title = self._titles[str(page.id)]
        targets = {written: self._target(page, written) for written in {link[2] for link in page.links}}
        page.links = [Link(start, end, title) for start, end, written in page.links if (title := targets[written])]
        if page.redirect:
            page.redirect = self._target(page, page.redirect)
            page.left_out = None if page.redirect else "a redirect to something that is no page"
        return page

    def _target(self, page: Document, written: str) -> str | None:
        try:
            title = (
                self._by_name(page, written[2:]) if written.startswith(WIKI_LINK) else self._by_address(page, written)
            )
        except ValueError:  # not a URL
            return None
        return title if title != page.title else None

    def _by_name(self, page: Document, written: str) -> str | None:
        note = re.sub(r"#\S.*|\.md$", "", written).strip()
        for name in (written, note, "/" + _key(written), "/" + _key(note)):
            if paths := self._names.get(name):
                folder = posixpath.dirname(str(page.id))
                return self._titles[min(paths, key=lambda path: (posixpath.dirname(path) != folder, path.count("/")))]
        return self._by_path(page, note) or note or None

    def _by_path(self, page: Document, path: str) -> str | None:
        folder = "" if path.startswith("/") else posixpath.dirname(str(page.id))
        joined = posixpath.normpath(posixpath.join(folder, path.lstrip("/")))
        for candidate in (f"{joined}{ending}".removeprefix("./") for ending in _ENDINGS):
            if found := self._paths.get(candidate) or self._paths.get(_key(candidate)):
                return self._titles[found]
        return None

    def _by_address(self, page: Document, written: str) -> str | None:
        address = urlsplit(written)
        if not address.path:
            return None
        if not address.netloc and not address.scheme and (title := self._by_path(page, unquote(address.path))):
            return title
        absolute = urlsplit(urldefrag(urljoin(page.url or "", written)).url)
        if path := self._urls.get(unquote(absolute.geturl())):
            return self._titles[path]
        # A saved page of a wiki also links to pages that were not saved.
        own_host = urlsplit(page.url or "").netloc
        same_wiki = absolute.netloc == own_host or (not own_host and absolute.netloc.endswith(".wikipedia.org"))
        if same_wiki and absolute.path.startswith("/wiki/") and str(page.id).lower().endswith(("html", "htm")):
            return self._site.entity(absolute.path.removeprefix("/wiki/"))
        return None


def _key(name: str) -> str:
    """File systems and note programs ignore case, and differ in how they compose accents."""
    return normalize("NFC", name).casefold()
