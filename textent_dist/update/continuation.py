"""`textent train --from MODEL`: initial tables made of a saved model, and a result that keeps all that it knew.

Post-processing is not fitted again, since the new corpus may be far too small for that. It is undone before training
and redone afterwards, so entities outside the new corpus stay comparable with those in it.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from textent_dist.arrays.chunks import CHUNK_ROWS, row_chunks
from textent_dist.arrays.strings import Strings
from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.block import Block
from textent_dist.corpus.config import tokenizer_keys
from textent_dist.corpus.entities import Entities
from textent_dist.corpus.languages import AUTOMATIC
from textent_dist.corpus.lexicon import join_words
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.reading import Reading
from textent_dist.corpus.shards import Dataset, is_dataset
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.cache_keys import cache_key
from textent_dist.io.tensors import Pieces
from textent_dist.model import TextEnt
from textent_dist.model.postprocessing import typical_length
from textent_dist.model.postprocessing_fit import mapped_encoder
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log
from textent_dist.runtime.settings import flatten
from textent_dist.training.config import Config
from textent_dist.training.init.cache import cached_init
from textent_dist.training.terms import product, term_matrix
from textent_dist.update.changes import Changes, listed, merge, pages_of, with_pages
from textent_dist.update.losses import refuse_large_loss
from textent_dist.update.placement import Placer
from textent_dist.update.source import remembered_reading

Tables = dict[str, np.ndarray | Pieces]


def check_previous(previous: TextEnt, config: Config) -> None:
    """Refuse to continue from a model that `config` does not fit. An automatic language is checked once it is known."""
    fixed = {"model": {key: previous.config["model"][key] for key in ("variant", "dim")}}
    fixed["corpus"] = tokenizer_keys(previous.vocabulary.tokenizer)
    wanted = flatten(asdict(config))
    for key, then in flatten(fixed).items():
        if wanted[key] not in (then, AUTOMATIC):
            remedy = f"add --set {key}={str(then).lower()}"
            if key.startswith("corpus."):
                remedy = f"read the corpus, in `train` or `prepare`, with --set {key}={str(then).lower()}"
            raise UserError(f"{previous.path} has {key}={then}, and this run has {wanted[key]}; {remedy}")


def continued_reading(
    source: str | Path, inputs: Sequence[str], options: ReadOptions | Mapping[str, Any], add_links: str | None
) -> tuple[ReadOptions, str | None]:
    """The options and `--add-links` for training on from the model `source`: its own, but for those given now."""
    if add_links is None and all(map(is_dataset, inputs)):
        add_links = "none"  # shards are trained on as they are
    return remembered_reading(TextEnt.load(source)).apply(inputs, options, add_links)


class Continuation:
    """Turns a saved model into initial tables for `data`, and the trained tables back into a model."""

    def __init__(self, previous: TextEnt, data: Dataset) -> None:
        assert previous.stored is not None
        self.previous, self._place = previous, Placer(previous, data.vocabulary)
        old, new = previous.vocabulary, data.vocabulary
        if (language := old.tokenizer.language) != new.tokenizer.language:
            raise UserError(
                f"{previous.path} stems its words as {language}, and {data.location} as {new.tokenizer.language}; "
                f"read the corpus, in `train` or `prepare`, with --set corpus.language={language}"
            )
        self.identity = cache_key(previous.stored.files.manifest)
        # The old words and contexts that the corpus lacks come after its own, so that the shards' ids hold.
        words, contexts = (
            _then_the_rest(self._place.words, old.words),
            _then_the_rest(self._place.contexts, old.contexts),
        )
        self._old_rows = np.concatenate([words, np.where(contexts < 0, -1, len(old.words) + contexts)])
        """For each new input row, the old model's, or -1; and likewise `_old_targets`."""
        self._old_targets = old.targets.find_all(new.targets)
        self._refuse_blank_pages(data)
        self.reading = remembered_reading(previous).followed_by(Reading.of_dataset(data), whole=False)
        """What the new model is to remember."""
        self.data = copy.copy(data)
        """What to train on: the same shards, with the grown vocabulary."""
        self.data.vocabulary = _grown(old, new, words, contexts)

        self._maps = previous.postprocessing
        some_words = previous.encoder.project(previous.tables["inputs"][:CHUNK_ROWS], bag=0)
        self._scale = self._maps.encoding_scale(some_words)

    def make_init(self, cache: Path) -> Path:
        """The file of initial tables, which is kept in the folder `cache`."""
        new_words = np.count_nonzero(self._old_rows[: len(self.data.vocabulary.words)] < 0)
        new_entities = np.count_nonzero(self._old_targets < 0)
        log.info(
            f"Initialisation: {self.previous.path}, with {new_words:,} new words and {new_entities:,} new entities"
        )
        return cached_init(cache, f"{self.identity}-{self.data.fingerprint}", lambda _: self._initial_tables())

    def _initial_tables(self) -> Tables:
        previous, data = self.previous, self.data
        id_weights = self._id_weights()
        fresh = np.flatnonzero(self._old_rows < 0)  # the input rows that the old model lacks
        sums = np.zeros((len(fresh), previous.dim), np.float32)

        def targets() -> Iterator[np.ndarray]:
            """On the way, each new word sums the targets of its documents."""
            for block, saved in self._saved_vectors():
                initial = self._maps.targets_of(saved)
                terms = term_matrix(block, len(data.vocabulary.words), id_weights, previous.encoder.variant)
                terms = terms[:, fresh].T.tocsr()
                used = np.flatnonzero(np.diff(terms.indptr))
                sums[used] += product(terms[used], initial)
                yield initial

        def inputs() -> Iterator[np.ndarray]:
            def old(rows: np.ndarray) -> np.ndarray:
                return rows if "projection" in previous.tables else self._as_trained(rows.T).T

            length = typical_length(old(previous.tables["inputs"][:CHUNK_ROWS]))
            for chunk in row_chunks(len(self._old_rows)):
                rows = old(previous.tables["inputs"][self._old_rows[chunk]])
                first, stop = np.searchsorted(fresh, [chunk.start, chunk.stop])
                rows[self._old_rows[chunk] < 0] = length * unit_rows(sums[first:stop])
                yield rows

        tables: Tables = {
            "targets": Pieces((len(self._old_targets), previous.dim), targets()),
            "id_weights": id_weights,
        }
        tables["inputs"] = Pieces((len(self._old_rows), previous.dim), inputs())
        if "projection" in previous.tables:
            tables["projection"] = self._as_trained(previous.tables["projection"])
        return tables

    def finish(self, tables: Mapping[str, np.ndarray]) -> tuple[Vocabulary, Tables]:
        """What to save, from the trained tables. The old entities that the corpus lacks come last, as they were."""
        previous, vocabulary = self.previous, self.data.vocabulary
        kept = _then_the_rest(self._old_targets, previous.vocabulary.targets)[len(self._old_targets) :]
        new_pages = pages_of(vocabulary)
        pages = merge(pages_of(previous.vocabulary), new_pages, full=False).pages
        by_title = {page.entity.title: page for page in pages}
        ordered = [*(by_title[page.entity.title] for page in new_pages), *(pages[row] for row in kept)]

        def entities() -> Iterator[np.ndarray]:
            for block, saved in self._saved_vectors():
                yield self._maps.retrained(saved, tables["targets"][block.targets], previous.entity_vectors)
            for chunk in row_chunks(len(kept)):
                yield previous.entity_vectors[kept[chunk]]

        result: Tables = {**previous.tables, **tables, "targets": Pieces((len(ordered), previous.dim), entities())}
        return with_pages(vocabulary, ordered), result | mapped_encoder(tables, self._scale * self._maps.encoding_map)

    def check_unchanged(self) -> None:
        """Refuse to save what was made of the old model's files, if they have been written over since their check."""
        assert self.previous.stored is not None
        self.previous.stored.files.check_unchanged()

    def _refuse_blank_pages(self, data: Dataset) -> None:
        old, new, rows = self.previous.vocabulary, data.vocabulary, self._old_targets
        edited = np.flatnonzero((rows >= 0) & (old.target_digests[rows] != new.target_digests))
        changes = Changes(edited=list(new.targets.take(edited)))
        refuse_large_loss(len(old.targets), changes, data, "train anew, without --from")

    def _as_trained(self, columns: np.ndarray) -> np.ndarray:
        """Undo post-processing for encodings that are the columns of [d, n]."""
        return self._maps.inverse_encoding_map @ columns / self._scale

    def _saved_vectors(self) -> Iterator[tuple[Block, np.ndarray]]:
        """Each block with its entities' vectors: the old model's, or for a new or edited page, where it places it."""
        previous, digests = self.previous, self.data.vocabulary.target_digests
        for block in map(self.data.read_block, range(len(self.data.blocks))):
            rows = self._old_targets[block.targets]
            same = (rows >= 0) & (previous.vocabulary.target_digests[rows] == digests[block.targets])
            saved = previous.entity_vectors[rows]
            if not same.all():
                saved[~same] = self._place(block)[~same]
            # A page with nothing known starts anywhere: a zero target would get no gradient.
            blank = ~saved.any(1)
            noise = np.random.default_rng(block.targets[0]).standard_normal((blank.sum(), previous.dim))
            saved[blank] = typical_length(previous.entity_vectors) * unit_rows(noise)
            yield block, saved

    def _id_weights(self) -> np.ndarray:
        """An old id keeps its weight. A new one gets that of the old ids that are in as large a share of documents."""
        old, new, weights = self.previous.vocabulary, self.data.vocabulary, self.previous.tables["id_weights"]
        known = np.sort(np.concatenate([old.word_documents, old.context_documents]))
        documents = np.concatenate([new.word_documents, new.context_documents])
        documents = documents * min(len(old.targets) / self.data.documents, 1)
        estimates = np.interp(documents, known, np.sort(weights)[::-1])
        return np.where(self._old_rows < 0, estimates, weights[self._old_rows]).astype(np.float32)


def _then_the_rest(rows: np.ndarray, old: Strings) -> np.ndarray:
    """`rows` of `old`, followed by all its others."""
    return np.concatenate([rows, np.setdiff1d(np.arange(len(old)), rows)])


def _grown(old: Vocabulary, new: Vocabulary, words: np.ndarray, contexts: np.ndarray) -> Vocabulary:
    """`words` and `contexts` are the old rows of the result's. Counts take the larger, as corpora often overlap."""
    counts = {}
    for kind, rows in (("word", words), ("context", contexts)):
        for name in (f"{kind}_counts", f"{kind}_documents"):
            own = np.pad(getattr(new, name), (0, len(rows) - len(getattr(new, name))))
            counts[name] = np.maximum(own, np.append(getattr(old, name), 0)[rows])
    former = listed(old.context_entities)
    entities = [*listed(new.context_entities), *(former[row] for row in contexts[len(new.contexts) :])]
    return replace(
        new,
        words=join_words(new.words, old.words, words),
        context_entities=Entities.from_list(entities, bool(new.context_entities.case_sensitive[0])),
        **counts,  # type: ignore[arg-type]
    )
