"""The account of a preparation: what was kept, what each filter removed, and what became of each missing page."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from textent_dist.corpus.census import Census
from textent_dist.corpus.numbering import Numbering
from textent_dist.corpus.shards import LEFT_OUT, PROBLEMS, BlockEntry
from textent_dist.corpus.tokenized import zstd

_SHOWN_PROBLEMS = 3


class Note(NamedTuple):
    """What became of a page. Any field but the title may be empty."""

    title: str
    place: str
    reason: str
    """Why it was left out. What follows in brackets is no part of the count's label."""
    problem: str


def write_report(folder: Path, census: Census, kept: np.ndarray, min_inlinks: int) -> dict[str, Any]:
    """Name every page that is missing or has a problem, and return the counts."""
    left_out: Counter[str] = Counter()
    problems: Counter[bool] = Counter()  # by whether the page was left out, as are the examples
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


def reader_notes(census: Census) -> Iterator[Note]:
    """Of the pages that a reader left out, or had a problem with."""
    for part, _, _ in census.parts():
        fields = iter(part.notes)  # four for each page
        yield from map(Note, fields, fields, fields, fields)


def _notes(census: Census, kept: np.ndarray, min_inlinks: int) -> Iterator[Note]:
    yield from reader_notes(census)
    for title, place, old_title in census.renamed:
        yield Note(title, place, "", f"another page has the title {old_title}")
    dropped = np.flatnonzero(~kept)
    for title, article in zip(census.names.take(census.titles[dropped]), dropped.tolist(), strict=True):
        if census.disambiguation[article]:
            reason = "a disambiguation page"
        else:
            reason = f"fewer in-links than corpus.min_inlinks = {min_inlinks} (it has {census.inlinks[article]})"
        yield Note(title, "", reason, "")
    yield from _redirect_notes(census, dropped)


def _redirect_notes(census: Census, dropped: np.ndarray) -> Iterator[Note]:
    """Of the redirects that lead to no kept page. All arrays hold numbers of names, or are indexed by them."""
    redirects = census.aliases[:, 0]
    ends = census.entity_of[redirects]
    for title in census.names.take(redirects[ends < 0]):
        yield Note(title, "", "a redirect that leads into a loop", "")
    is_dropped = census.numbering(census.titles[dropped]) >= 0
    has_page = census.numbering(census.titles) >= 0
    stranded = (ends >= 0) & (is_dropped[ends] | ~has_page[ends])
    for title, end in zip(census.names.take(redirects[stranded]), census.names.take(ends[stranded]), strict=True):
        yield Note(title, "", f"another name for a page that is missing ({end})", "")


def count_kept(numbering: Numbering, blocks: list[BlockEntry]) -> dict[str, Any]:
    """How many pages, words and links were read, and how many each step removed."""
    config, vocabulary = numbering.config, numbering.vocabulary
    # [2, 4]: for words and for links, the number read, in kept pages, in their introductions, and within the limit.
    totals, redirects = np.zeros((2, 4), np.int64), 0
    for part, articles, _ in numbering.census.parts():
        kept = part.lengths[numbering.kept[articles]]
        whole, introduction = kept[:, 0::2], kept[:, 1::2]  # each [articles, 2]
        truncated = np.minimum(introduction, [config.page_words, config.page_entities])
        steps = part.lengths[:, 0::2], whole, introduction, truncated
        totals += np.column_stack([lengths.sum(0) for lengths in steps])
        redirects += int(part.redirects[0])

    def account(steps: list[Any], cut: str, rare: str) -> dict[str, Any]:
        reasons = ("in pages left out", "after the introduction", cut, rare)
        removed = dict(zip(reasons, (-np.diff(steps)).tolist(), strict=True))
        return {"read": int(steps[0]), "kept": int(steps[-1]), "removed": removed}

    hyphenated = ", or hyphenated and in one page alone" * numbering.drops_hyphenated
    return {
        "documents": {"read": len(numbering.kept), "kept": len(vocabulary.targets), "redirects": redirects},
        "words": account(
            [*totals[0], sum(block.words for block in blocks)],
            f"beyond corpus.max_words = {config.max_words}",
            f"rarer than corpus.min_word_count = {numbering.min_word_count}" + hyphenated,
        ),
        "links": account(
            [*totals[1], sum(block.links for block in blocks)],
            f"beyond corpus.max_entities = {config.max_entities}",
            f"rarer than corpus.min_entity_count = {numbering.min_entity_count}",
        ),
        "language": vocabulary.tokenizer.language if vocabulary.tokenizer.flexible else None,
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
    if summary.get("language"):
        lines.append(f"words are stemmed as corpus.language = {summary['language']}")
    if summary.get("queries"):
        lines.append(f"held out: {summary['queries']:,} passages, as retrieval queries")
    if summary["problems"]:
        lines.append(f"pages with problems: {summary['problems']:,}, all named in {location}/{PROBLEMS}")
        lines += [f"  {problem}" for problem in summary["first_problems"]]
    return lines
