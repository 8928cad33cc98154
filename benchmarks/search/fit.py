"""Choose the ranking's one set of weights, on the dev queries of all corpora.

    python -m benchmarks.search.fit --data ../shared/data --models DIR

Each query's candidates get their signals once. A coordinate search over round weights then raises the mean nDCG@10,
with every corpus counting the same. It also prints what each signal adds, and each corpus's score with weights that
were fitted without it.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.search.corpora import Corpus, open_corpus, parser
from textent_dist import TextEnt
from textent_dist.evaluation.queries import Queries
from textent_dist.search import ranking
from textent_dist.search.postings import FIELDS
from textent_dist.search.query import parse_query
from textent_dist.search.ranking import Weights

STEPS = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.25, 1.5, 2, 2.5, 3)
UNTUNED = Weights(1, *[0.3] * (len(Weights._fields) - 1))
"""Where a fit without one corpus starts, since the shipped weights have seen it."""
WIDTH = 130
LEAST_GAIN = 0.02
DISCOUNTS = 1 / np.log2(np.arange(2, 12))


class Cached(NamedTuple):
    """One set of queries. Candidates are padded to `WIDTH`."""

    signals: np.ndarray
    """[weights, queries, WIDTH]"""
    named: np.ndarray
    """[queries, WIDTH]"""
    relevant: np.ndarray
    """[queries, WIDTH]"""
    ideal: np.ndarray
    """[queries]"""

    def ndcg(self, weights: Weights) -> float:
        factors, fields = np.array(weights, np.float32), len(FIELDS)
        text = np.tensordot(factors[:fields], self.signals[:fields], 1)
        scores = text / np.maximum(text.max(1, keepdims=True), 1e-9)
        scores += np.tensordot(factors[fields:], self.signals[fields:], 1) + 100 * self.named
        queries, places = np.nonzero(self.relevant)
        own = scores[queries, places, None]
        earlier = np.arange(WIDTH) < places[:, None]
        ranks = np.where(earlier, scores[queries] >= own, scores[queries] > own).sum(1)
        gains = np.append(DISCOUNTS, 0)[np.minimum(ranks, len(DISCOUNTS))]
        return float(100 * (gains / self.ideal[queries]).sum() / len(self.ideal))


def cache_signals(model: TextEnt, queries: Queries) -> Cached:
    index, rows_by_name, count = model.text_index, queries.rows_in(model.vocabulary.target_entities), len(queries.texts)
    signals, shape = np.zeros((len(Weights._fields), count, WIDTH), np.float32), (count, WIDTH)
    cached = Cached(signals, np.zeros(shape, bool), np.zeros(shape, bool), np.ones(count))
    for number, (text, judged) in enumerate(zip(queries.texts, queries.judgements, strict=True)):
        cached.ideal[number] = DISCOUNTS[: len(judged)].sum()
        query, vector = parse_query(index, text), model.encode(text)
        scores, total = ranking.first_scores(index, query, None, Weights())
        if not total:
            continue
        best = ranking.best_rows(scores, min(total, ranking.CANDIDATES))
        rows, further = ranking.candidate_signals(index, query, vector, model.entity_vectors, best, scores)
        by_field = [ranking.text_scores(index, query, only)[rows] for only in np.eye(len(FIELDS))]
        rows = rows[:WIDTH]
        signals[:, number, : len(rows)] = [signal[:WIDTH] for signal in (*by_field, index.popularity[rows], *further)]
        cached.named[number, : len(rows)] = np.isin(
            rows, [hit.row for hit in model.search_many([text])[0] if hit.named]
        )
        cached.relevant[number, : len(rows)] = np.isin(rows, [rows_by_name[name] for name in judged])
    return cached


def cache_corpus(corpus: Corpus) -> list[Cached]:
    return [cache_signals(corpus.model, queries) for queries in corpus.queries.values()]


def scores_of(corpora: dict[str, list[Cached]], weights: Weights) -> np.ndarray:
    return np.array([np.mean([cached.ndcg(weights) for cached in sets]) for sets in corpora.values()])


def fit(corpora: dict[str, list[Cached]], weights: Weights) -> Weights:
    best, improved = scores_of(corpora, weights).mean(), True
    while improved:
        improved = False
        for name in Weights._fields[1:]:
            step = int(np.searchsorted(STEPS, getattr(weights, name)))
            for value in STEPS[max(step - 2, 0) : step + 3]:
                if (score := scores_of(corpora, trial := weights._replace(**{name: value})).mean()) > best + LEAST_GAIN:
                    best, weights, improved = score, trial, True
    return weights


def print_row(label: str, scores: np.ndarray) -> None:
    print(f"{label:22}", *(f"{score:8.1f}" for score in scores), f"{scores.mean():8.2f}", flush=True)


def main() -> None:
    options = parser(__doc__).parse_args()
    corpora: dict[str, list[Cached]] = {}
    for name in options.corpora:  # XQuAD's languages are one corpus
        group = "xquad" if name.startswith("xquad") else name
        corpora.setdefault(group, []).extend(cache_corpus(open_corpus(name, "dev", options)))
    print(" " * 22, *(f"{name:>8.8}" for name in (*corpora, "mean")))
    print_row("the shipped weights", scores_of(corpora, Weights()))
    for name in Weights._fields[1:]:
        print_row(f"  without {name}", scores_of(corpora, Weights(**{name: 0})))
    fitted = fit(corpora, Weights())
    print_row("fitted", scores_of(corpora, fitted))
    held_out = []
    for name, sets in corpora.items() if len(corpora) > 1 else ():
        others = {other: corpora[other] for other in corpora if other != name}
        held_out += [*scores_of({name: sets}, fit(others, UNTUNED))]
    if held_out:
        print_row("fitted on the others", np.array(held_out))
    print(fitted)


if __name__ == "__main__":
    main()
