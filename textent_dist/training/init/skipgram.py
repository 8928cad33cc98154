"""Skip-gram vectors of words and entities, from untruncated text in which each link stands for its entity."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from gensim.models import Word2Vec
from gensim.models.callbacks import CallbackAny2Vec

from textent_dist.corpus.document import Document
from textent_dist.corpus.readers import ReadOptions, read_documents, source_documents
from textent_dist.corpus.readers.options import without_read_options
from textent_dist.corpus.shards import Dataset, is_dataset
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.word2vec import entity_name
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import Progress
from textent_dist.training.recipe import InitConfig

# gensim silently drops the rest of a longer line.
MAX_LINE_TOKENS = 10_000


def train_skipgram(data: Dataset, init: InitConfig, dim: int, seed: int, scratch: Path) -> tuple[list[str], np.ndarray]:
    """Train gensim's skip-gram, and return its names and vectors. Its threads race, so no two results are equal."""
    if init.corpus and not is_dataset(init.corpus):
        documents = read_documents([init.corpus], ReadOptions())
    else:
        documents = source_documents(Dataset(init.corpus) if init.corpus else data)
    text, settings = scratch / "skipgram.txt", init.skipgram
    with without_read_options(), text.open("w", encoding="utf-8") as lines:
        for tokens in linked_tokens(documents, data.vocabulary):
            for start in range(0, len(tokens), MAX_LINE_TOKENS):
                print(" ".join(tokens[start : start + MAX_LINE_TOKENS]), file=lines)

    model = Word2Vec(
        sg=1,
        vector_size=dim,
        window=settings.window,
        negative=settings.negatives,
        min_count=settings.min_count,
        seed=seed % 2**32,
        workers=Workers().processes,
    )
    model.build_vocab(corpus_file=str(text))
    if not len(model.wv):
        raise UserError(f"no word occurs {settings.min_count} times; lower init.skipgram.min_count, or add text")
    words = model.corpus_total_words
    with Progress("Skip-gram", settings.epochs * words, "words") as progress:
        model.train(
            corpus_file=str(text), total_words=words, epochs=settings.epochs, callbacks=[_ReportProgress(progress)]
        )
    return model.wv.index_to_key, model.wv.vectors


def linked_tokens(documents: Iterator[Document], vocabulary: Vocabulary) -> Iterator[list[str]]:
    """Each document's words, with every anchor replaced by one name for all spellings of its entity."""

    @cache
    def name(title: str) -> str:
        if (target := vocabulary.find_target(title)) is not None:
            title = vocabulary.targets[target]
        elif (context := vocabulary.find_context(title)) is not None:
            title = vocabulary.contexts[context]
        return entity_name(title)

    for document in documents:
        if document.redirect is None:
            tokens, done = [], 0
            for start, end, title in sorted(document.links):
                tokens += [*vocabulary.tokenizer.words(document.text[done:start]), name(title)]
                done = max(done, end)
            yield tokens + vocabulary.tokenizer.words(document.text[done:])


class _ReportProgress(CallbackAny2Vec):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def on_epoch_end(self, model: Word2Vec) -> None:
        self.progress.advance(model.corpus_total_words)
