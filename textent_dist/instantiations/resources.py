"""The optional resources behind some features, and how to get each."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from textent_dist.instantiations.encoder.pretrained import EXAMPLE, Pretrained
from textent_dist.io.files import read_rows
from textent_dist.runtime.errors import UserError

if TYPE_CHECKING:
    from textent_dist.instantiations.knowledge import Knowledge
    from textent_dist.linking import Linker
    from textent_dist.model import TextEnt

REMEDIES = {
    "verb_classes": "--verb-classes verbnet/verbnet3.4 (git clone https://github.com/cu-clear/verbnet)",
    "connectives": "--connectives TABLE (columns connective and sense; github.com/discourse-lab/en_dimlex lists them)",
    "knowledge": "--knowledge KNOWLEDGE (textent instantiations index CORPUS --out KNOWLEDGE)",
    "linker": "--linker LINKER (textent linker build CORPUS --out LINKER)",
    "textent": "--textent MODEL (textent train CORPUS --out MODEL)",
    "encoder": f"--encoder {EXAMPLE}",
}


@dataclass(frozen=True, kw_only=True)
class Resources:
    """Paths. Each is opened on first use, in the process that uses it."""

    verb_classes: str | Path | None = None
    """VerbNet's folder of XML files, or a table with the columns verb and class."""
    connectives: str | Path | None = None
    """A table with the columns connective and sense. A connective's first row counts."""
    knowledge: str | Path | None = None
    linker: str | Path | None = None
    textent: str | Path | None = None
    encoder: str | Path | None = None
    """A pretrained transformer's folder, or its name on the Hugging Face Hub."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def classes_of_verbs(self) -> dict[str, set[str]]:
        path, classes = Path(str(self.verb_classes)), dict[str, set[str]]()
        if path.is_dir():
            rows = [row for file in sorted(path.glob("*.xml")) for row in _verbnet_members(file)]
        else:
            rows = [(row["verb"], row["class"]) for _, row in read_rows(path, ["verb", "class"], positional=True)]
        for verb, name in rows:
            classes.setdefault(str(verb).strip().lower(), set()).add(str(name).strip().lower())
        return _filled(classes, path, "verb_classes")

    @cached_property
    def senses_of_connectives(self) -> dict[str, str]:
        path, senses = Path(str(self.connectives)), dict[str, str]()
        for _, row in read_rows(path, ["connective", "sense"], positional=True):
            if connective := " ".join(str(row["connective"]).lower().split()):
                senses.setdefault(connective, str(row["sense"]).strip().lower())
        return _filled(senses, path, "connectives")

    @cached_property
    def loaded_knowledge(self) -> "Knowledge":
        from textent_dist.instantiations.knowledge import Knowledge

        return Knowledge(Path(str(self.knowledge)))

    @cached_property
    def loaded_linker(self) -> "Linker":
        from textent_dist.linking import Linker

        return Linker.load(str(self.linker))

    @cached_property
    def loaded_textent(self) -> "TextEnt":
        from textent_dist.model import TextEnt

        return TextEnt.load(str(self.textent))

    @cached_property
    def loaded_encoder(self) -> Pretrained:
        assert self.encoder
        return Pretrained(self.encoder)


def _verbnet_members(path: Path) -> list[tuple[Any, Any]]:
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise UserError(f"{path}: {error}; give {REMEDIES['verb_classes']}") from None
    return [(member.get("name"), root.get("ID")) for member in root.iter("MEMBER")]


def _filled(table: dict[str, Any], path: Path, resource: str) -> dict[str, Any]:
    if not table:
        raise UserError(f"{path} lists nothing; give {REMEDIES[resource]}")
    return table
