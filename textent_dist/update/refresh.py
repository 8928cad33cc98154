"""`textent update`, without training: the encoder stays as it is, and so do other vectors."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from textent_dist.arrays.chunks import row_chunks
from textent_dist.corpus.config import CorpusConfig
from textent_dist.corpus.entities import Entities
from textent_dist.corpus.prepare import prepare
from textent_dist.corpus.readers import source_documents
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.shards import Dataset
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.atomic import atomic_path
from textent_dist.io.outputs import claim
from textent_dist.io.rows import write_rows
from textent_dist.io.tensors import Pieces
from textent_dist.linking import link_adder
from textent_dist.model import TextEnt
from textent_dist.model.store import MODEL, Predecessor, write_model
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import log
from textent_dist.training.checkpoints import METRICS
from textent_dist.update.changes import Changes, listed, merge, merge_part, pages_of, with_pages
from textent_dist.update.placement import Placer

REPORT = "changes.jsonl"
MANY_UNKNOWN_WORDS = 0.1


def update(
    model: TextEnt | str | Path,
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    full: bool = False,
    overwrite: bool = False,
    add_links: str | Path | None = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008
    workers: Workers = Workers(),  # noqa: B008
) -> Changes:
    """Save at `out` the model with vectors for the new and edited pages of `inputs`.

    With `full`, the inputs are the whole knowledge base, and renames and deletions are applied too.
    """
    model, out = model if isinstance(model, TextEnt) else TextEnt.load(model), Path(out)
    sources = [str(inputs)] if isinstance(inputs, str | Path) else list(map(str, inputs))
    # A model may be replaced by its update, but not lost with a folder around it.
    MODEL.check_destination(out, overwrite, [*sources, add_links, None if model.path == out.resolve() else model.path])
    # Nothing is filtered: a few pages say nothing of how rare a word is, or of how many links a page has.
    unfiltered = {"min_word_count": 1, "min_entity_count": 1, "min_inlinks": 0, "whitelist": "", "holdout": 0}
    corpus = CorpusConfig(**model.config["corpus"] | unfiltered)
    annotate = link_adder(sources, options, str(add_links), workers) if add_links else None
    with claim(out), atomic_path(out) as folder, TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        data = prepare(sources, Path(scratch, "data"), corpus, options=options, workers=workers, annotate=annotate)
        folder.mkdir()
        changes = _write_updated(folder, model, data, full)
    _report(changes, out, model.fingerprint)
    return changes


def _write_updated(folder: Path, model: TextEnt, data: Dataset, full: bool) -> Changes:
    if full:
        pages, listed_sources, changes = merge(pages_of(model.vocabulary), pages_of(data.vocabulary), full)
        vocabulary, sources = with_pages(_renamed_contexts(model.vocabulary, changes), pages), np.array(listed_sources)
    else:
        vocabulary, sources, changes = merge_part(model.vocabulary, data.vocabulary, _redirects(model, data))
    wanted = np.sort(sources[sources >= len(model)])
    same = (sources == np.arange(len(sources))) & (sources < len(model))
    placed = _place(TextEnt(vocabulary, model.tables, model.config), data, wanted - len(model))
    placed = model.postprocessing.smooth_topics(placed, model.entity_vectors, model.directions)

    def runs() -> Iterator[np.ndarray]:
        for run in row_chunks(len(sources)):
            if same[run].all():
                yield model.entity_vectors[run]
                continue
            rows = sources[run]
            vectors = model.entity_vectors[np.minimum(rows, len(model) - 1)]
            vectors[rows >= len(model)] = placed[np.searchsorted(wanted, rows[rows >= len(model)])]
            yield vectors

    tables: dict[str, np.ndarray | Pieces] = {**model.tables, "targets": Pieces((len(sources), model.dim), runs())}
    counts = {kind: found if isinstance(found, int) else len(found) for kind, found in vars(changes).items()}
    summary = model.summary | {"updates": [*model.summary.get("updates", ()), counts]}
    before = Predecessor(model.fingerprint, model.encoder.word_vectors, model.directions, same)
    write_model(folder, vocabulary, tables, model.config, summary, before)
    rows = [{"change": "renamed", "title": new, "from": former} for former, new in changes.renamed.items()]
    rows += [
        {"change": kind, "title": title} for kind in ("added", "edited", "deleted") for title in getattr(changes, kind)
    ]
    write_rows(folder / REPORT, rows)
    if model.path and (model.path / METRICS).is_file():
        shutil.copyfile(model.path / METRICS, folder / METRICS)
    return changes


def _redirects(model: TextEnt, data: Dataset) -> dict[int, list[str]]:
    """The input's redirects to pages that it lacks, by the model's row."""
    redirects: dict[int, list[str]] = {}
    for document in source_documents(data):
        if document.redirect is None or data.vocabulary.find_target(document.title) is not None:
            continue
        if document.title in model.vocabulary.targets:
            log.warning(f"{document.title!r} has become a redirect; it stays until an update with --full")
        elif (row := model.vocabulary.find_target(document.redirect)) is not None:
            redirects.setdefault(row, []).append(document.title)
    return redirects


def _renamed_contexts(old: Vocabulary, changes: Changes) -> Vocabulary:
    """A renamed entity is renamed as a contextual entity too, so that links to either name keep their row."""
    renamed = {was: now for was, now in changes.renamed.items() if now not in old.contexts or now in changes.renamed}
    if not renamed:
        return old
    contexts = listed(old.context_entities)
    for was, now in renamed.items():
        if (row := old.contexts.find(was)) >= 0:
            contexts[row] = contexts[row]._replace(title=now, aliases=[*contexts[row].aliases, was])
    return replace(old, context_entities=Entities.from_list(contexts, bool(old.context_entities.case_sensitive[0])))


def _place(model: TextEnt, data: Dataset, wanted: np.ndarray) -> np.ndarray:
    """Vectors for the `wanted` targets of `data`, which are in rising order. Other blocks are not read."""
    place, parts, first = Placer(model, data.vocabulary), [np.zeros((0, model.dim), np.float32)], 0
    for number, entry in enumerate(data.blocks):
        start, stop = np.searchsorted(wanted, [first, first + entry.documents])
        if start < stop:
            parts.append(place(data.read_block(number))[wanted[start:stop] - first])
        first += entry.documents
    counts = data.vocabulary.word_counts
    if (unknown := counts[place.words < 0].sum() / max(counts.sum(), 1)) > MANY_UNKNOWN_WORDS:
        log.warning(f"the model does not know {unknown:.0%} of the input's words; `textent train --from` learns them")
    placed = np.concatenate(parts)
    if blank := [data.vocabulary.targets[row] for row in wanted[~placed.any(1)]]:
        log.warning(
            f"{len(blank):,} pages hold nothing that the model knows, and are found only by name: {_few(blank)}"
        )
    return placed


def _report(changes: Changes, out: Path, fingerprint: str) -> None:
    renamed = [f"{was} -> {now}" for was, now in changes.renamed.items()]
    kinds = {"added": changes.added, "edited": changes.edited, "renamed": renamed, "deleted": changes.deleted}
    for kind, titles in kinds.items():
        log.info(f"{kind}: {len(titles):,}" + (f" ({_few(titles)})" if titles else ""))
    log.info(f"vectors kept: {changes.unchanged:,}. Every change is listed in {out / REPORT}")
    log.info(f"The fingerprint is still {fingerprint}, so stored encodings stay valid")


def _few(titles: list[str]) -> str:
    return ", ".join(titles[:3]) + (", ..." if len(titles) > 3 else "")
