"""Models and their baselines, in the forms that the tasks score."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.characters import lowered
from textent_dist.corpus.document import Document
from textent_dist.corpus.entities import Entities, Entity
from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.evaluation.bm25 import Bm25
from textent_dist.evaluation.retrieval import Matrix, cosine_scores
from textent_dist.io.word2vec import ENTITY_PREFIX, entity_name, read_word2vec
from textent_dist.model import TextEnt
from textent_dist.runtime.errors import UserError, import_extra
from textent_dist.runtime.temporary import temporary_folder

TRANSFORMER_CHARACTERS = 1500


@dataclass(frozen=True)
class Embedding:
    """Vectors of pages and texts in one space. As a `Ranker`, it scores by cosine."""

    pages: Entities
    entities: Matrix
    """A row for each page."""
    encode: Callable[[Sequence[str]], Matrix]
    model: TextEnt | None = None
    """Where the vectors are tables of words and entities, which can be fine-tuned."""

    def scores(self, texts: Sequence[str], entities: Sequence[Sequence[str]]) -> Iterator[np.ndarray]:
        queries = self.encode(texts) if self.model is None else self.model.encode(texts, entities)
        return cosine_scores(queries, self.entities)


def of_model(model: TextEnt) -> Embedding:
    return Embedding(model.vocabulary.target_entities, model.entity_vectors, model.encode, model)


def word2vec(path: Path) -> Embedding:
    return of_vectors(*read_word2vec(path))


def of_vectors(names: Sequence[str], vectors: np.ndarray) -> Embedding:
    """As in the paper, a text is the mean of its words plus that of its entities.

    If no name begins with `ENTITY/`, each may be a word and an entity alike, as Figment-GM's Freebase ids are.
    """
    marked = np.array([name.startswith(ENTITY_PREFIX) for name in names])
    words = np.flatnonzero(~marked).tolist()
    entities = np.flatnonzero(marked).tolist() or words
    titles = [
        names[row].removeprefix(ENTITY_PREFIX).replace("_", " ") if marked[row] else names[row] for row in entities
    ]
    inputs = vectors[words + entities]
    tables = {
        "inputs": inputs,
        "id_weights": np.ones(len(inputs), np.float32),
        "targets": inputs[len(words) :],
        "projection": np.tile(np.eye(vectors.shape[1], dtype=np.float32), 2),
    }
    vocabulary = Vocabulary.from_lists((lowered(names[row]) for row in words), titles, titles)
    config = {"model": {"variant": "full"}, "corpus": {"max_words": 1 << 30, "max_entities": 1 << 30}}
    return of_model(TextEnt(vocabulary, tables, config))


def skipgram(corpus: Sequence[str], seed: int = 0) -> Embedding:
    """The paper's Skip-Gram-Wiki: the vectors that initialise its model."""
    from textent_dist.corpus.prepare import prepare
    from textent_dist.training.config import load_config
    from textent_dist.training.init.skipgram import train_skipgram

    config = load_config("paper", ["corpus.min_inlinks=0"])
    with temporary_folder() as folder:
        data = prepare(list(corpus), folder / "data", config.corpus)
        return of_vectors(*train_skipgram(data, config.init, config.model.dim, seed, folder))


def bm25(documents: Iterable[Document], language: str = "english") -> Bm25:
    return Bm25(*articles_of(documents), language)


def tfidf(documents: Iterable[Document]) -> Embedding:
    """Sparse, sublinear TF-IDF over each document's words and linked entities."""
    from scipy.sparse import csr_array
    from sklearn.feature_extraction.text import TfidfVectorizer

    pages, articles = articles_of(documents)
    tokenizer = Tokenizer()
    vectorizer = TfidfVectorizer(analyzer=list, sublinear_tf=True, dtype=np.float32)
    terms = (tokenizer.words(page.text) + [entity_name(link.target) for link in page.links] for page in articles)
    matrix = csr_array(vectorizer.fit_transform(terms))
    return Embedding(pages, matrix, lambda texts: csr_array(vectorizer.transform(map(tokenizer.words, texts))))


def truncated_svd(sparse: Embedding, dim: int = 300, seed: int = 0) -> Embedding:
    """Latent semantic analysis of `tfidf(...)`."""
    from sklearn.utils.extmath import randomized_svd

    matrix, encode = sparse.entities, sparse.encode
    _, _, components = randomized_svd(matrix, min(dim, *matrix.shape), n_iter=5, random_state=seed)
    axes = np.ascontiguousarray(components.T)  # [terms, dim]
    return Embedding(sparse.pages, unit_rows(matrix @ axes), lambda texts: encode(texts) @ axes)


def sentence_transformer(documents: Iterable[Document], name: str) -> Embedding:
    """A pretrained transformer, by its folder or Hub name, over the start of each document."""
    if not name:
        raise UserError("transformer: needs a folder or a Hub name, as in transformer:sentence-transformers/LaBSE")
    pages, articles = articles_of(documents)
    library = import_extra("sentence_transformers", "baselines")
    try:
        model = library.SentenceTransformer(name)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(f"{name} is no sentence transformer, here or on the Hugging Face Hub: {reason}") from None

    def encode(texts: Sequence[str]) -> np.ndarray:
        return model.encode(list(texts), normalize_embeddings=True, show_progress_bar=False)

    return Embedding(pages, encode([page.text[:TRANSFORMER_CHARACTERS] for page in articles]), encode)


def articles_of(documents: Iterable[Document]) -> tuple[Entities, list[Document]]:
    """The pages that a baseline ranks, and their documents. As in a model, a redirect finds the page it points to."""
    articles: list[Document] = []
    redirects: dict[str, list[str]] = {}
    for document in documents:
        if document.redirect is not None:
            redirects.setdefault(document.redirect, []).append(document.title)
        elif not document.disambiguation:
            articles.append(document)
    if not any(Tokenizer().words(page.text) for page in articles):
        raise UserError("the corpus holds no text; check --corpus")
    entities = (
        Entity(page.title, page.id, page.url, [*page.aliases, *redirects.get(page.title, ())]) for page in articles
    )
    return Entities.from_list(entities), articles
