"""The vocabulary of an updated model: its pages, and the names of its contextual entities."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from textent_dist.corpus.entities import Entities
from textent_dist.corpus.hiding import hide_contexts, keep_findable
from textent_dist.corpus.readers import source_documents
from textent_dist.corpus.shards import PROBLEMS, Dataset
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.model import TextEnt
from textent_dist.runtime.progress import log
from textent_dist.update.changes import Changes, Page, listed, merge, merge_part, pages_of, with_pages
from textent_dist.update.losses import few


class Revision(NamedTuple):
    vocabulary: Vocabulary
    sources: np.ndarray
    """Where each entity's vector comes from: a row of the model, or its number of rows plus a page of the input."""
    changes: Changes

    def new_pages(self, old_rows: int) -> np.ndarray:
        """The input's pages that need a vector, in rising order."""
        return np.sort(self.sources[self.sources >= old_rows]) - old_rows


def revise(model: TextEnt, data: Dataset, full: bool, also_hidden: Iterable[str] = ()) -> Revision:
    """Apply the pages of `data` to the model's. Deleted pages' names and `also_hidden` remain only as hashes."""
    old = model.vocabulary
    if not full:
        vocabulary, rows, changes = merge_part(old, data.vocabulary, _redirects(old, data))
        return Revision(keep_findable(old, hide_contexts(vocabulary, also_hidden), ()), rows, changes)
    old_pages = pages_of(old)
    pages, sources, changes = merge(old_pages, pages_of(data.vocabulary) + _unreadable(old, data), full=True)
    gone = _names(old_pages) - _names(pages)
    vocabulary = _with_current_context_names(with_pages(old, pages), changes, gone)
    vocabulary = hide_contexts(vocabulary, [*gone, *also_hidden])
    vocabulary = keep_findable(old, vocabulary, gone | (_ids_and_urls(old_pages) - _ids_and_urls(pages)))
    return Revision(vocabulary, np.array(sources), changes)


def _names(pages: list[Page]) -> set[str]:
    return {name for entity, _ in pages for name in (entity.title, *entity.aliases)}


def _ids_and_urls(pages: list[Page]) -> set[str]:
    return {key for entity, _ in pages for key in (entity.id, entity.url) if key}


def _unreadable(old: Vocabulary, data: Dataset) -> list[Page]:
    """The model's pages that the input still has, but that could not be read. They stay as they are."""
    problems = map(json.loads, data.file(PROBLEMS).read_bytes().splitlines())
    titles = dict.fromkeys(problem["title"] for problem in problems if not problem["kept"])
    kept = [title for title in titles if title in old.targets and title not in data.vocabulary.targets]
    if kept:
        log.warning(f"{len(kept):,} pages could not be read, and keep their vectors: {few(kept)}")
    return [Page(old.entity(row), old.target_digests.item(row)) for row in map(old.targets.find, kept)]


def _redirects(old: Vocabulary, data: Dataset) -> dict[int, list[str]]:
    """The input's redirects to pages that it lacks, by the model's row."""
    redirects: dict[int, list[str]] = {}
    for document in source_documents(data):
        if document.redirect is None or data.vocabulary.find_target(document.title) is not None:
            continue
        if document.title in old.targets:
            log.warning(f"{document.title!r} has become a redirect; it stays until an update with --full")
        elif (row := old.find_target(document.redirect)) is not None:
            redirects.setdefault(row, []).append(document.title)
    return redirects


def _with_current_context_names(vocabulary: Vocabulary, changes: Changes, gone: set[str]) -> Vocabulary:
    """Rename contextual entities with their pages, so that links to either name keep their row. Drop `gone` aliases."""
    titles = vocabulary.contexts
    renamed = {was: now for was, now in changes.renamed.items() if now not in titles or now in changes.renamed}
    if not renamed and gone.isdisjoint(vocabulary.context_entities.aliases):
        return vocabulary
    contexts = []
    for context in listed(vocabulary.context_entities):
        title, aliases = context.title, list(context.aliases)
        if title in renamed:
            title, aliases = renamed[title], [*aliases, title]
        contexts.append(context._replace(title=title, aliases=[alias for alias in aliases if alias not in gone]))
    case_sensitive = bool(vocabulary.context_entities.case_sensitive[0])
    return replace(vocabulary, context_entities=Entities.from_list(contexts, case_sensitive))
