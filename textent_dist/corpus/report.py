"""The account of a preparation: what was kept, what each filter removed, and what became of each missing page."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from textent_dist.corpus.census import Census
from textent_dist.corpus.numbering import Numbering
from textent_dist.corpus.shards import LEFT_OUT, PROBLEMS, BlockEntry
from textent_dist.corpus.tokenized import zstd

_SHOWN_PROBLEMS = 3


def write_report(folder: Path, census: Census, kept: np.ndarray, min_inlinks: int) -> dict[str, Any]:
    """Name every page that is missing or has a problem, and return the counts."""
    left_out: Counter[str] = Counter()
    problems: Counter[bool] = Counter()
    examples: dict[bool, list[str]] = {True: [], False: []}
    with zstd.open(folder / LEFT_OUT, "wb", level=1) as missing, (folder / PROBLEMS).open("wb") as troubled:
        missing.write(b"")  # with no write at all, Zstandard leaves an empty file, which is no valid stream
        for title, place, reason, problem in _notes(census, kept, min_inlinks):
            if reason:
                left_out[reason.partition(" (")[0]] += 1
                missing.write(orjson.dumps({"title": title, "reason": reason}) + b"\n")
            if problem:
                problems[bool(reason)] += 1
                entry = {"title": title, "place": place, "problem": problem, "kept": not reason}
                troubled.write(orjson.dumps(entry) + b"\n")
                if problems[bool(reason)] <= _SHOWN_PROBLEMS:
                    examples[bool(reason)].append(f"{place}: {title}: {problem}")
    shown = (examples[True] + examples[False])[:_SHOWN_PROBLEMS]
    return {"left_out": dict(left_out), "problems": problems.total(), "first_problems": shown}


def _notes(census: Census, kept: np.ndarray, min_inlinks: int) -> Iterator[tuple[str, ...]]:
    for digest, _, _ in census.digests():
        yield from zip(*[iter(digest.notes)] * 4, strict=True)
    for title, place, old_title in census.renamed:
        yield title, place, "", f"another page has the title {old_title}"
    dropped = np.flatnonzero(~kept)
    details = (
        census.disambiguation[dropped].tolist(),
        (census.inlinks[dropped] if min_inlinks else dropped * 0).tolist(),
    )
    for title, ambiguous, inlinks in zip(census.names.take(census.titles[dropped]), *details, strict=True):
        few = f"fewer in-links than corpus.min_inlinks = {min_inlinks} (it has {inlinks})"
        yield title, "", "a disambiguation page" if ambiguous else few, ""
    for title in census.names.take(census.aliases[census.entity_of[census.aliases[:, 0]] < 0, 0]):
        yield title, "", "a redirect that leads into a loop", ""
    is_dropped = census.numbering(census.titles[dropped]) >= 0
    targets = census.numbering(census.titles) >= 0
    ends = census.entity_of[census.aliases[:, 0]]
    stranded = (ends >= 0) & (is_dropped[ends] | ~targets[ends])
    sources, ends = census.aliases[stranded, 0], ends[stranded]
    for title, end in zip(census.names.take(sources), census.names.take(ends), strict=True):
        yield title, "", f"another name for a page that is missing ({end})", ""


def count_kept(numbering: Numbering, blocks: list[BlockEntry]) -> dict[str, Any]:
    config, vocabulary = numbering.config, numbering.vocabulary
    read, kept, redirects = np.zeros(4, np.int64), np.zeros(6, np.int64), 0
    for digest, articles, _ in numbering.census.digests():
        lengths = digest.lengths[numbering.kept[articles]]
        cut = np.minimum(lengths[:, 1::2], [config.max_words, config.max_entities])
        read, kept = read + digest.lengths.sum(0), kept + np.column_stack([lengths, cut]).sum(0)
        redirects += int(digest.redirects[0])

    def account(steps: list[Any], cut: str, rare: str) -> dict[str, Any]:
        reasons = ("in pages left out", "after the introduction", cut, rare)
        removed = dict(zip(reasons, (-np.diff(steps)).tolist(), strict=True))
        return {"read": int(steps[0]), "kept": int(steps[-1]), "removed": removed}

    return {
        "documents": {"read": len(numbering.kept), "kept": len(vocabulary.targets), "redirects": redirects},
        "words": account(
            [read[0], kept[0], kept[1], kept[4], sum(block.words for block in blocks)],
            f"beyond corpus.max_words = {config.max_words}",
            f"rarer than corpus.min_word_count = {numbering.min_word_count}",
        ),
        "links": account(
            [read[2], kept[2], kept[3], kept[5], sum(block.links for block in blocks)],
            f"beyond corpus.max_entities = {config.max_entities}",
            f"rarer than corpus.min_entity_count = {numbering.min_entity_count}",
        ),
        "distinct_words": {"read": int(numbering.distinct_words), "kept": len(vocabulary.words)},
        "contextual_entities": {"read": int(numbering.distinct_entities), "kept": len(vocabulary.contexts)},
    }


def summary_lines(summary: dict[str, Any], location: str) -> list[str]:
    def line(name: str, counts: dict[str, Any], note: str = "") -> Iterator[str]:
        yield f"{name.replace('_', ' ')}: kept {counts['kept']:,} of {counts['read']:,}{note}"
        yield from (f"  {count:>11,} {reason}" for reason, count in counts.get("removed", {}).items() if count)

    documents = summary["documents"]
    lines = list(line("documents", documents, f", with {documents['redirects']:,} redirects"))
    lines += [f"  {count:>11,} left out: {reason}" for reason, count in summary["left_out"].items()]
    names = ("words", "links", "distinct_words", "contextual_entities")
    lines += chain.from_iterable(line(name, summary[name]) for name in names)
    if summary.get("queries"):
        lines.append(f"held out: {summary['queries']:,} passages, as retrieval queries")
    if summary["problems"]:
        lines.append(f"pages with problems: {summary['problems']:,}, all named in {location}/{PROBLEMS}")
        lines += [f"  {problem}" for problem in summary["first_problems"]]
    return lines
