"""From the digests' own numbers to the vocabulary's: count, filter, and write blocks."""

from collections.abc import Iterator

import numpy as np
from numba import uint64

from textent_dist.arrays.interner import Interner
from textent_dist.arrays.ragged import offsets_of, owners, ranges, read_only
from textent_dist.arrays.strings import StringTable
from textent_dist.corpus.block import Block
from textent_dist.corpus.census import Census
from textent_dist.corpus.config import CorpusConfig
from textent_dist.corpus.tokenized import TokenizedPart
from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.kernels.cpu.lanes import lean_kernel

# Automatic minimum counts, by the words or links in the corpus. A small corpus would lose most of itself to the last.
WORD_COUNTS = ((10_000_000, 1), (50_000_000, 2), (np.inf, 5))
ENTITY_COUNTS = ((200_000, 1), (2_000_000, 2), (np.inf, 3))


class Numbering:
    def __init__(self, census: Census, kept: np.ndarray, config: CorpusConfig) -> None:
        self.census, self.kept, self.config = census, kept, config
        words, word_counts, entity_counts = self._count()
        self.min_word_count = config.min_word_count or _automatic(word_counts, WORD_COUNTS)
        self.min_entity_count = config.min_entity_count or _automatic(entity_counts, ENTITY_COUNTS)
        self.distinct_words, self.distinct_entities = map(np.count_nonzero, (word_counts[0], entity_counts[0]))
        frequent = _by_frequency(words, word_counts[0], self.min_word_count)
        contexts, articles = _by_frequency(census.names, entity_counts[0], self.min_entity_count), np.flatnonzero(kept)
        self._contexts, self._targets = census.numbering(contexts), census.numbering(census.titles[articles])
        self._words = np.full(len(words), -1, np.int32)
        self._words[frequent] = np.arange(len(frequent))
        self.vocabulary = Vocabulary(
            Tokenizer(config.lowercase),
            StringTable.of(words.take(frequent)),
            census.entities(contexts),
            census.entities(census.titles[articles], articles),
            word_counts[0][frequent],
            word_counts[1][frequent],
            entity_counts[0][contexts],
            entity_counts[1][contexts],
            np.concatenate([digest.checksums[kept[own]] for digest, own, _ in census.digests()]),
        )

    def blocks(self) -> Iterator[Block]:
        for path, (digest, articles, entities) in zip(self.census.paths, self.census.digests(), strict=True):
            kept, numbers = self.kept[articles], self._words[np.load(path.with_suffix(".words.npy"))]
            links, link_offsets = self._links(digest, kept)
            linked = entities[digest.link_names[links]]
            contexts, targets = self._contexts[linked], self._targets[linked]
            known = (contexts >= 0) | (targets >= 0)
            link_offsets = offsets_of(known)[link_offsets]
            word_offsets, words, before = _renumber(digest.word_offsets, digest.word_ids, kept, numbers)
            title_offsets, title_words, _ = _renumber(digest.title_offsets, digest.title_ids, kept, numbers)
            starts = digest.word_offsets[:-1][kept][owners(link_offsets)]
            positions = before[starts + digest.link_positions[links[known]]] - before[starts]
            fields = (word_offsets, words, link_offsets, contexts[known], targets[known], positions, title_offsets)
            own = self._targets[self.census.titles[articles][kept]]
            yield Block._make(np.asarray(field, np.int32) for field in (own, *fields, title_words))

    def _links(self, digest: TokenizedPart, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the kept articles' links after truncation, and their offsets."""
        lengths = np.minimum(digest.lengths[kept, 3], self.config.max_entities)
        return ranges(digest.link_offsets[:-1][kept], lengths), offsets_of(lengths)

    def _count(self) -> tuple[StringTable, np.ndarray, np.ndarray]:
        """Occurrences and documents, [2, n], of each word and of each entity."""
        words, standing = Interner(1 << 16), np.empty(len(self.census.names) + 1, np.int32)
        word_counts, entity_counts = np.zeros((2, 0), np.int64), np.zeros((2, len(self.census.names) + 1), np.int64)
        for path, (digest, articles, entities) in zip(self.census.paths, self.census.digests(), strict=True):
            kept = self.kept[articles]
            local = np.zeros((len(digest.words), 3), np.int32)
            # On its own terms, the default recipe also learns the words that only a title has.
            titled = self.config.min_word_count == 0
            _tally(digest.word_offsets, digest.word_ids, digest.title_offsets, digest.title_ids, titled, kept, local)
            numbers = words.add(digest.words)
            np.save(path.with_suffix(".words.npy"), numbers)
            if len(words) > word_counts.shape[1]:
                word_counts = np.pad(word_counts, ((0, 0), (0, len(words))))
            for row in (0, 1):
                np.add.at(word_counts[row], numbers, local[:, row].astype(np.int64))
            links, offsets = self._links(digest, kept)
            # Of the names of one entity, one stands for all, so that a document counts once.
            standing[entities] = np.arange(len(entities))
            runs = (read_only(offsets), read_only(standing[entities][digest.link_names[links]]))
            local = np.zeros((len(entities), 3), np.int32)
            _tally(*runs, *runs, False, kept[kept], local)
            for row in (0, 1):
                np.add.at(entity_counts[row], entities, local[:, row].astype(np.int64))
        return words.table, word_counts, entity_counts[:, :-1]


def _automatic(counts: np.ndarray, steps: tuple[tuple[float, int], ...]) -> int:
    return next(minimum for size, minimum in steps if counts[0].sum() < size)


def _by_frequency(strings: StringTable, counts: np.ndarray, minimum: int) -> np.ndarray:
    """Frequent rows come first, so that they share pages of memory. Ties go by spelling."""
    frequent = np.flatnonzero(counts >= minimum)
    spellings = list(strings.take(frequent))
    frequent = frequent[sorted(range(len(spellings)), key=spellings.__getitem__)]
    return frequent[np.argsort(-counts[frequent], kind="stable")]


def _renumber(
    offsets: np.ndarray, ids: np.ndarray, kept: np.ndarray, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kept runs' offsets and known ids, and for each old position the number of new ids before it."""
    new, before = np.empty(len(ids), np.int32), np.empty(len(ids) + 1, np.int32)
    _keep_known(offsets, ids, kept, numbers, new, before)
    return before[offsets[np.append(kept, True)]], new[: before[-1]], before


@lean_kernel
def _keep_known(
    offsets: np.ndarray, ids: np.ndarray, kept: np.ndarray, numbers: np.ndarray, new: np.ndarray, before: np.ndarray
) -> None:
    size = 0
    for run in range(len(kept)):
        for at in range(offsets[run], offsets[run + 1]):
            number = numbers[uint64(ids[uint64(at)])]
            before[uint64(at)], new[uint64(size)] = size, number
            size += kept[run] & (number >= 0)
    before[-1] = size


@lean_kernel
def _tally(
    offsets: np.ndarray,
    ids: np.ndarray,
    title_offsets: np.ndarray,
    title_ids: np.ndarray,
    titled: bool,
    kept: np.ndarray,
    counts: np.ndarray,
) -> None:
    """The columns of `counts` are occurrences, documents, and the last document seen."""
    for run in range(len(kept)):
        if kept[run]:
            for turn in range(1 + titled):
                bounds, values = (title_offsets, title_ids) if turn else (offsets, ids)
                for at in range(bounds[run], bounds[run + 1]):
                    value = uint64(values[uint64(at)])
                    counts[value, 0] += 1
                    counts[value, 1] += counts[value, 2] != run + 1
                    counts[value, 2] = run + 1
