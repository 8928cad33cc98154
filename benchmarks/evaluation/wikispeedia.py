"""Wikispeedia cut where its retrieval queries begin, so that no stage of training sees them."""

import json
import lzma
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

# The data set defines its cut by these tokens, whatever tokenizer a model uses.
WORD = re.compile(r"\w+")
WHOLE_WORDS, SHORT_WORDS = 2000, 60


def cut_documents(folder: Path, setting: str) -> Iterator[dict]:
    """Articles cut after word 2,000 (`whole`), after the introduction (`lead`) or after the introduction's word 60
    (`short`), without their categories."""
    with lzma.open(folder / "docs.jsonl.xz", "rt", encoding="utf-8") as lines:
        for line in lines:
            article = json.loads(line)
            text = article["text"] if setting == "whole" else article["text"][: article["lead_end"]]
            end = (
                len(text)
                if setting == "lead"
                else end_of_word(text, WHOLE_WORDS if setting == "whole" else SHORT_WORDS)
            )
            yield {
                "title": article["title"],
                "text": article["text"][:end],
                "lead_end": min(article["lead_end"], end),
                "links": [link for link in article["links"] if link["end"] <= end],
            }


def end_of_word(text: str, number: int) -> int:
    last = next(islice(WORD.finditer(text), number - 1, None), None)
    return last.end() if last else len(text)


def write_corpus(folder: Path, setting: str, out: Path) -> None:
    with out.open("w", encoding="utf-8") as lines:
        lines.writelines(json.dumps(document) + "\n" for document in cut_documents(folder, setting))
