"""Which pages their own site would not publish."""

import posixpath
from pathlib import Path

from textent_dist.corpus.document import Document
from textent_dist.corpus.readers.front_matter import FrontMatter, is_draft, read_front_matter
from textent_dist.io.columns import Row

DRAFT = "a draft or a private page, which --drafts would read"
"""The reason that such a page is left out."""

_FOLDERS = {"_drafts", "_draft", "_unpublished", "_private"}
_SECTION_PAGE = "_index.md"
_COLUMNS = frozenset(("draft", "published", "publish", "private"))


def as_draft(page: Document) -> Document:
    """The page left out. Only its names are kept, so that links to it do not give them away."""
    return Document(page.title, "", id=page.id, url=page.url, aliases=page.aliases, left_out=DRAFT)


def draft_names(page: Document) -> list[str]:
    """The names by which a link could mean the page, if it is a draft that was left out."""
    if page.left_out != DRAFT:
        return []
    names = [page.title, *page.aliases, page.url]
    if page.id and not page.id.isdigit():  # a link to a number more likely means a year
        names += path_names(page.id)
    return list(filter(None, names))


def path_names(path: str) -> list[str]:
    """a/b.md, a/b, b.md and b for a/b.md."""
    bare = posixpath.splitext(path)[0]
    return [path, bare, posixpath.basename(path), posixpath.basename(bare)]


def is_draft_row(row: Row) -> bool:
    """Whether a row of an export has a mark that would make a page a draft in its front matter."""
    return not _COLUMNS.isdisjoint(row) and bool(is_draft((key, row[key]) for key in _COLUMNS.intersection(row)))


def in_drafts_folder(path: Path, root: Path) -> bool:
    """`root` counts too, since a shell makes `site/*` name `site/_drafts`."""
    folders = (root.resolve().name, *path.relative_to(root).parts[:-1])
    return not _FOLDERS.isdisjoint(map(str.lower, folders))


class Drafts:
    """Tells drafts by their front matter and their folders. It remembers the folders that it has looked at."""

    def __init__(self) -> None:
        self._folders: dict[tuple[Path, Path], tuple[bool, bool]] = {}

    def holds(self, path: Path, root: Path, front: FrontMatter) -> bool:
        if (key := (path.parent, root)) not in self._folders:
            self._folders[key] = in_drafts_folder(path, root), _inherits_draft(path, root)
        by_name, inherited = self._folders[key]
        return by_name or (inherited if front.draft is None else front.draft)

    def holds_file(self, path: Path, root: Path) -> bool:
        """For a page that has not been parsed."""
        return self.holds(path, root, read_front_matter(path)[0])


def _inherits_draft(path: Path, root: Path) -> bool:
    """Whether a section of a Hugo site above the page says `cascade: {draft: true}`."""
    sections = (root / folder / _SECTION_PAGE for folder in path.relative_to(root).parents)
    return any(read_front_matter(section)[0].folder_of_drafts for section in sections if section.is_file())
