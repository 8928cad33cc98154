"""`textent update`, without training: the encoder stays as it is, and so do other vectors."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textent_dist.arrays.chunks import row_chunks
from textent_dist.arrays.ragged import ranges
from textent_dist.corpus.hiding import excluded_names
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.reading import Reading
from textent_dist.corpus.shards import PROBLEMS, Dataset
from textent_dist.io.outputs import scratch_folder
from textent_dist.io.rows import write_rows
from textent_dist.io.tensors import Pieces
from textent_dist.model import TextEnt
from textent_dist.model.hub import locate
from textent_dist.model.replacing import copy_monitors, keep_record, records_folder, writing_model
from textent_dist.model.store import CHANGES, METRICS, MODEL, MONITORS, Predecessor, write_model
from textent_dist.model.text_index import can_index, index_corpus, move_index
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import log
from textent_dist.update.changes import Changes
from textent_dist.update.losses import few, refuse_large_loss
from textent_dist.update.placement import Placer
from textent_dist.update.revision import Revision, revise
from textent_dist.update.source import read_input

MANY_UNKNOWN_WORDS = 0.1


class Unlearnt(NamedTuple):
    """What the vectors lack of the new and edited pages."""

    words: list[str]
    """Those without a vector, commonest first."""
    share: float
    """Of the pages' running text."""
    pages: list[str]
    """The titles of those with nothing that the model knows."""


def update(
    model: TextEnt | str | Path,
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    full: bool = False,
    overwrite: bool = False,
    force: bool = False,
    add_links: str | Path | None = None,
    options: ReadOptions | Mapping[str, Any] = ReadOptions(),  # noqa: B008
    overrides: Iterable[str] | Mapping[str, Any] = (),
    workers: Workers = Workers(),  # noqa: B008
) -> Changes:
    """Save at `out` the model with vectors for the new and edited pages of `inputs`.

    With `full`, the inputs are the whole knowledge base, and renames and deletions are applied too. A change that
    removes most of the model is refused without `force`.

    The inputs are read as the model's corpus was. The fields of `options` that are not at their defaults (or all that
    a mapping gives), `add_links`, and `overrides` of `corpus.min_inlinks` and `corpus.whitelist` take precedence.
    """
    out = Path(out)
    sources = [str(inputs)] if isinstance(inputs, str | Path) else list(map(str, inputs))
    folder = model.path if isinstance(model, TextEnt) else locate(model).resolve()
    in_place = folder == out.resolve()
    # A model may be replaced by its update, but not lost with a folder around it.
    with MODEL.claim(out, overwrite, [*sources, add_links, None if in_place else folder]):
        if not isinstance(model, TextEnt):
            model = TextEnt.load(model)
        elif in_place and model.stored and MODEL.read(out)["files"] != model.stored.files.manifest:
            raise UserError(f"{out} has been replaced since it was opened, and that would be undone; open it again")
        with scratch_folder(out) as scratch:
            data, reading = read_input(
                model,
                sources,
                scratch,
                records_folder(out),
                full=full,
                options=options,
                add_links=str(add_links) if add_links else None,
                overrides=overrides,
                workers=workers,
            )
            revision = revise(model, data, full, _names_left_by_old_release(model, sources, reading))
            changes = revision.changes
            place = Placer(TextEnt(revision.vocabulary, model.tables, model.config), data.vocabulary)
            if not force:
                refuse_large_loss(len(model), changes, data, "go on with --force", known_words=place.words >= 0)
            placed, unlearnt = _new_vectors(model, place, data, revision.new_pages(len(model)))
            has_text = _save(out, model, revision, placed, reading, data, scratch)
            write_rows(scratch / CHANGES, _change_rows(changes))
            keep_record(out, CHANGES, scratch / CHANGES if changes.deleted else None)
            keep_record(out, PROBLEMS, data.file(PROBLEMS) if data.summary["problems"] else None)
    _report(changes, out, model.fingerprint)
    _report_unlearnt(unlearnt, has_text, out)
    return changes


def _new_vectors(model: TextEnt, place: Placer, data: Dataset, wanted: np.ndarray) -> tuple[np.ndarray, Unlearnt]:
    """[wanted, d] for some targets of `data`, in rising order. Blocks without one are not read."""
    parts, first = [np.zeros((0, model.dim), np.float32)], 0
    counts = np.zeros(len(place.words), np.int64)  # of each word, in the wanted pages
    for number, entry in enumerate(data.blocks):
        start, stop = np.searchsorted(wanted, [first, first + entry.documents])
        if start < stop:
            block, own = data.read_block(number), wanted[start:stop] - first
            parts.append(place(block)[own])
            for offsets, words in ((block.word_offsets, block.words), (block.title_offsets, block.title_words)):
                np.add.at(counts, words[ranges(offsets[own], np.diff(offsets)[own])], 1)
        first += entry.documents
    placed = np.concatenate(parts)
    unknown = np.flatnonzero((place.words < 0) & (counts > 0))
    unlearnt = Unlearnt(
        words=list(data.vocabulary.words.take(unknown[np.argsort(-counts[unknown], kind="stable")])),
        share=counts[unknown].sum() / max(counts.sum(), 1),
        pages=list(data.vocabulary.targets.take(wanted[~placed.any(1)])),
    )
    return model.postprocessing.smooth_topics(placed, model.entity_vectors, model.directions), unlearnt


def _save(
    out: Path, model: TextEnt, revision: Revision, placed: np.ndarray, reading: Reading, data: Dataset, scratch: Path
) -> bool:
    """`placed` holds the vectors of the revision's `new_pages`. Returns whether the result has a text index."""
    vocabulary, sources, changes = revision
    is_new = sources >= len(model)
    unmoved = (sources == np.arange(len(sources))) & ~is_new
    new_pages = revision.new_pages(len(model))

    def entity_chunks() -> Iterator[np.ndarray]:
        for chunk in row_chunks(len(sources)):
            if unmoved[chunk].all():
                yield model.entity_vectors[chunk]
                continue
            rows, new = sources[chunk], is_new[chunk]
            vectors = model.entity_vectors[np.where(new, 0, rows)]
            vectors[new] = placed[np.searchsorted(new_pages, rows[new] - len(model))]
            yield vectors

    entities = Pieces((len(sources), model.dim), entity_chunks())
    tables: dict[str, np.ndarray | Pieces] = {**model.tables, "targets": entities}
    counts = {kind: found if isinstance(found, int) else len(found) for kind, found in vars(changes).items()}
    summary = model.summary | {"updates": [*model.summary.get("updates", ()), counts]}
    before = Predecessor(model.fingerprint, model.encoder.word_vectors, model.directions, unmoved)
    text = model.stored.text if model.stored else None
    earlier = (text, np.where(is_new, -1, sources)) if text else None
    has_text = can_index(vocabulary, data, earlier)
    with ThreadPoolExecutor(1) as meanwhile, writing_model(out, model.path) as folder:
        indexing = meanwhile.submit(index_corpus, vocabulary, data, scratch, earlier)
        write_model(folder, vocabulary, tables, model.config, summary, before, reading.save_in_model(folder), has_text)
        move_index(indexing.result(), folder, earlier)
        if model.stored:
            model.stored.files.check_unchanged()  # or the new checksums could vouch for other bytes
        rows = (row | {"title": None} if row["change"] == "deleted" else row for row in _change_rows(changes))
        write_rows(folder / CHANGES, rows)
        if model.path and (model.path / METRICS).is_file():
            shutil.copyfile(model.path / METRICS, folder / METRICS)
        if model.path:
            copy_monitors(model.path / MONITORS, folder / MONITORS)
    return has_text


def _change_rows(changes: Changes) -> Iterator[dict[str, Any]]:
    for former, title in changes.renamed.items():
        yield {"change": "renamed", "title": title, "from": former}
    for kind in ("added", "edited", "deleted"):
        yield from ({"change": kind, "title": title} for title in getattr(changes, kind))


def _names_left_by_old_release(model: TextEnt, inputs: list[str], reading: Reading) -> list[str]:
    """Release 0.2.0 left the names of excluded and deleted pages among the contextual entities."""
    if not (model.path and model.stored and model.stored.reading is None):
        return []
    patterns = ReadOptions(include=tuple(reading.include), exclude=tuple(reading.exclude))
    excluded = list(excluded_names(filter(Path.is_dir, map(Path, inputs)), patterns))
    if not (model.path / CHANGES).is_file():
        return excluded
    try:
        rows = map(json.loads, (model.path / CHANGES).read_bytes().splitlines())
        return excluded + [row["title"] for row in rows if row["change"] == "deleted"]
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{model.path / CHANGES} is damaged; copy it again, or delete it") from None


def _report(changes: Changes, out: Path, fingerprint: str) -> None:
    renamed = [f"{was} -> {now}" for was, now in changes.renamed.items()]
    kinds = {"added": changes.added, "edited": changes.edited, "renamed": renamed, "deleted": changes.deleted}
    for kind, titles in kinds.items():
        log.info(f"{kind}: {len(titles):,}" + (f" ({few(titles)})" if titles else ""))
    listed_in = records_folder(out) if changes.deleted else out
    log.info(f"vectors kept: {changes.unchanged:,}. Every change is listed in {listed_in / CHANGES}")
    log.info(f"The fingerprint is still {fingerprint}, so stored encodings stay valid")


def _report_unlearnt(unlearnt: Unlearnt, has_text: bool, out: Path) -> None:
    if unlearnt.words:
        found = "Search finds them in the text"
        if not has_text:
            found = f"Search cannot find them without a text index (textent index {out} CORPUS)"
        (log.warning if unlearnt.share > MANY_UNKNOWN_WORDS or not has_text else log.info)(
            f"the vectors did not learn {len(unlearnt.words):,} words of the new and edited pages, which are "
            f"{unlearnt.share:.1%} of their text: {few(unlearnt.words)}. {found}; `textent train --from` learns them"
        )
    if pages := unlearnt.pages:
        way = "by their text" if has_text else "by name"
        log.warning(f"{len(pages):,} pages hold nothing that the model knows, and are found only {way}: {few(pages)}")
