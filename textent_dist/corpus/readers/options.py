"""How to read the inputs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase

from textent_dist.runtime.errors import UserError, suggestion

FORMATS = ("jsonl", "csv", "tsv", "parquet", "beir", "mediawiki", "nif", "wikiextractor", "html", "markdown")
_ADVISES_OPTION = re.compile(r"--(format|include|exclude|drafts|\w+-column)\b|in the options")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    format: str | None = None
    """One of `FORMATS`. By default each file tells its own."""
    title_column: str = "title"
    text_column: str = "text"
    id_column: str = "id"
    include: tuple[str, ...] = ()
    """Namespaces of a wiki to read beside its articles, or patterns for the only paths to read in a folder."""
    exclude: tuple[str, ...] = ()
    drafts: bool = False
    """Whether to read the pages that their own site would not publish."""

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise UserError(f"--format {self.format} is unknown; {suggestion(self.format, FORMATS)}")

    def admits_path(self, relative: str) -> bool:
        """Whether to read this path of a folder."""
        return (not self.include or _matches(relative, self.include)) and not self.excludes_path(relative)

    def excludes_path(self, relative: str) -> bool:
        return _matches(relative, self.exclude)


@contextmanager
def without_read_options() -> Iterator[None]:
    """For a command that reads a corpus and lacks these options: replace a reader's advice to use one of them."""
    try:
        yield
    except UserError as error:
        problem, _, remedy = str(error).rpartition("; ")
        if not (problem and _ADVISES_OPTION.search(remedy)):
            raise
        raise UserError(f"{problem}; read it with `textent prepare`, and name that command's output here") from None


def _matches(relative: str, patterns: tuple[str, ...]) -> bool:
    """A pattern matches a whole path, or any of its folders and its name that follow each other."""
    bare = (pattern.removeprefix("./").strip("/") for pattern in patterns)
    return any(fnmatchcase(f"/{relative}/", f"*/{pattern}/*") for pattern in bare)
