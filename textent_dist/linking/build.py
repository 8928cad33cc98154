"""Building a linker: one pass for the names and links, and one to count the texts that hold each anchor."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from textent_dist.arrays.ragged import read_only
from textent_dist.corpus.entities import Entities
from textent_dist.corpus.readers import Part, ReadOptions, find_sources, partitions, read_partition
from textent_dist.io.files import read_list, read_rows
from textent_dist.io.outputs import scratch_folder
from textent_dist.linking.anchors import Anchors, count_texts, make_anchors
from textent_dist.linking.collect import Collection, Summary, summarise
from textent_dist.linking.index import LINKER, Index
from textent_dist.linking.linker import Linker
from textent_dist.linking.phrases import CASES
from textent_dist.linking.relatedness import make_sets
from textent_dist.linking.statistics import weigh
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers, map_partitions
from textent_dist.runtime.progress import Progress, log
from textent_dist.runtime.settings import require


def build_linker(
    inputs: Sequence[str | Path],
    out: str | Path,
    *,
    options: ReadOptions = ReadOptions(),  # noqa: B008
    workers: Workers = Workers(),  # noqa: B008
    aliases: Path | None = None,
    ignore: Iterable[str] = (),
    holdout: int = 0,
    overwrite: bool = False,
) -> Linker:
    """`aliases` is a table with the columns alias and title. `holdout` is the percentage of articles left unread."""
    require(0 <= holdout < 100, "--holdout", holdout, "a percentage from 0 to 99")
    out = Path(out)
    LINKER.check_destination(out, overwrite)  # before a download
    sources = find_sources(inputs, options)
    LINKER.check_destination(out, overwrite, [aliases, *(source.path for source in sources)])
    alias_rows = list(read_rows(aliases, ["alias", "title"], positional=True)) if aliases else []
    summaries = map_partitions(_summarise, partitions(sources, options, workers), shared=holdout, workers=workers)
    with LINKER.writing(out) as folder, scratch_folder(out) as scratch:
        index = make_index(summaries, scratch, workers, alias_rows)
        index.about.update(holdout=holdout, ignore=list(ignore))
        index.save(folder)
    sizes = f"{len(index.entities):,} entities and {len(index.lp):,} anchors"
    log.info(f"The linker has {sizes}, from {index.about['links']:,} links in {index.about['texts']:,} texts")
    if index.about["sparse"]:
        log.info("Links are sparse, so every title counts as a name unless it is an everyday word")
    return Linker.load(out)


def make_index(
    summaries: Iterable[Summary], scratch: Path, workers: Workers, alias_rows: Sequence[tuple[str, dict]] = ()
) -> Index:
    """The index's in-links stay in a file in `scratch`."""
    collection = Collection(scratch)
    with Progress("reading", None, "texts") as progress:
        for summary in summaries:
            collection.add(summary)
            progress.advance(len(summary.texts))
    if not collection.text_count:
        raise UserError("the input holds no article to build a linker from; check the paths and the reading options")
    entities = collection.resolve()
    owners = [_owner(entities, *row) for row in alias_rows]
    collection.add_aliases([str(row["alias"]).strip() for _, row in alias_rows], owners)
    naming, spellings = collection.naming(), collection.spellings.table
    anchors = make_anchors(spellings, np.bincount(naming.spellings, naming.counts, len(spellings)))
    lp, senses, sparse = weigh(naming, anchors, _count_texts(collection, anchors, workers), collection.text_count)
    about = {"texts": collection.text_count, "links": collection.link_count, "sparse": sparse}
    inlinks = make_sets(collection.edges, len(entities), scratch / "inlinks")
    arrays = map(read_only, (anchors.table, lp, *senses, *inlinks))
    return Index(about | {"holdout": 0, "ignore": []}, entities, anchors.names, *arrays)


def read_phrases(path: Path | None) -> list[str]:
    """An ignore list: one phrase a line."""
    return read_list(path, "phrase") if path else []


def _summarise(holdout: int, part: Part) -> Summary:
    return summarise(read_partition(part), holdout)


def _owner(entities: Entities, place: str, row: dict) -> int:
    if row["alias"] is None or not str(row["alias"]).strip():
        raise UserError(f"{place} has no alias; give one, or remove the row")
    if (entity := entities.find(str(row["title"]).strip())) is None:
        raise UserError(f"{place}: the corpus has no entity {row['title']!r}; each row is an alias, then its title")
    return entity


def _count_texts(collection: Collection, anchors: Anchors, workers: Workers) -> np.ndarray:
    texts = np.zeros(len(anchors.names) * CASES, np.int32)
    with Progress("counting anchors", collection.text_count, "texts") as progress:
        for cells, counts, done in map_partitions(count_texts, collection.texts, shared=anchors.table, workers=workers):
            texts[cells] += counts
            progress.advance(done)
    return texts.reshape(-1, CASES)
