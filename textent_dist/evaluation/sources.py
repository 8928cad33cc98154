"""What a command's MODEL may name: a model, a file of vectors, or a baseline."""

from collections.abc import Sequence
from pathlib import Path

from textent_dist.corpus.readers import read_documents
from textent_dist.corpus.readers.options import without_read_options
from textent_dist.evaluation import baselines
from textent_dist.evaluation.baselines import Embedding
from textent_dist.evaluation.classification.text_baselines import TEXT_BASELINES
from textent_dist.evaluation.retrieval import Ranker
from textent_dist.evaluation.search import Search
from textent_dist.model import TextEnt
from textent_dist.runtime.errors import UserError

Subject = Embedding | Ranker | str
"""What a task scores: vectors, something that only ranks pages, or the name of one of `TEXT_BASELINES`."""

TRANSFORMER = "transformer:"
SEARCH = "search:"
"""Before a model's folder: score its `search`, and not its vectors."""
_BM25 = "bm25:"


def needs_corpus(source: str) -> bool:
    return source in ("bm25", "tfidf", "svd", "skipgram") or source.startswith((TRANSFORMER, _BM25))


def is_baseline(source: str) -> bool:
    return needs_corpus(source) or source in TEXT_BASELINES


def model_of(subject: Subject) -> TextEnt | None:
    return subject.model if isinstance(subject, Embedding | Search) else None


def open_subject(source: str, corpus: Sequence[str] = ()) -> Subject:
    """A baseline's name wins over a folder of that name, which is then written `./svd`."""
    if source in TEXT_BASELINES:
        return source
    if source.startswith(SEARCH):
        return Search(TextEnt.load(source.removeprefix(SEARCH)))
    if not needs_corpus(source):
        path = Path(source).expanduser()
        return baselines.word2vec(path) if path.is_file() else baselines.of_model(TextEnt.load(source))
    if not corpus:
        raise UserError(f"the baseline {source} is built from a knowledge base; name one with --corpus")
    with without_read_options():
        return _corpus_baseline(source, corpus)


def _corpus_baseline(source: str, corpus: Sequence[str]) -> Subject:
    if source == "skipgram":
        return baselines.skipgram(corpus)
    documents = read_documents(corpus)
    if source == "bm25" or source.startswith(_BM25):
        return baselines.bm25(documents, source.partition(":")[2].lower() or "english")
    if source.startswith(TRANSFORMER):
        return baselines.sentence_transformer(documents, source.removeprefix(TRANSFORMER))
    sparse = baselines.tfidf(documents)
    return baselines.truncated_svd(sparse) if source == "svd" else sparse
