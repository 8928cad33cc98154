"""Queries with their relevant pages: from a table, a BEIR folder, or the passages that a data set holds out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from textent_dist.corpus.entities import Entities
from textent_dist.corpus.shards import Dataset, is_dataset
from textent_dist.evaluation.task_files import cell_text, has_headings, titled_rows
from textent_dist.io.files import COMPRESSED, read_rows
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

_QRELS_COLUMNS = ("query-id", "corpus-id", "score")
_GRADE = re.compile(r"(-?[0-9]{1,6})(?:\.0*)?")


@dataclass(frozen=True)
class Queries:
    ids: Sequence[str]
    texts: Sequence[str]
    judgements: Sequence[dict[str, int]]
    """For each query, the grades of its judged pages by name. Above 0 is relevant."""
    by_id: bool = False
    """Whether those names are the pages' ids, and not their titles."""
    held_out: bool = False
    """Whether the texts were cut from the pages, so that only a model trained without them can be scored."""

    def rows_in(self, pages: Entities) -> dict[str, int]:
        """The row of each judged name. Each one that `pages` lacks gets a negative number of its own."""
        rows: dict[str, int] = {}
        for name in dict.fromkeys(name for judged in self.judgements for name in judged):
            row = _find_by_id(pages, name) if self.by_id else pages.find(name)
            rows[name] = -1 - len(rows) if row is None else row
        return rows

    def own_row(self, id: str, pages: Entities) -> int | None:
        """The page that has a query's id. BEIR does not rank it, since in ArguAna and Quora it is the query itself."""
        return _find_by_id(pages, id) if self.by_id else None


def _find_by_id(pages: Entities, id: str) -> int | None:
    if (row := pages.ids.find(id)) >= 0:
        return row
    # Pages without ids may have them as titles. A title that only looks like another page's id is no match.
    found = pages.find(id)
    return None if found is None or pages.ids[found] else found


def read_judged_queries(path: Path, split: str | None = None) -> Queries:
    """`split` chooses the judgements of a BEIR folder, `test` by default."""
    if path.is_dir() and not is_dataset(path):
        return _read_beir(path, split or "test")
    if split:
        raise UserError(f"{path} is no BEIR folder, so it has no split {split!r}; name no split")
    if is_dataset(path):
        pairs = read_queries(path)
        texts, judgements = [text for _, text in pairs], [{title: 1} for title, _ in pairs]
        return Queries(_numbered(texts), texts, judgements, held_out=True)
    by_text: dict[str, dict[str, int]] = {}
    for title, text in read_queries(path):
        by_text.setdefault(text.strip(), {})[title] = 1
    return Queries(_numbered(list(by_text)), list(by_text), list(by_text.values()))


def baseline_corpus(queries: Path, given: Sequence[str]) -> list[str]:
    """The files that a baseline is built from, for these queries."""
    if is_dataset(queries):
        # The corpus that the data set came from holds the passages themselves.
        if given:
            log.info("Baselines read the pages of %s, which lack the held-out passages, and not the corpus", queries)
        return [str(file) for file in Dataset(queries).source_files()]
    own = _file_in(queries, "corpus.jsonl")
    return list(given) or ([str(own)] if own else [])


def read_queries(path: Path) -> list[tuple[str, str]]:
    """(title of a relevant page, query), from `title<TAB>query` or from a prepared data set's held-out passages."""
    if is_dataset(path):
        data = Dataset(path)
        if not (held_out := data.queries()):
            raise UserError(f"{path} holds no passages out; prepare it with --set corpus.holdout=N, and train on that")
        return [(data.vocabulary.targets[target], text) for target, text in held_out]
    column = "query" if has_headings(path, "title", "query") and not has_headings(path, "title", "text") else "text"
    queries = [(title, _query_text(text, place)) for place, title, text in titled_rows(path, "title", column)]
    if not queries:
        raise UserError(f"{path} holds no queries; write a title, a tab and a query on each line")
    return queries


def _query_text(value: object, place: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UserError(f"{place}: the text is {value!r:.40}; give a query, or remove the row")
    return value


def _numbered(texts: Sequence[str]) -> list[str]:
    return [f"q{number}" for number in range(1, len(texts) + 1)]


def _file_in(folder: Path, name: str) -> Path | None:
    return next(filter(Path.is_file, (folder / f"{name}{suffix}" for suffix in ("", *COMPRESSED))), None)


def _read_beir(folder: Path, split: str) -> Queries:
    queries_file, qrels_file = _file_in(folder, "queries.jsonl"), _file_in(folder / "qrels", f"{split}.tsv")
    if not queries_file:
        raise UserError(f"{folder} has no queries.jsonl; name a BEIR folder, a prepared data set or a file of queries")
    if not qrels_file:
        others = ", ".join(sorted(file.name.partition(".")[0] for file in folder.glob("qrels/*.tsv*")))
        remedy = f"choose the split {others}" if others else "add the judgements there"
        raise UserError(f"{folder} has no qrels/{split}.tsv; {remedy}")
    judgements = _read_qrels(qrels_file)
    texts: dict[str, str] = {}
    unjudged = 0
    for place, row in read_rows(queries_file, ["_id", "text"]):
        id = cell_text(row["_id"])
        if id not in judgements:
            unjudged += 1
        elif texts.setdefault(id, _query_text(row["text"], place)) != row["text"]:
            raise UserError(f"{place}: an earlier query has the id {id!r} too; give each its own")
    if missing := [id for id in judgements if id not in texts]:
        raise UserError(
            f"{qrels_file} judges {len(missing):,} queries that {queries_file} lacks, such as {missing[0]!r:.60}; "
            "check that both are whole"
        )
    if unjudged:
        log.info(f"{unjudged:,} queries of {queries_file} are not judged in the split {split}, and are not scored")
    return Queries(list(texts), list(texts.values()), [judgements[id] for id in texts], by_id=True)


def _read_qrels(path: Path) -> dict[str, dict[str, int]]:
    """Grades by query id and page id."""
    judgements: dict[str, dict[str, int]] = {}
    for place, row in read_rows(path, _QRELS_COLUMNS, positional=True):
        query, page, score = (cell_text(row[column]) for column in _QRELS_COLUMNS)
        if not (query and page and (match := _GRADE.fullmatch(score))):
            raise UserError(f"{place} is no judgement; give a query's id, a page's id and a whole number")
        grade = int(match[1])
        if judgements.setdefault(query, {}).setdefault(page, grade) != grade:
            raise UserError(f"{place}: an earlier row gives {page!r:.60} another grade for this query; keep one")
    if not any(grade > 0 for judged in judgements.values() for grade in judged.values()):
        raise UserError(f"{path} finds no page relevant; give relevant pages a score of 1 or more")
    return judgements
