"""How a corpus was read. A data set and then its model keep this record, so that later input is read in the same way.

Part of the record is private: patterns and a whitelist name what was left out, and a linker's path is a local one. A
model keeps that part in a folder which `hf upload` and git both skip, and says in `model.json` only that it exists.
"""

import json
import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.shards import READING, Dataset, is_dataset
from textent_dist.io.checksums import describe_file, find_damage
from textent_dist.io.files import plain_suffix
from textent_dist.io.private import PRIVATE_FOLDER, make_private_folder
from textent_dist.runtime.errors import UserError

_PRIVATE = ("include", "exclude", "linker", "whitelist", "filtered")
_REMEDIES = {
    "include": "--include PATTERN (or --include '' to read all)",
    "exclude": "--exclude PATTERN (or --exclude '' to leave nothing out)",
    "linker": "--add-links LINKER (or --add-links none)",
}
"""The private fields without which input would be read wrongly, and how to give them."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    options: dict[str, Any] = field(default_factory=dict)
    """The fields of `ReadOptions` that were not at their defaults, but for the patterns."""
    suffixes: list[str] = field(default_factory=list)
    """Of the files that `--format` was given for."""
    include: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    link_titles: bool = False
    """Whether `--add-links titles` was given."""
    linker: str = ""
    """The absolute path, if `--add-links LINKER` was given."""
    min_inlinks: int = 0
    whitelist: list[str] = field(default_factory=list)
    filtered: list[int] = field(default_factory=list)
    """The `title_key` of each page that had too few in-links."""
    lost: list[str] = field(default_factory=list)
    """The private fields that were set, but that this copy of the model came without."""

    @classmethod
    def of_options(cls, options: ReadOptions, add_links: str | None, files: Iterable[Path]) -> Self:
        others = given_options(options)
        include, exclude = (list(others.pop(name, ())) for name in ("include", "exclude"))
        return cls(
            options=others,
            suffixes=sorted(set(map(plain_suffix, files))) if options.format else [],
            include=include,
            exclude=exclude,
            link_titles=add_links == "titles",
            linker=str(Path(add_links).resolve()) if add_links and add_links != "titles" else "",
        )

    @classmethod
    def of_dataset(cls, data: Dataset) -> Self:
        if data.summary.get("reading"):
            return cls(**json.loads(data.file(READING).read_bytes()))
        return cls(min_inlinks=data.config.min_inlinks)

    @classmethod
    def of_model(cls, folder: Path, public: Mapping[str, Any]) -> Self:
        """`public` is what `save_in_model` returned."""
        record, path = dict(public), folder / PRIVATE_FOLDER / READING
        private_names, checksum = record.pop("private", []), record.pop("private_file", None)
        # A file that differs is damaged, or was left behind by another model that this one was copied over.
        if checksum and not find_damage(path, checksum):
            record |= json.loads(path.read_bytes())["fields"]
        if "linker" in record:
            record["linker"] = str((folder / record["linker"]).resolve())
        lost = _union(record.pop("lost", []), [name for name in private_names if name not in record])
        return cls(**record, lost=lost)

    def to_json(self) -> dict[str, Any]:
        """The fields that are set."""
        return {name: value for name, value in vars(self).items() if value}

    def save_in_model(self, folder: Path) -> dict[str, Any]:
        """Write the private part, and return the rest for `model.json`. `folder` lies beside its final place."""
        public = self.to_json()
        private = {name: public.pop(name) for name in _PRIVATE if name in public}
        if private:
            public["private"] = list(private)
            if self.linker:
                private["linker"] = os.path.relpath(self.linker, folder)  # so that the two can be moved together
            path = make_private_folder(folder) / READING
            # Without the salt, the published checksum would confirm a guess at the patterns.
            path.write_text(json.dumps({"salt": secrets.token_hex(16), "fields": private}), encoding="utf-8")
            public["private_file"] = describe_file(path)
        return public

    def apply(
        self, inputs: Sequence[str], options: ReadOptions | Mapping[str, Any], add_links: str | None
    ) -> tuple[ReadOptions, str | None]:
        """The options and `--add-links` for new input: those that are given now, and the remembered ones for the rest.

        Patterns to exclude add up, unless one of the new ones is empty. `add_links` may be "none".
        """
        given = given_options(options)
        # A data set holds pages that have been read already.
        remembered = {} if all(map(is_dataset, inputs)) else self._options_for(inputs, given)
        merged = remembered | given
        if "" not in (exclude := given.get("exclude", ())):
            merged["exclude"] = (*remembered.get("exclude", ()), *exclude)
        for name in ("include", "exclude"):
            merged[name] = tuple(dict.fromkeys(filter(None, merged.get(name, ()))))
        if add_links is None:
            self._refuse_if_lost("linker")
            if self.linker and not Path(self.linker).is_dir():
                raise UserError(f"the model's links came from {self.linker}, which is gone; give {_REMEDIES['linker']}")
            add_links = "titles" if self.link_titles else self.linker
        return ReadOptions(**merged), None if add_links in ("", "none") else add_links

    def followed_by(self, later: "Reading", whole: bool) -> "Reading":
        """What to remember once more input has been read. Only the `whole` corpus changes how it is to be read."""
        filters: dict[str, Any] = {
            "min_inlinks": self.min_inlinks or later.min_inlinks,
            "whitelist": _union(self.whitelist, later.whitelist),
        }
        if whole:
            return replace(later, **filters, lost=[name for name in self.lost if name == "whitelist"])
        return replace(
            self,
            **filters,
            exclude=_union(self.exclude, later.exclude),
            filtered=_union(self.filtered, later.filtered),
        )

    def _options_for(self, inputs: Sequence[str], given: Mapping[str, Any]) -> dict[str, Any]:
        files = [Path(name) for name in inputs if Path(name).is_file()]
        # Patterns choose among a folder's files and a wiki's namespaces, and say nothing of a table's rows.
        if len(files) < len(inputs) or any(".xml" in file.name.lower() for file in files):
            for name in {"include", "exclude"} - given.keys():
                self._refuse_if_lost(name)
        options = self.options | {"include": self.include, "exclude": self.exclude}
        if any(plain_suffix(file) not in self.suffixes for file in files):
            options.pop("format", None)
        return options

    def _refuse_if_lost(self, name: str) -> None:
        if name in self.lost:
            raise UserError(
                f"the model's corpus was read with a private setting, kept in {PRIVATE_FOLDER}, which this copy of the "
                f"model lacks; copy that folder too, or give {_REMEDIES[name]}"
            )


def given_options(options: ReadOptions | Mapping[str, Any]) -> dict[str, Any]:
    """All of a mapping's entries, or the fields of `ReadOptions` that are not at their defaults."""
    if isinstance(options, Mapping):
        return dict(options)
    values = ((option.name, getattr(options, option.name)) for option in fields(options))
    return {name: value for name, value in values if value != getattr(ReadOptions(), name)}


def _union(first: list[Any], second: list[Any]) -> list[Any]:
    return list(dict.fromkeys(first + second))
