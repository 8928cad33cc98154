import numpy as np
import pytest

from textent_dist.arrays.ragged import offsets_of
from textent_dist.corpus.block import Block, join_blocks, slice_block
from textent_dist.kernels.interface import KEY, TARGET, WORD_START
from textent_dist.training.examples import draw_examples
from textent_dist.training.recipe import ExamplesConfig
from textent_dist.training.terms import OPENING_WORDS, term_matrix

WORDS, CONTEXTS = 20, 5


def random_block(seed, documents=30):
    random = np.random.default_rng(seed)
    lengths, links, titles = random.choice([0, 1, 7, 8, 9, 100], documents), *random.integers(0, 4, (2, documents))
    positions = [np.sort(random.integers(0, length + 1, count)) for length, count in zip(lengths, links, strict=True)]
    fields = [
        *(np.arange(documents), offsets_of(lengths), random.integers(0, WORDS, lengths.sum())),
        *(offsets_of(links), *random.integers(-1, CONTEXTS, (2, links.sum())), np.concatenate(positions)),
        *(offsets_of(titles), random.integers(0, WORDS, titles.sum())),
    ]
    return Block(*(field.astype(np.int32) for field in fields))


def draw(block, key=1, **settings):
    return draw_examples(block, ExamplesConfig(**{"crop_words": 8, "min_crops": 3, "link_words": 0} | settings), key)[1]


@pytest.mark.parametrize("seed", range(10))
def test_a_crop_lies_in_its_document_and_has_exactly_the_links_within_it(seed):
    block = random_block(seed)
    examples, lengths = draw(block, seed), np.diff(block.word_offsets)
    assert np.bincount(examples[:, TARGET]).tolist() == [max(3, -(-length // 8)) for length in lengths]
    for page, key, start, end, first_link, last_link in examples:
        start, end = start - block.word_offsets[page], end - block.word_offsets[page]
        assert key >= 0 and start >= 0 and end <= lengths[page] and end - start == min(8, lengths[page])
        links = range(block.link_offsets[page], block.link_offsets[page + 1])
        limit = end + (end == lengths[page])
        assert [link for link in links if start <= block.link_positions[link] < limit] == [
            *range(first_link, last_link)
        ]


def test_epochs_differ_and_between_them_cover_every_word():
    block = random_block(0)
    epochs = [draw(block, key) for key in range(12)]
    assert len(np.unique([epoch[:, KEY] for epoch in epochs])) == 12 * len(epochs[0])
    covered = {word for epoch in epochs for _, _, start, end, _, _ in epoch for word in range(start, end)}
    assert covered == set(range(len(block.words)))


def test_a_document_gives_the_same_examples_in_any_window():
    def contents(block):
        rows = draw(block, link_words=6, opening_bias=1, words_per_crop=5)
        return {(*row[:2], *block.words[row[2] : row[3]], -9, *block.link_contexts[row[4] : row[5]]) for row in rows}

    block = random_block(1)
    assert contents(slice_block(block, 0, 11)) | contents(slice_block(block, 11, 30)) == contents(block)


def test_without_crops_a_document_is_one_example():
    block = random_block(2)
    words, links = block.word_offsets, block.link_offsets
    expected = np.stack([block.targets, words[:-1], words[1:], links[:-1], links[1:]], 1)
    assert np.array_equal(np.delete(draw(block, crop_words=0), KEY, 1), expected)


def test_the_words_around_a_link_are_an_example_of_its_target():
    block, expected = random_block(3), []
    for page in block.targets:
        start, end = block.word_offsets[page : page + 2]
        for link in range(block.link_offsets[page], block.link_offsets[page + 1]):
            at = start + block.link_positions[link]
            if block.link_targets[link] >= 0 and at < end:
                expected.append([block.link_targets[link], max(at - 3, start), min(at + 3, end), 0, 0])
    assert np.delete(draw(block, crop_words=0, link_words=6)[30:], KEY, 1).tolist() == expected


def test_crops_can_be_fewer_and_favour_the_opening():
    block = random_block(0)._replace(word_offsets=np.arange(31, dtype=np.int32) * 4000)
    for bias, share in [(0, 0.25), (1, 0.5)]:
        examples = draw(block, words_per_crop=40, opening_bias=bias)
        assert np.bincount(examples[:, TARGET]).tolist() == [100] * 30
        assert np.mean(examples[:, WORD_START] % 4000 < 1000) == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_a_title_is_read_as_the_beginning_of_its_document(seed):
    block = random_block(seed)
    pages = [slice_block(block, page, page + 1) for page in range(30)]
    joined = join_blocks(
        [
            page._replace(
                words=np.concatenate([page.title_words, page.words]),
                word_offsets=page.word_offsets + page.title_offsets,
                link_positions=page.link_positions + len(page.title_words),
            )
            for page in pages
        ]
    )
    tokens, examples = draw_examples(block, ExamplesConfig(crop_words=8, min_crops=3, link_words=6, titles=True), 1)
    assert np.array_equal(tokens.words, joined.words)
    assert np.array_equal(examples, draw(joined, link_words=6))


@pytest.mark.parametrize("variant", ["full", "word", "entity"])
@pytest.mark.parametrize(("opening", "title"), [(0, 0), (20, 40)])
def test_the_term_matrix_matches_plain_counting(variant, opening, title):
    block, weights = random_block(4), np.linspace(1, 3, WORDS + CONTEXTS, dtype=np.float32)
    counts = np.zeros((30, len(weights)))
    for page in range(30):
        one = slice_block(block, page, page + 1)
        words = [*enumerate(one.words), *((OPENING_WORDS, word) for word in one.title_words)]
        links = [
            (at, WORDS + entity)
            for at, entity in zip(one.link_positions, one.link_contexts, strict=True)
            if entity >= 0
        ]
        for at, term in {"full": words + links, "word": words, "entity": links}[variant]:
            counts[page, term] += 1 + opening * OPENING_WORDS / (at + OPENING_WORDS)
        if variant != "entity":
            np.add.at(counts[page], one.title_words, title)
    expected = np.sqrt(counts) * weights
    expected /= np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1e-9)
    matrix = term_matrix(block, WORDS, weights, variant, opening, title)
    assert matrix.nnz == np.count_nonzero(expected)
    np.testing.assert_allclose(matrix.toarray(), expected, rtol=1e-5)
