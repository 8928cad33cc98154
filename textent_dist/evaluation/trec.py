"""Rankings and judgements in TREC's formats, which trec_eval and ir_measures read."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import IO
from urllib.parse import quote

import numpy as np

from textent_dist.corpus.entities import Entities
from textent_dist.evaluation.retrieval import Grades, top_pages

DEPTH = 1000
SUFFIXES = (".run", ".qrels")
_ESCAPED = re.compile(r"[\s%\x00]")


@dataclass(frozen=True)
class TrecFiles:
    run: IO[str]
    """Gets `QUERY Q0 PAGE RANK SCORE textent` for each retrieved page."""
    qrels: IO[str]
    """Gets `QUERY 0 PAGE GRADE` for each judgement."""

    def add(self, query: str, scores: np.ndarray, grades: Grades, page_id: Callable[[int], str]) -> None:
        query = trec_id(query)
        self.qrels.writelines(f"{query} 0 {page_id(row)} {grade}\n" for row, grade in grades.items())
        rows, top = top_pages(scores, grades, DEPTH)
        ranked = enumerate(zip(rows.tolist(), _strictly_falling(top).tolist(), strict=True), 1)
        self.run.writelines(f"{query} Q0 {page_id(row)} {rank} {score:.9g} textent\n" for rank, (row, score) in ranked)


def trec_id(name: str) -> str:
    """White space separates a line's fields, so it is escaped as in a URL."""
    return _ESCAPED.sub(lambda match: quote(match[0]), name)


def page_namer(pages: Entities, missing: Mapping[int, str], by_id: bool) -> Callable[[int], str]:
    """Names a row by its page's title, or with `by_id` by its id. `missing` names the negative rows."""

    @cache
    def page_id(row: int) -> str:
        if row < 0:
            return trec_id(missing[row])
        names = pages.ids if by_id and pages.ids[row] else pages.titles
        is_first = names.find(names[row]) == row
        return trec_id(names[row]) + ("" if is_first else f"%%{row}")

    return page_id


def _strictly_falling(scores: np.ndarray) -> np.ndarray:
    """trec_eval ignores the ranks and breaks ties by name, so lower each tied score by a step that float32 can hold."""
    step = 2 * float(np.spacing(np.abs(scores).max(initial=1)))
    offsets = step * np.arange(len(scores))
    return np.minimum.accumulate(scores + offsets) - offsets
