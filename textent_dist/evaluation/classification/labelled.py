"""Labelled texts: a table, a folder with a folder per class, or an archive of one."""

import re
import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Self

import numpy as np

from textent_dist.evaluation.task_files import cell_text
from textent_dist.io.columns import column_key, plain_name, warn_of_case_twins
from textent_dist.io.files import (
    MAX_RECORD,
    TABLE_SUFFIXES,
    check_name,
    decoded,
    files_in,
    is_shown,
    open_binary,
    plain_suffix,
    read_rows,
)
from textent_dist.model.encode_file import row_entities
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

TEST_SHARE = 0.2
MAX_CLASSES = 5000
"""The confusion matrix grows with the square of this."""
MAX_EXPANSION = 100
"""An archive may unpack to this many times its size. Text shrinks by a factor of 3 to 10."""
_SPLIT_NAME = re.compile(r"(?:^|[\W_])(train|test)(?:[\W_]|$)", re.I)

_NEWSGROUP = re.compile(r"(alt|comp|misc|rec|sci|soc|talk)\.[a-z.-]+")
Files = list[tuple[tuple[str, ...], bytes]]
"""The parts of each file's relative path, and its content."""


@dataclass(frozen=True)
class Columns:
    text: str = "text"
    label: str = "label"


@dataclass(frozen=True)
class Labelled:
    texts: Sequence[str]
    labels: Sequence[str]
    entities: Sequence[Sequence[str]]
    """Each text's linked entities, once for each mention."""

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Iterable[int]) -> Self:
        rows = list(rows)
        return type(self)(*([column[row] for row in rows] for column in vars(self).values()))

    def keys(self) -> list[tuple[str, ...]]:
        """Equal for the copies of a text: those with its entities, that differ at most in white space or case."""
        pairs = zip(self.texts, self.entities, strict=True)
        return [(" ".join(text.casefold().split()), *entities) for text, entities in pairs]

    def split(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that stay, and a random `share` of each class. Some of every class stay."""
        random, labels = np.random.default_rng(seed), np.array(self.labels, object)
        order = random.permutation(len(self))
        order = order[np.argsort(labels[order], kind="stable")]
        is_first_of_class = np.append(True, labels[order[1:]] != labels[order[:-1]])
        can_go = order[~is_first_of_class]
        if not len(can_go):
            raise UserError("no class has texts to spare for testing; give it different texts, and check the labels")
        count = min(max(round(share * len(self)), 1), len(can_go))
        held = np.zeros(len(self), bool)
        # Even steps through rows that are sorted by class give each class its share.
        places = (np.arange(count) + 0.5) * len(can_go) / count
        held[can_go[places.astype(int)]] = True
        return np.flatnonzero(~held), np.flatnonzero(held)


def read_splits(data: Path, test: Path | None = None, columns: Columns = Columns()) -> tuple[Labelled, Labelled]:
    """The training and test sets. Without `test`, `data` holds both by name, or else a fifth of it is held out."""
    parts = _read(data, columns, find_splits=test is None)
    if test is not None:
        parts += _read(test, columns, find_splits=False)
    elif len(parts) == 1:
        log.info("No test set was given, so %d%% of %s is held out for testing", 100 * TEST_SHARE, data)
        parts = _hold_out(parts[0])
    train, tested = parts
    classes = Counter(train.labels)
    if len(classes) < 2:
        raise UserError(f"{data} has the one class {train.labels[0]!r}; give texts of at least two")
    if (count := len(classes.keys() | set(tested.labels))) > MAX_CLASSES:
        raise UserError(f"{data} has {count:,} classes, and the limit is {MAX_CLASSES:,}; check the labels")
    if unseen := sorted(set(tested.labels) - classes.keys()):
        log.warning("No training text has the class %s, so its test texts count as errors", ", ".join(unseen[:10]))
    warn_of_case_twins(classes, "classes")
    if len(train) > 5 * len(classes) and (single := [label for label, count in classes.items() if count == 1]):
        log.warning("These classes have one training text; check for a typo or a heading: %s", ", ".join(single[:10]))
    return train, tested


def _hold_out(texts: Labelled) -> list[Labelled]:
    """Training and test texts. All copies of a text fall on one side."""
    first_rows: dict[tuple[str, ...], int] = {}
    originals = np.array([first_rows.setdefault(key, row) for row, key in enumerate(texts.keys())])
    distinct = np.unique(originals)
    _, held = texts.take(distinct).split(TEST_SHARE, seed=0)
    is_test = np.isin(originals, distinct[held])
    return [texts.take(np.flatnonzero(side)) for side in (~is_test, is_test)]


def without_copies(train: Labelled, test: Labelled, source: Path) -> Labelled:
    """The training texts that are not test texts too. A classifier would get those right by memory."""
    tested = set(test.keys())
    kept = train.take(row for row, key in enumerate(train.keys()) if key not in tested)
    if len(set(kept.labels)) < 2:
        raise UserError(f"{source}: too few training texts are not test texts too; test on texts of their own")
    if copies := len(train) - len(kept):
        log.warning(f"{source}: {copies:,} training texts are test texts too, and are not trained on")
    return kept


def _read(path: Path, columns: Columns, find_splits: bool) -> list[Labelled]:
    if path.is_dir():
        if find_splits and all(tables := [_split_table(path, split) for split in ("train", "test")]):
            return [_read_table(table, columns) for table in tables if table]
        files: Iterable[tuple[PurePosixPath, bytes]] = _folder_files(path)
    elif plain_suffix(path) in (".tar", ".tgz"):
        files = _archive_files(path)
    elif plain_suffix(path) == ".zip":
        raise UserError(f"{path} is a zip archive; unpack it, and name the folder or the table")
    else:
        return [_read_table(path, columns)]
    found = _without_outer_folders(sorted((name.parts, content) for name, content in files))
    splits = [_in_split(found, split) for split in ("train", "test")]
    # Classes may be called "train" and "test" too, but then they hold no folders.
    if find_splits and all(any(len(name) > 1 for name, _ in split) for split in splits):
        if others := [name for name, _ in found if not _split_of(name[0])]:
            log.warning("%s: %d files outside train and test are not read, such as %s", path, len(others), others[0][0])
        return [_by_class(split, path) for split in splits]
    return [_by_class(found, path)]


def _without_outer_folders(files: Files) -> Files:
    """Take off the folders that stand around everything, as long as CLASS/FILE remains."""
    while len({name[0] for name, _ in files}) == 1 and all(len(name) > 2 for name, _ in files):
        files = [(name[1:], content) for name, content in files]
    return files


def _in_split(files: Files, split: str) -> Files:
    """The files of the top folders that are named for "train" or for "test"."""
    return [(name[1:], content) for name, content in files if _split_of(name[0]) == split]


def _split_of(name: str) -> str | None:
    return match[1].lower() if (match := _SPLIT_NAME.search(name)) else None


def _split_table(folder: Path, split: str) -> Path | None:
    """Tables come before other files of that name, such as the workbook that they were saved from."""
    files = [file for file in sorted(folder.iterdir()) if file.is_file() and is_shown(file.name)]
    named = [file for file in files if _split_of(file.name) == split]
    tables = [file for file in named if plain_suffix(file) in (*TABLE_SUFFIXES, ".txt")] or named
    if len(tables) > 1:
        raise UserError(
            f"{folder} has several {split} files, such as {tables[1].name}; name one as --data, one as --test"
        )
    return tables[0] if tables else None


def _check_text(place: Path, size: int) -> None:
    check_name(place)
    if size > MAX_RECORD:
        raise UserError(f"{place} is larger than a text may be ({MAX_RECORD >> 20} MB); remove it, or check the path")


def _folder_files(root: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    """All are checked before any is read, since a wrong path may hold far more than fits in memory."""
    paths = files_in(root)
    for path in paths:
        _check_text(path, path.stat().st_size)
    return ((PurePosixPath(path.relative_to(root).as_posix()), path.read_bytes()) for path in paths)


class _BoundedStream:
    """An archive's unpacked bytes. The limit is on the stream, since tarfile reads headers of any size unasked."""

    def __init__(self, stream: IO[bytes], path: Path) -> None:
        self._stream, self._path = stream, path
        self._left = self._limit = max(MAX_RECORD, MAX_EXPANSION * path.stat().st_size)

    def read(self, size: int) -> bytes:
        piece = self._stream.read(size)
        self._left -= len(piece)
        if self._left < 0:
            raise UserError(
                f"{self._path} unpacks to more than {self._limit >> 20:,} MB, over {MAX_EXPANSION} times its size; "
                "if it really holds texts, unpack it and name the folder"
            )
        return piece


def _archive_files(path: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    links = 0
    try:
        with (
            open_binary(path) as stream,
            tarfile.open(fileobj=_BoundedStream(stream, path), mode="r|") as archive,  # type: ignore[call-overload]
        ):
            for member in archive:
                name = PurePosixPath(member.name)
                if not all(map(is_shown, name.parts)):
                    continue
                links += member.issym() or member.islnk()
                if member.issparse():  # its holes would be filled in memory, unseen by the limit
                    raise UserError(f"{path / name} is a sparse file, and no text; remove it from the archive")
                if member.isfile():
                    _check_text(path / name, member.size)
                    yield name, archive.extractfile(member).read()
    except tarfile.TarError as error:
        reason = str(error).partition("\n")[0]
        raise UserError(f"{path} is cut short or is no tar archive ({reason}); download or copy it again") from None
    if links:
        raise UserError(f"{path} holds {links:,} links in place of files; unpack it, and name the folder")


def _file_text(source: Path, name: tuple[str, ...], content: bytes) -> str:
    """Usenet posts have no one encoding, and 20 Newsgroups must be readable as it is distributed."""
    if _NEWSGROUP.fullmatch(name[0]):
        return content.decode("utf-8-sig", "replace")
    return decoded(content, source.joinpath(*name))


def _by_class(files: Files, source: Path) -> Labelled:
    inside = [(name, _file_text(source, name, content)) for name, content in files if len(name) > 1]
    if not inside:
        raise UserError(f"{source} has no texts in class folders; lay it out as CLASS/FILE, or give a table")
    if len(inside) < len(files):
        log.warning("%s: %d files outside the class folders are not read", source, len(files) - len(inside))
    if damaged := ["/".join(name) for name, text in inside if "\ufffd" in text and _NEWSGROUP.fullmatch(name[0])]:
        log.warning(
            f"{source}: {len(damaged):,} files are not UTF-8, such as {damaged[0]}; the characters that cannot be read "
            "are left out, unless you save them as UTF-8"
        )
    return Labelled([text for _, text in inside], [plain_name(name[0]) for name, _ in inside], [()] * len(inside))


def _read_table(path: Path, columns: Columns) -> Labelled:
    label_key, text_key = column_key(columns.label), column_key(columns.text)
    # R8's layout, label<TAB>text, has no header. A CSV file always has one, and a wrong guess would go unnoticed.
    headless = columns == Columns() and plain_suffix(path) != ".csv"
    texts, labels, entities, unlabelled = [], [], [], 0
    for place, row in read_rows(path, [label_key, text_key], positional=headless):
        if isinstance(label := row[label_key], list | dict):
            raise UserError(f"{place}: the label is {label!r:.40}; give each text one label")
        if isinstance(row[text_key], list | dict):
            raise UserError(f"{place}: the text is {row[text_key]!r:.40}; name the right column with --text-column")
        if not cell_text(label):
            unlabelled += 1
            continue
        texts.append(row[text_key] if isinstance(row[text_key], str) else cell_text(row[text_key]))
        labels.append(plain_name(label))
        entities.append(row_entities(place, row))
    if not texts:
        raise UserError(f"{path} has no labelled text; give it a {label_key!r} and a {text_key!r} column")
    if len(texts) >= 10 and len(set(labels)) > 0.9 * len(texts):
        raise UserError(
            f"{path}: nearly every row has a label of its own, such as {labels[0]!r:.40}; "
            "give the file a header, and name its columns with --label-column and --text-column"
        )
    if unlabelled:
        log.warning("%s: %d rows have no label, and are left out", path, unlabelled)
    return Labelled(texts, labels, entities)


def with_links(sets: Sequence[Labelled], path: Path) -> list[Labelled]:
    """Give each text the entities that the same text has in a linked file."""

    def key(text: object) -> str:
        return plain_name(text).replace(" ", "")

    linked = {key(row["text"]): row_entities(place, row) for place, row in read_rows(path, ["text", "links"])}
    linked.setdefault("", [])
    if missing := [text for texts in sets for text in texts.texts if key(text) not in linked]:
        raise UserError(f"{path} lacks {len(missing):,} texts, such as {missing[0][:60]!r}; link all of the data set")
    return [replace(texts, entities=[linked[key(text)] for text in texts.texts]) for texts in sets]
