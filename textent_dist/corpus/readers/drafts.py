"""Which pages their own site would not publish."""

from pathlib import Path

from textent_dist.corpus.readers.front_matter import FrontMatter, split_front_matter
from textent_dist.io.files import read_head

DRAFT = "a draft or a private page, which --drafts would read"
"""The reason that such a page is left out."""

_FOLDERS = {"_drafts", "_draft", "_unpublished", "_private"}
_SECTION_PAGE = "_index.md"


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


def _inherits_draft(path: Path, root: Path) -> bool:
    """Whether a section of a Hugo site above the page says `cascade: {draft: true}`."""
    sections = (root / folder / _SECTION_PAGE for folder in path.relative_to(root).parents)
    heads = (read_head(section).decode(errors="replace") for section in sections if section.is_file())
    return any(split_front_matter(head)[0].folder_of_drafts for head in heads)
