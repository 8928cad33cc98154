"""From each tokenized part's own numbers to the vocabulary's: count, filter, and write blocks."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numba import uint64

from textent_dist.arrays.interner import Interner
from textent_dist.arrays.ragged import offsets_of, owners, ranges, read_only
from textent_dist.arrays.strings import Strings, StringTable
from textent_dist.corpus.block import Block, split_pages
from textent_dist.corpus.census import Census
from textent_dist.corpus.config import CorpusConfig
from textent_dist.corpus.languages import AUTOMATIC, choose_language
from textent_dist.corpus.lexicon import Families
from textent_dist.corpus.tokenized import TokenizedPart
from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.kernels.cpu.lanes import lean_kernel

# Automatic minimum counts, by the words or links in the corpus. A small corpus would lose most of itself to the last.
WORD_COUNTS = ((10_000_000, 1), (50_000_000, 2), (np.inf, 5))
ENTITY_COUNTS = ((200_000, 1), (2_000_000, 2), (np.inf, 3))
MOST_RARE_HYPHENATED = 10_000
"""If more hyphenated words than this are each in one page alone, they count only by their parts."""

Runs = tuple[tuple[np.ndarray, np.ndarray], ...]
"""For each field that is counted, such as text and title: offsets by document, and ids."""


class Numbering:
    """The vocabulary of the `kept` articles, and their blocks in its ids.

    Counts have the shape [2, n]: occurrences, and documents with at least one.
    """

    def __init__(self, census: Census, kept: np.ndarray, config: CorpusConfig) -> None:
        self.census, self.kept, self.config = census, kept, config
        tokenizer, words, word_counts = self._number_words()
        entity_counts = self._count_entities()
        self.min_entity_count = config.min_entity_count or _automatic(entity_counts, ENTITY_COUNTS)
        self.distinct_entities = np.count_nonzero(entity_counts[0])
        contexts, articles = _by_frequency(census.names, entity_counts[0], self.min_entity_count), np.flatnonzero(kept)
        self._contexts, self._targets = census.numbering(contexts), census.numbering(census.titles[articles])
        self.vocabulary = Vocabulary(
            tokenizer,
            words,
            census.entities(contexts),
            census.entities(census.titles[articles], articles),
            word_counts[0],
            word_counts[1],
            entity_counts[0][contexts],
            entity_counts[1][contexts],
            np.concatenate([part.checksums[kept[own]] for part, own, _ in census.parts()]),
        )

    def blocks(self) -> Iterator[Block]:
        """The records of each part."""
        for path, (part, articles, entities) in zip(self.census.paths, self.census.parts(), strict=True):
            kept, word_ids = self.kept[articles], self._word_ids[np.load(_forms_path(path))]
            links, link_offsets = self._links(part, kept)
            linked = entities[part.link_names[links]]
            contexts, targets = self._contexts[linked], self._targets[linked]
            known = (contexts >= 0) | (targets >= 0)
            link_offsets = offsets_of(known)[link_offsets]
            word_offsets, words, before = _renumber(part.word_offsets, part.word_ids, kept, word_ids)
            title_offsets, title_words, _ = _renumber(part.title_offsets, part.title_ids, kept, word_ids)
            starts = part.word_offsets[:-1][kept][owners(link_offsets)]
            pages = Block(
                targets=self._targets[self.census.titles[articles][kept]],
                word_offsets=word_offsets,
                words=words,
                link_offsets=link_offsets,
                link_contexts=contexts[known],
                link_targets=targets[known],
                link_positions=before[starts + part.link_positions[links[known]]] - before[starts],
                title_offsets=title_offsets,
                title_words=title_words,
            )
            pages = Block._make(np.asarray(field, np.int32) for field in pages)
            yield split_pages(pages, self.config.max_words, self.config.max_entities)

    def _links(self, part: TokenizedPart, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the kept articles' links after truncation, and their offsets."""
        lengths = np.minimum(part.lengths[kept, 3], self.config.page_entities)
        return ranges(part.link_offsets[:-1][kept], lengths), offsets_of(lengths)

    def _number_words(self) -> tuple[Tokenizer, StringTable, np.ndarray]:
        """Give each form in the corpus its word's id, or -1. Returns the tokenizer, its words and their counts."""
        tokenizer, (forms, counts) = self.config.make_tokenizer(), self._count_forms()
        families, words, word_of = None, Strings(forms.blob, forms.offsets), np.arange(len(forms))
        if tokenizer.flexible:
            if self.config.language == AUTOMATIC:
                occurrences = np.append(counts[0], 0)  # the last is for a word that is not found
                language = choose_language(lambda word: occurrences.item(forms.find(word)), occurrences.sum())
                tokenizer = replace(tokenizer, language=language)
            families = Families.of(forms, counts[0], tokenizer.stemming)
            words, word_of = families.words, families.family_of
            counts = self._count_families(families)
        self.min_word_count = self.config.min_word_count or _automatic(counts, WORD_COUNTS)
        self.distinct_words = np.count_nonzero(counts[0])
        automatic = tokenizer.flexible and not self.config.min_word_count
        self.drops_hyphenated = automatic and _forget_rare_hyphenated(words, counts)
        frequent = _by_frequency(words, counts[0], self.min_word_count)
        ids = np.full(len(words), -1, np.int32)
        ids[frequent] = np.arange(len(frequent))
        self._word_ids = ids[word_of]
        table = families.lexicon(frequent) if families else StringTable.of(words.take(frequent))
        return tokenizer, table, counts.take(frequent, axis=1)

    def _count_forms(self) -> tuple[StringTable, np.ndarray]:
        """All distinct words as the tokenizer spells them. Each part's numbers for them are left in a file."""
        forms, counts = Interner(1 << 16), np.zeros((2, 0), np.int64)
        for path, (part, articles, _) in zip(self.census.paths, self.census.parts(), strict=True):
            numbers = forms.add(part.words)
            np.save(_forms_path(path), numbers)
            if len(forms) > counts.shape[1]:
                counts = np.pad(counts, ((0, 0), (0, len(forms))))
            _add_counts(counts, numbers, self._word_runs(part), self.kept[articles])
        return forms.table, counts[:, : len(forms)]

    def _count_families(self, families: Families) -> np.ndarray:
        counts = np.zeros((2, len(families.words)), np.int64)
        for path, (part, articles, _) in zip(self.census.paths, self.census.parts(), strict=True):
            columns = families.family_of[np.load(_forms_path(path))]
            _add_counts(counts, columns, self._word_runs(part), self.kept[articles])
        return counts

    def _word_runs(self, part: TokenizedPart) -> Runs:
        text, title = (part.word_offsets, part.word_ids), (part.title_offsets, part.title_ids)
        # On its own terms, the default recipe also learns the words that only a title has.
        return (text, title) if self.config.min_word_count == 0 else (text,)

    def _count_entities(self) -> np.ndarray:
        counts = np.zeros((2, len(self.census.names) + 1), np.int64)  # the last is for links that lead nowhere
        for part, articles, entities in self.census.parts():
            kept = self.kept[articles]
            links, offsets = self._links(part, kept)
            _add_counts(counts, entities, ((read_only(offsets), read_only(part.link_names[links])),), kept[kept])
        return counts[:, :-1]


def _forget_rare_hyphenated(words: Strings, counts: np.ndarray) -> bool:
    """Zero their counts if they are many, and say whether they were. Most are passing phrases, like "dose-limited"."""
    hyphens = np.diff(offsets_of(words.blob == ord("-"))[words.offsets])
    rare = (hyphens > 0) & (counts[1] == 1)
    if np.count_nonzero(rare) <= MOST_RARE_HYPHENATED:
        return False
    counts[:, rare] = 0
    return True


def _forms_path(part_path: Path) -> Path:
    return part_path.with_suffix(".words.npy")


def _add_counts(counts: np.ndarray, columns: np.ndarray, runs: Runs, kept: np.ndarray) -> None:
    """Count a part's kept documents. `columns` has the column of `counts` for each of the part's own ids."""
    # Of the ids that share a column one stands for all, so that a document counts once.
    standing = np.empty(counts.shape[1], np.int32)
    standing[columns] = np.arange(len(columns))
    local = np.zeros((len(columns), 3), np.int32)
    _tally(runs, standing[columns], kept, local)
    for row in (0, 1):
        np.add.at(counts[row], columns, local[:, row].astype(np.int64))


def _automatic(counts: np.ndarray, steps: tuple[tuple[float, int], ...]) -> int:
    return next(minimum for size, minimum in steps if counts[0].sum() < size)


def _by_frequency(strings: Strings, counts: np.ndarray, minimum: int) -> np.ndarray:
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
def _tally(runs: Runs, standing: np.ndarray, kept: np.ndarray, counts: np.ndarray) -> None:
    """The columns of `counts` are occurrences, documents, and the last document seen."""
    for document in range(len(kept)):
        if kept[document]:
            for offsets, ids in runs:
                for at in range(offsets[document], offsets[document + 1]):
                    row = uint64(standing[uint64(ids[uint64(at)])])
                    counts[row, 0] += 1
                    counts[row, 1] += counts[row, 2] != document + 1
                    counts[row, 2] = document + 1
