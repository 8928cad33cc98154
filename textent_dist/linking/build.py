"""Building a linker: one pass for the names and links, and one to count the texts that hold each anchor."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from textent_dist.arrays.ragged import read_only
from textent_dist.corpus.entities import Entities
from textent_dist.corpus.hiding import excluded_names, folders_of
from textent_dist.corpus.readers import Inputs, Part, ReadOptions, find_sources, partitions
from textent_dist.io.files import read_list, read_rows
from textent_dist.linking.anchors import Anchors, count_texts, make_anchors
from textent_dist.linking.collect import Collection, Summary, summarise
from textent_dist.linking.index import LINKER, Index
from textent_dist.linking.linker import Linker
from textent_dist.linking.phrases import CASES
from textent_dist.linking.relatedness import make_sets
from textent_dist.linking.spool import Spool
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
    """Build a linker from a corpus, store it in the folder `out`, and open it.

    `aliases` is a table with the columns alias and title. `holdout` is the percentage of articles left unread.
    """
    require(0 <= holdout < 100, "--holdout", holdout, "a percentage from 0 to 99")
    out = Path(out)
    with LINKER.claim(out, overwrite, [aliases, *inputs]):
        sources = find_sources(inputs, options)
        LINKER.check_destination(out, overwrite, [source.path for source in sources])
        alias_rows = list(read_rows(aliases, ["alias", "title"], positional=True)) if aliases else []
        index = make_index(sources, options, workers, out.resolve().parent, alias_rows, holdout)
        index.about["ignore"] = [ignore] if isinstance(ignore, str) else list(ignore)
        with LINKER.writing(out) as folder:
            index.save(folder)
    sizes = f"{len(index.entities):,} entities and {len(index.lp):,} anchors"
    log.info(f"The linker has {sizes}, from {index.about['links']:,} links in {index.about['texts']:,} texts")
    if index.about["sparse"]:
        log.info("Links are sparse, so every title counts as a name unless it is an everyday word")
    return Linker.load(out)


def make_index(
    inputs: Inputs,
    options: ReadOptions,
    workers: Workers,
    scratch: Path,
    alias_rows: Sequence[tuple[str, dict]] = (),
    holdout: int = 0,
) -> Index:
    """Texts and links wait in nameless files on the disk of the folder `scratch`."""
    sources = find_sources(inputs, options)
    with TemporaryFile(dir=scratch) as text_file, TemporaryFile(dir=scratch) as edge_file:
        collection = Collection(Spool(text_file), Spool(edge_file))
        _collect(collection, partitions(sources, options, workers), holdout, workers)
        entities = collection.resolve(excluded_names(folders_of(sources), options))
        owners = [_owner(entities, *row) for row in alias_rows]
        collection.add_aliases([str(row["alias"]).strip() for _, row in alias_rows], owners)
        naming, spellings = collection.naming(), collection.spellings.table
        anchors = make_anchors(spellings, np.bincount(naming.spellings, naming.counts, len(spellings)))
        text_counts, digests = _count_texts(collection, anchors, workers)
        lp, senses, sparse = weigh(naming, anchors, text_counts, collection.text_count)
        inlinks = make_sets(collection.edges, len(entities), scratch)
    about = {
        "texts": collection.text_count,
        "links": collection.link_count,
        "sparse": sparse,
        "holdout": holdout,
        "ignore": [],
    }
    arrays = map(read_only, (anchors.table, lp, *senses, *inlinks, digests))
    return Index(about, entities, anchors.names, *arrays)


def read_phrases(path: Path | None) -> list[str]:
    """An ignore list: one phrase a line."""
    return read_list(path, "phrase") if path else []


def _collect(collection: Collection, parts: Iterable[Part], holdout: int, workers: Workers) -> None:
    with Progress("reading", None, "texts") as progress:
        for summary in map_partitions(_summarise, parts, shared=holdout, workers=workers):
            collection.add(summary)
            progress.advance(len(summary.texts))
    if not collection.text_count:
        raise UserError("the input holds no article to build a linker from; check the paths and the reading options")


def _summarise(holdout: int, part: Part) -> Summary:
    return summarise(part.read(), holdout)


def _owner(entities: Entities, place: str, row: dict) -> int:
    """The entity that a row of the alias table names."""
    if row["alias"] is None or not str(row["alias"]).strip():
        raise UserError(f"{place} has no alias; give one, or remove the row")
    if (entity := entities.find(str(row["title"]).strip())) is None:
        raise UserError(f"{place}: the corpus has no entity {row['title']!r}; each row is an alias, then its title")
    return entity


def _count_texts(collection: Collection, anchors: Anchors, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """How many texts hold each anchor, as [anchors, CASES], and the sorted digests of the texts."""
    texts, digests = np.zeros(len(anchors.names) * CASES, np.int32), []
    with Progress("counting anchors", collection.text_count, "texts") as progress:
        for counted in map_partitions(count_texts, collection.texts, shared=anchors.table, workers=workers):
            texts[counted.cells] += counted.counts
            digests.append(counted.digests)
            progress.advance(len(counted.digests))
    return texts.reshape(-1, CASES), np.sort(np.concatenate(digests))
