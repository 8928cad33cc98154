"""A page with its links, as every reader yields it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from textent_dist.io.storage import crc32


class Link(NamedTuple):
    start: int
    """Offset in code points."""
    end: int
    """Exclusive."""
    target: str


class Section(NamedTuple):
    start: int
    """Where its heading begins in the text, in code points. It lasts until the next one."""
    heading: str
    anchor: str = ""
    """What follows # in a link to it."""


@dataclass(slots=True)
class Document:
    title: str
    text: str
    links: list[Link] = field(default_factory=list)
    lead_end: int | None = None
    """Where the introduction ends, if the source says."""
    id: str | None = None
    url: str | None = None
    aliases: list[str] = field(default_factory=list)
    redirect: str | None = None
    """The title that this page only points to."""
    disambiguation: bool = False
    case_sensitive: bool = False
    """Whether the source tells apart titles that differ in the case of the first letter."""
    place: str = field(default="", compare=False)
    """File and line, for messages."""
    problem: str | None = None
    """What was wrong with the page, for the report."""
    left_out: str | None = None
    """Why a reader passed over the page. Only `prepare` sees such documents, to account for them."""
    sections: list[Section] = field(default_factory=list)

    def digest(self) -> int:
        """A checksum of the text and of the links' targets."""
        whole = "".join([self.text, *[link[2] for link in self.links]]) if self.links else self.text
        return crc32(whole.encode("utf-8", "surrogatepass"))

    def to_json(self) -> dict[str, Any]:
        """The document in the native format."""
        links = [{"start": start, "end": end, "target": target} for start, end, target in self.links]
        record: dict[str, Any] = {"title": self.title, "text": self.text, "links": links}
        if self.lead_end is not None:
            record["lead_end"] = self.lead_end
        if self.sections:
            record["sections"] = [dict(zip(Section._fields, section, strict=True)) for section in self.sections]
        for key in ("id", "url", "aliases", "redirect", "disambiguation", "case_sensitive"):
            if value := getattr(self, key):
                record[key] = value
        return record
