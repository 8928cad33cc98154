"""How to read the inputs."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from textent_dist.runtime.errors import UserError, suggestion

FORMATS = ("jsonl", "csv", "tsv", "parquet", "beir", "mediawiki", "nif", "wikiextractor", "html", "markdown")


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
        """A pattern matches a whole path, or any run of the folders and the name in it."""

        def matches(pattern: str) -> bool:
            return fnmatchcase(f"/{relative}/", f"*/{pattern.removeprefix('./').strip('/')}/*")

        return (not self.include or any(map(matches, self.include))) and not any(map(matches, self.exclude))
