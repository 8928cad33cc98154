"""Finding the page of a folder that a link means."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from textent_dist.corpus.document import Document, Link
from textent_dist.corpus.readers.markdown import WIKI_LINK
from textent_dist.corpus.readers.site import Site
from textent_dist.corpus.titles import normalise_title, title_with_id
from textent_dist.io.unicode import normalize

_ENDINGS = ("", ".md", ".html", ".htm", ".mdx", "/index.html", "/index.md", "/readme.md", "/_index.md")
_PAGE_SUFFIX = re.compile(r"\.(?:md|html?)$", re.I)
_SECTION_OR_SUFFIX = re.compile(r"#\S.*|\.md$")


class Directory:
    """All the pages, without their content. Pages with the same title are told apart by their ids."""

    def __init__(self, pages: list[Document], drafts: list[Document], paths: dict[str, str]) -> None:
        """`paths` gives the path for each page's id."""
        self._path_by_id = paths
        uses = Counter(page.title for page in pages)
        self._titles = {
            self._path(page): title_with_id(page.title, page.id) if uses[page.title] > 1 else page.title
            for page in pages
        }
        self._paths = {_key(path): path for path in self._titles} | {path: path for path in self._titles}
        self._urls = {unquote(page.url): self._path(page) for page in pages if page.url}
        self._draft_names = {_loose_key(name) for draft in drafts for name in self._all_names(draft)}
        self._site = Site.unknown()
        # A name is entered as written, and again as "/" and its `_key`.
        self._shallowest: dict[str, str] = {}
        self._in_folder: dict[tuple[str, str], str] = {}
        for path in sorted(self._titles, key=lambda path: path.count("/")):
            for name in _path_names(path):
                for key in (name, "/" + _key(name)):
                    self._shallowest.setdefault(key, path)
                    self._in_folder.setdefault((key, posixpath.dirname(path)), path)
        for page in pages:
            for name in (page.title, *page.aliases):
                for key in (name, "/" + _key(name)):
                    self._shallowest.setdefault(key, self._path(page))

    def resolve(self, page: Document) -> Document:
        """Give a whole page its final title, and its links their targets' titles. Links to no page are dropped."""
        if page.left_out:
            return page
        page.title = self._titles[self._path(page)]
        targets = {written: self._target(page, written) for written in {link[2] for link in page.links}}
        page.links = [Link(start, end, title) for start, end, written in page.links if (title := targets[written])]
        if page.redirect:
            page.redirect = self._target(page, page.redirect)
            page.left_out = None if page.redirect else "a redirect to something that is no page"
        return page

    def _path(self, page: Document) -> str:
        return self._path_by_id[str(page.id)]

    def _all_names(self, page: Document) -> list[str]:
        return [page.title, *page.aliases, *_path_names(self._path(page))]

    def _target(self, page: Document, written: str) -> str | None:
        try:
            if written.startswith(WIKI_LINK):
                title = self._by_name(page, written.removeprefix(WIKI_LINK))
            else:
                title = self._by_address(page, written)
        except ValueError:  # not a URL
            return None
        return title if title != page.title else None

    def _by_name(self, page: Document, written: str) -> str | None:
        """Of several notes with the name, the one beside the page wins, and then the one nearest to the top."""
        note, folder = _SECTION_OR_SUFFIX.sub("", written).strip(), posixpath.dirname(self._path(page))
        for name in (written, note, "/" + _key(written), "/" + _key(note)):
            if path := self._in_folder.get((name, folder)) or self._shallowest.get(name):
                return self._titles[path]
        return self._by_path(page, note) or self._unless_draft(note)

    def _by_path(self, page: Document, path: str) -> str | None:
        folder = "" if path.startswith("/") else posixpath.dirname(self._path(page))
        joined = posixpath.normpath(posixpath.join(folder, path.lstrip("/")))
        # A site makes a.html of a.md, so a link may name either.
        for stem in dict.fromkeys((joined, _PAGE_SUFFIX.sub("", joined))):
            for candidate in (f"{stem}{ending}".removeprefix("./") for ending in _ENDINGS):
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
            return self._unless_draft(self._site.entity(absolute.path.removeprefix("/wiki/")))
        return None

    def _unless_draft(self, title: str | None) -> str | None:
        """A title without a page still becomes an entity, which would give away a draft's name."""
        if title and self._draft_names:
            names = (title, _PAGE_SUFFIX.sub("", posixpath.basename(title)))
            return title if self._draft_names.isdisjoint(map(_loose_key, names)) else None
        return title or None


def _path_names(path: str) -> Iterator[str]:
    """a/b/c, b/c and c for a/b/c.md."""
    steps = path.rpartition(".")[0].split("/")
    return ("/".join(steps[first:]) for first in range(len(steps)))


def _key(name: str) -> str:
    """File systems and note programs ignore case, and differ in how they compose accents."""
    return normalize("NFC", name).casefold()


def _loose_key(name: str) -> str:
    """The same for all the spellings that could end as one entity."""
    return _key(normalise_title(name))
