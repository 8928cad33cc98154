"""A look inside a prepared data set."""

from difflib import get_close_matches
from typing import Any

import numpy as np

from textent_dist.corpus.block import slice_block
from textent_dist.corpus.report import summary_lines
from textent_dist.corpus.shards import LEFT_OUT, Dataset
from textent_dist.corpus.titles import normalise_title
from textent_dist.io.files import read_rows

_BINS = 24
_BAR = 40
_SHOWN = 120


def inspect_dataset(data: Dataset, title: str | None = None) -> dict[str, Any]:
    if title is None:
        return {"summary": data.summary, "histograms": histograms(data), "document": as_seen(data, data.documents // 2)}
    target = data.vocabulary.find_target(title)
    return {"missing": why_missing(data, title)} if target is None else {"document": as_seen(data, target)}


def inspection_lines(findings: dict[str, Any], location: str) -> list[str]:
    if "missing" in findings:
        return [findings["missing"]]
    lines = summary_lines(findings["summary"], location) if findings.get("summary") else []
    for name, bins in findings.get("histograms", {}).items():
        lines += ["", f"documents by their number of {name}:", *histogram_lines(bins)]
    document = findings["document"]
    lines += [""] * bool(lines) + [f"{document['title']}, as the model sees it:"]
    lines += [f"  {key}: {document[key]}" for key in ("id", "url") if document[key]]
    for key, separator in (("aliases", "; "), ("words", " "), ("entities", "; ")):
        if values := document[key]:
            lines.append(
                f"  {key} ({len(values):,}): {separator.join(values[:_SHOWN])}{' ...' * (len(values) > _SHOWN)}"
            )
    return lines


def histograms(data: Dataset) -> dict[str, dict[str, int]]:
    """Documents by their number of words and of links, in bins that double."""
    counts = np.zeros((2, _BINS), np.int64)
    for block in map(data.read_block, range(len(data.blocks))):
        for row, offsets in zip(counts, (block.word_offsets, block.link_offsets), strict=True):
            row += np.bincount(np.minimum(np.frexp(np.diff(offsets))[1], _BINS - 1), minlength=_BINS)
    labels = ["0", "1", *(f"{1 << bit}-{(2 << bit) - 1}" for bit in range(1, _BINS - 1))]
    return {
        name: {labels[n]: int(row[n]) for n in range(row.nonzero()[0][0], row.nonzero()[0][-1] + 1)}
        for name, row in zip(("words", "links"), counts, strict=True)
    }


def histogram_lines(bins: dict[str, int]) -> list[str]:
    most = max(bins.values())
    return [f"  {label:>11} {count:>11,} {'#' * -(-_BAR * count // most)}".rstrip() for label, count in bins.items()]


def as_seen(data: Dataset, target: int) -> dict[str, Any]:
    """A document as the model gets it. Targets are numbered in the order of the documents."""
    ends = np.cumsum([block.documents for block in data.blocks])
    number = int(np.searchsorted(ends, target, "right"))
    row = target - int(ends[number]) + data.blocks[number].documents
    document, vocabulary = slice_block(data.read_block(number), row, row + 1), data.vocabulary
    return vocabulary.entity(int(document.targets[0]))._asdict() | {
        "words": list(vocabulary.words.take(document.words)),
        "entities": list(vocabulary.contexts.take(document.link_contexts[document.link_contexts >= 0])),
    }


def why_missing(data: Dataset, title: str) -> str:
    vocabulary = data.vocabulary
    case_sensitive = bool(vocabulary.target_entities.case_sensitive[0])
    key = normalise_title(title, case_sensitive)
    rows = read_rows(data.file(LEFT_OUT), ["title"], format="jsonl") if data.summary.get("left_out") else ()
    for _, row in rows:
        if normalise_title(row["title"], case_sensitive) == key:
            return f"{row['title']} was left out: {row['reason']}"
    if (context := vocabulary.find_context(title)) is not None:
        links = vocabulary.context_counts[context]
        return (
            f"{vocabulary.contexts[context]} has no page in the corpus; its {links:,} links make it a contextual entity"
        )
    alike = (known for known in vocabulary.targets if known[:1].lower() == key[:1].lower())
    near = get_close_matches(key, alike, n=3)
    return f"{title} is in no input as a title, redirect, alias, id or URL" + (
        f"; near: {', '.join(near)}" * bool(near)
    )
