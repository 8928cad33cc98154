"""BoE (Jin et al. 2016): skip-gram with one target vector for each word in each class, and shared context vectors.

A text takes the class whose target vectors best fit the contexts of its words.
"""

import numba
import numpy as np

from textent_dist.arrays.ragged import owners

DIM, WINDOW, NEGATIVES, EPOCHS, RATE, SUBSAMPLE = 100, 5, 5, 5, 0.1, 1e-3
# The fit of a word to a class in which training never saw it. Fits are log-odds against the negatives.
UNSEEN_FIT = -3.0

Texts = tuple[np.ndarray, np.ndarray]
"""Offsets and word ids."""


def class_scores(train: Texts, labels: np.ndarray, test: Texts, words: int, seed: int) -> np.ndarray:
    """[test texts, classes]"""
    (offsets, ids), classes, random = train, labels.max() + 1, np.random.default_rng(seed)
    senses, sense_ids, counts = np.unique(
        ids.astype(np.int64) * classes + labels[owners(offsets)], return_inverse=True, return_counts=True
    )
    contexts = random.uniform(-0.5 / DIM, 0.5 / DIM, (words, DIM)).astype(np.float32)
    targets = np.zeros((len(senses), DIM), np.float32)
    noise = np.repeat(np.arange(len(senses), dtype=np.int32), np.rint(4 * counts**0.75).astype(int))
    kept_share = np.sqrt(SUBSAMPLE * len(ids) / np.bincount(ids)[ids])
    for epoch in range(EPOCHS):
        text_order = random.permutation(len(labels))[owners(offsets)]
        kept = np.flatnonzero(random.random(len(ids)) < kept_share)
        kept = kept[np.argsort(text_order[kept], kind="stable")]
        drawn = noise[random.integers(len(noise), size=(len(kept), 1 + NEGATIVES), dtype=np.int32)]
        drawn[:, 0] = sense_ids[kept]
        rates = RATE * (1 - np.linspace(epoch, epoch + 1, len(kept), dtype=np.float32) / EPOCHS)
        reaches = random.integers(1, WINDOW + 1, len(kept))
        _train(contexts, targets, ids[kept], text_order[kept], drawn, reaches, rates)
    first_sense = np.searchsorted(senses, np.arange(words + 1) * classes)
    scores = np.zeros((len(test[0]) - 1, classes), np.float32)
    _score(contexts, targets, senses % classes, first_sense, *test, scores)
    return scores


@numba.njit(cache=True, fastmath=True)
def _train(
    contexts: np.ndarray,
    targets: np.ndarray,
    ids: np.ndarray,
    texts: np.ndarray,
    drawn: np.ndarray,
    reaches: np.ndarray,
    rates: np.ndarray,
) -> None:
    """`drawn[i]` is position i's own target, and then the negatives that its window shares."""
    change = np.empty(DIM, np.float32)
    for i in range(len(ids)):
        for j in range(max(i - reaches[i], 0), min(i + reaches[i] + 1, len(ids))):
            if j == i or texts[j] != texts[i]:
                continue
            context = contexts[ids[j]]
            change[:] = 0
            for k in range(drawn.shape[1]):
                target, score = targets[drawn[i, k]], np.float32(0)
                for column in range(len(target)):
                    score += target[column] * context[column]
                step = rates[i] * (np.float32(k == 0) - np.float32(1) / (np.float32(1) + np.exp(-score)))
                for column in range(len(target)):
                    change[column] += step * target[column]
                    target[column] += step * context[column]
            for column in range(len(context)):
                context[column] += change[column]


@numba.njit(cache=True, fastmath=True)
def _score(
    contexts: np.ndarray,
    targets: np.ndarray,
    sense_classes: np.ndarray,
    first_sense: np.ndarray,
    offsets: np.ndarray,
    ids: np.ndarray,
    scores: np.ndarray,
) -> None:
    around = np.empty(DIM, np.float32)
    for text in range(len(scores)):
        for i in range(offsets[text], offsets[text + 1]):
            start, end = max(i - WINDOW, offsets[text]), min(i + WINDOW + 1, offsets[text + 1])
            around[:] = 0
            for j in range(start, end):
                if j != i:
                    for column in range(DIM):
                        around[column] += contexts[ids[j], column]
            for sense in range(first_sense[ids[i]], first_sense[ids[i] + 1]):
                fit = np.float32(0)
                for column in range(DIM):
                    fit += targets[sense, column] * around[column]
                scores[text, sense_classes[sense]] += fit / max(end - start - 1, 1) - UNSEEN_FIT
