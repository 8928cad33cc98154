"""Passages that leave the corpus before any stage of training, to serve as retrieval queries."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from textent_dist.corpus.census import Census
from textent_dist.corpus.config import CorpusConfig
from textent_dist.corpus.document import Document, Link
from textent_dist.corpus.readers import Part, ReadOptions, read_documents
from textent_dist.corpus.tokenized import source_path, tokenize_part
from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.runtime.progress import log

PASSAGE_WORDS = 40
# The opening words name and define the subject, and stay.
_OPENING_WORDS = 40


def hold_out(census: Census, config: CorpusConfig) -> tuple[list[Path], dict[int, str]]:
    """The tokenized parts without the passages, and the query of each chosen article."""
    lengths = np.concatenate([np.diff(old.word_offsets) for old, _, _ in census.parts()])
    eligible = np.flatnonzero(census.select(config) & (lengths >= _OPENING_WORDS + PASSAGE_WORDS))
    if len(eligible) < config.holdout:
        log.warning(f"corpus.holdout is {config.holdout:,}, but only {len(eligible):,} documents are long enough")
    draws = np.array([zlib.crc32(title.encode()) for title in census.names.take(census.titles[eligible])], np.int64)
    chosen = {int(eligible[n]): int(draws[n]) for n in np.argsort(draws, kind="stable")[: config.holdout]}
    queries: dict[int, str] = {}

    def cut(documents: Iterator[Document], article: int) -> Iterator[Document]:
        for document in documents:
            if document.redirect is None:
                if article in chosen:
                    choices = lengths[article] - _OPENING_WORDS - PASSAGE_WORDS + 1
                    first_word = _OPENING_WORDS + chosen[article] % choices
                    queries[article] = _cut_passage(document, first_word, config.make_tokenizer())
                article += 1
            yield document

    paths = list(census.paths)
    for number, (old, articles, _) in enumerate(census.parts()):
        if not chosen.keys().isdisjoint(range(articles.start, articles.stop)):
            documents = read_documents([source_path(paths[number])], ReadOptions(format="jsonl", drafts=True))
            new, source = tokenize_part(Part(partial(cut, documents, int(articles.start)), 0), config)
            paths[number] = paths[number].with_suffix(".cut")
            as_read = {name: getattr(old, name) for name in ("notes", "draft_names", "places", "checksums")}
            replace(new, **as_read).save(paths[number], source)
    return paths, queries


def _cut_passage(document: Document, first_word: int, tokenizer: Tokenizer) -> str:
    """Take the passage out of the document. Returns it without the title's words, which would give the answer away."""
    tokenizer, text = replace(tokenizer, lowercase=True), document.text
    spans = tokenizer.spans(text)[first_word : first_word + PASSAGE_WORDS]
    start, end = int(spans[:, 0].min()), int(spans[-1, 1])
    removed = end - start - 1
    document.text = f"{text[:start]} {text[end:]}"
    document.links = [
        link if link.end <= start else Link(link.start - removed, link.end - removed, link.target)
        for link in document.links
        if link.end <= start or link.start >= end
    ]
    document.sections = [
        section if section.start < start else section._replace(start=section.start - removed)
        for section in document.sections
        if not start <= section.start < end
    ]
    if document.lead_end is not None and document.lead_end > start:
        document.lead_end = max(document.lead_end - removed, start)
    passage, title = list(text[start:end]), set(tokenizer.terms(document.title))
    words, word_spans = tokenizer.terms(text[start:end]), tokenizer.spans(text[start:end]).tolist()
    for word, (begins, ends) in zip(words, word_spans, strict=True):
        if word in title:
            passage[begins:ends] = " " * (ends - begins)
    return " ".join("".join(passage).split())
