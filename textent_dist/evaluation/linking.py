"""Entity linking against gold links: disambiguation of the gold spans, candidate recall, and end to end."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textent_dist.corpus.document import Document, Link
from textent_dist.corpus.readers import ReadOptions, read_documents
from textent_dist.corpus.titles import title_with_id
from textent_dist.io.files import plain_suffix, read_rows
from textent_dist.linking import Linker
from textent_dist.linking.seen import SeenTexts, held_out_split
from textent_dist.linking.settings import MIN_RHO
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.settings import require

RECALL_AT = (1, 2, 5, 10)
THRESHOLDS = np.arange(0, 0.61, 0.025).round(3).tolist()
_RESAMPLES = 2000
_ALL_CANDIDATES = 1 << 20
_ZELDA_COLUMNS = ("text", "index", "wikipedia_titles")


class Mention(NamedTuple):
    """How a gold link fared when its span was given."""

    document: int
    known: bool
    senses: int
    rank: int
    """The gold entity's place among the candidates, from 1; 0 if it is not among them."""
    is_commonest: bool
    """The gold entity is the mention's most common sense, whatever its case."""
    is_commonest_as_written: bool


def read_gold(inputs: Sequence[str], options: ReadOptions, linker: Linker, split: str | None) -> Iterator[Document]:
    """The documents of a linked corpus or of ZELDA's JSON Lines. `split` keeps one half of the held-out articles."""
    holdout = linker.index.about["holdout"]
    require(split in (None, "dev", "test"), "--split", split, "dev or test")
    if split and not holdout:
        raise UserError(
            f"--split {split} needs a linker that held articles out; run `textent linker build --holdout 20`"
        )
    zelda = [name for name in inputs if _is_zelda(Path(name))]
    for name in zelda:
        yield from _read_zelda(Path(name))
    corpus = [name for name in inputs if name not in zelda]
    for document in read_documents(corpus, options) if corpus else ():
        in_split = split is None or split == held_out_split(document.title, holdout)
        if in_split and document.links and not document.disambiguation:
            yield document


def _is_zelda(path: Path) -> bool:
    if plain_suffix(path) not in (".jsonl", ".ndjson", ".json"):
        return False
    with closing(read_rows(path, [])) as rows:  # type: ignore[type-var]
        return any("wikipedia_titles" in row for _, row in islice(rows, 1))


def _read_zelda(path: Path) -> Iterator[Document]:
    for place, row in read_rows(path, _ZELDA_COLUMNS):
        text, spans, titles = (row[column] for column in _ZELDA_COLUMNS)
        try:
            # A span of WNED-wiki runs past its text.
            links = [Link(start, min(end, len(text)), title) for (start, end), title in zip(spans, titles, strict=True)]
            whole = all(type(a) is type(b) is int and a >= 0 and type(title) is str for a, b, title in links)
        except (TypeError, ValueError):
            whole = False
        if not whole or type(text) is not str or type(titles) is not list:
            raise UserError(f"{place}: index must list one [start, end] within text for each of wikipedia_titles")
        yield Document(str(row.get("id", "")), text, links)


def evaluate_linking(linker: Linker, documents: Iterable[Document]) -> dict[str, Any]:
    """Score the linker on the documents that neither it nor its model has read. The others are counted."""
    entities, seen = linker.index.entities, SeenTexts(linker.index, linker.model)

    @lru_cache(1 << 16)
    def number_of(name: str) -> int | None:
        number = entities.find(name)
        # A link to the year 1984 does not mean the page whose id is 1984.
        by_id = number is not None and entities.ids[number] == name != entities.titles[number]
        return None if by_id else number

    def title_of(name: str) -> str | None:
        number = number_of(name)
        return None if number is None else entities.titles[number]

    mentions: list[Mention] = []
    golds: dict[str, bool] = {}  # whether the linker knows each gold entity
    hits: list[float] = []
    false_alarms: list[float] = []
    count, left_out = 0, Counter(read_by_linker=0, read_by_model=0)
    for document in documents:
        linked = {number for link in document.links if (number := number_of(link.target)) is not None}
        if seen.by_linker(document, linked):
            left_out["read_by_linker"] += 1
            continue
        if seen.by_model(document):
            left_out["read_by_model"] += 1
            continue
        links = [link for link in document.links if link.start < link.end]
        titles = [title_of(link.target) for link in links]
        golds |= {title or link.target: title is not None for link, title in zip(links, titles, strict=True)}
        mentions += _disambiguate(linker, document.text, links, titles, count)
        subject = title_of(title_with_id(document.title, document.id)) or title_of(document.title)
        found, wrong = _annotate(linker, document.text, links, titles, subject)
        hits += found
        false_alarms += wrong
        count += 1
    if not mentions:
        raise UserError(_why_nothing_scored(linker, left_out))

    point_at = partial(_operating_point, np.array(hits), np.array(false_alarms), len(mentions))
    curve = [point_at(rho) for rho in THRESHOLDS]
    return {
        "documents": count,
        "left_out": dict(left_out),
        "gold_entities": len(golds),
        "known_entities": sum(golds.values()),
        **_disambiguation_scores(mentions, count),
        "end_to_end": point_at(MIN_RHO),
        "best": max(curve, key=lambda point: point["f1"]),
        "curve": curve,
    }


def _why_nothing_scored(linker: Linker, left_out: Counter[str]) -> str:
    if left_out["read_by_model"]:
        return (
            "the model was trained on every gold document that the linker did not read; "
            "train one without them, or leave out --model"
        )
    if left_out["read_by_linker"] and linker.index.text_digests is None:
        return (
            "the linker is from an earlier release, and by their titles and links seems to have read all gold "
            "documents; build it again, with `textent linker build --holdout 20` if they are its own corpus"
        )
    if left_out["read_by_linker"]:
        return (
            f"the linker was built from all {left_out['read_by_linker']:,} gold documents, so a score would mean "
            "nothing; give other documents, or hold some out with `textent linker build --holdout 20`"
        )
    return "the gold input holds no links; give a linked corpus, or check --split"


def describe(scores: dict[str, Any]) -> str:
    """The result of `evaluate_linking`, for a terminal."""

    def point(label: str, at: dict[str, float]) -> str:
        return f"{label:8}{at['min_rho']:7.3f}{at['precision']:11.1%}{at['recall']:8.1%}{at['f1']:8.1%}"

    ambiguous = scores["ambiguous"]
    recalls = ", ".join(f"@{k} {recall:.1%}" for k, recall in scores["recall_at"].items())
    reasons = {"read_by_linker": "the linker was built from", "read_by_model": "the model was trained on"}
    lines = [
        *(f"left out: {n:,} documents that {reasons[key]}" for key, n in scores["left_out"].items() if n),
        "{mentions:,} gold links in {documents:,} documents; the linker knows {known_entities:,} of their "
        "{gold_entities:,} entities ({known_mentions:,} links)".format(**scores),
        "disambiguation accuracy {accuracy:.1%}; {accuracy_reachable:.1%} of the {reachable_mentions:,} links whose "
        "entity is a candidate".format(**scores),
        f"candidate recall {recalls}",
        "{mentions:,} ambiguous mentions: accuracy {accuracy:.1%} (95%: {accuracy_interval[0]:.1%} to "
        "{accuracy_interval[1]:.1%}), most common sense {most_common_sense:.1%}, gain {gain:+.1%} "
        "({gain_interval[0]:+.1%} to {gain_interval[1]:+.1%})".format(**ambiguous),
        "\nend to end  rho  precision  recall      F1",
        *(point("", at) for at in scores["curve"][::2]),
        point("default", scores["end_to_end"]),
        point("best", scores["best"]),
    ]
    return "\n".join(lines)


def _disambiguate(linker: Linker, text: str, links: list[Link], titles: list[str | None], number: int) -> list[Mention]:
    """How each link of document `number` fares when its span is given. `titles` are the gold entities, if known."""
    mentions = []
    listed = linker.span_candidates(text, [link[:2] for link in links], _ALL_CANDIDATES)
    commonest = linker.commonest_senses([text[start:end] for start, end, _ in links])
    for gold, candidates, usual in zip(titles, listed, commonest, strict=True):
        ranked = [candidate.title for candidate in candidates]
        rank = ranked.index(gold) + 1 if gold in ranked else 0
        as_written = rank > 0 and max(candidates, key=lambda c: (c.prior, c.title == usual, c.title)).title == gold
        is_commonest = rank > 0 and usual == gold
        mentions.append(Mention(number, gold is not None, len(ranked), rank, is_commonest, as_written))
    return mentions


def _annotate(
    linker: Linker, text: str, links: list[Link], titles: list[str | None], subject: str | None
) -> tuple[list[float], list[float]]:
    """The rho of each gold link that was found (an overlapping span, the same entity), and of each false alarm.

    Editors link an entity once and never the page's own subject, so further mentions of those count neither way,
    and a wrong entity counts once.
    """
    spans: dict[str | None, list[int]] = {subject: []}
    for number, title in enumerate(titles):
        spans.setdefault(title, []).append(number)
    found: dict[int, float] = {}
    wrong: dict[str, float] = {}
    for annotation in sorted(linker.annotate(text, 0), key=lambda annotation: annotation.rho):
        if annotation.title not in spans:
            wrong[annotation.title] = annotation.rho
        for number in spans.get(annotation.title, ()):
            if links[number].start < annotation.end and annotation.start < links[number].end:
                found[number] = annotation.rho
    return list(found.values()), list(wrong.values())


def _operating_point(hits: np.ndarray, false_alarms: np.ndarray, gold: int, rho: float) -> dict[str, float]:
    right, wrong = int((hits >= rho).sum()), int((false_alarms >= rho).sum())
    precision, f1 = right / max(right + wrong, 1), 2 * right / (right + wrong + gold)
    return {"min_rho": rho, "precision": precision, "recall": right / gold, "f1": f1}


def _disambiguation_scores(mentions: list[Mention], documents: int) -> dict[str, Any]:
    document, known, senses, rank, commonest, as_written = np.array(mentions, np.int64).T
    reachable, right = rank > 0, rank == 1
    ambiguous = reachable & (senses > 1)

    def share(outcomes: np.ndarray, among: np.ndarray) -> float:
        return float(outcomes[among].sum() / max(among.sum(), 1))

    def interval(outcomes: np.ndarray) -> list[float]:
        """The 95% bootstrap interval. It resamples whole documents, since the mentions of one are not independent."""
        sums, sizes = (np.bincount(document, column * ambiguous, documents) for column in (outcomes, ambiguous))
        random = np.random.default_rng(0)
        draws = (random.integers(documents, size=documents) for _ in range(_RESAMPLES))
        return np.quantile([sums[draw].sum() / max(sizes[draw].sum(), 1) for draw in draws], [0.025, 0.975]).tolist()

    return {
        "mentions": len(mentions),
        "known_mentions": int(known.sum()),
        "reachable_mentions": int(reachable.sum()),
        "accuracy": float(right.mean()),
        "accuracy_reachable": share(right, reachable),
        "recall_at": {str(k): float((reachable & (rank <= k)).mean()) for k in RECALL_AT},
        "ambiguous": {
            "mentions": int(ambiguous.sum()),
            "accuracy": share(right, ambiguous),
            "accuracy_interval": interval(right),
            "most_common_sense": share(commonest, ambiguous),
            "most_common_as_written": share(as_written, ambiguous),
            "gain": share(right - commonest, ambiguous),
            "gain_interval": interval(right - commonest),
        },
    }
