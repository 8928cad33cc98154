"""Classifiers that start from no entity model. Each returns its labels for the test texts."""

from collections.abc import Callable, Sequence

import numpy as np

from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.evaluation.classification.bags import SMALL_SET, Bagger
from textent_dist.evaluation.classification.labelled import Labelled
from textent_dist.evaluation.retrieval import Matrix, directions
from textent_dist.runtime.errors import UserError


def bow_svm(train: Labelled, test: Labelled, seed: int) -> Sequence[str]:
    """The paper's baseline: a linear SVM over which words occur."""
    from sklearn.feature_extraction.text import CountVectorizer

    return _svm(CountVectorizer(analyzer=Tokenizer().words, binary=True), train, test, seed)


def tfidf_svm(train: Labelled, test: Labelled, seed: int) -> Sequence[str]:
    """A linear SVM over sublinear TF-IDF, which is stronger than any result in the paper."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    return _svm(TfidfVectorizer(analyzer=Tokenizer().words, sublinear_tf=True), train, test, seed)


def _svm(vectorizer: Matrix, train: Labelled, test: Labelled, seed: int) -> Sequence[str]:
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    if not any(map(Tokenizer().words, train.texts)):
        raise UserError("no training text has a word; name the right column with --text-column")
    svm = make_pipeline(vectorizer, LinearSVC(random_state=seed, max_iter=10_000))
    return svm.fit(train.texts, train.labels).predict(test.texts).tolist()


def boe(train: Labelled, test: Labelled, seed: int) -> Sequence[str]:
    from textent_dist.evaluation.classification.bag_of_embeddings import class_scores

    tokenizer = Tokenizer()
    min_count = 5 if len(train) >= SMALL_SET else 1  # the paper's 5 would take most of a small set's words
    words = Bagger.count(train, tokenizer, "word", min_count).words
    classes, labels = np.unique(train.labels, return_inverse=True)
    train_ids, test_ids = (tokenizer.ids(texts.texts, words) for texts in (train, test))
    return classes[class_scores(train_ids, labels, test_ids, len(words), seed).argmax(1)].tolist()


def logistic(encode: Callable[[Sequence[str]], Matrix], train: Labelled, test: Labelled) -> Sequence[str]:
    """Logistic regression over vectors that have no tables to fine-tune, such as a transformer's."""
    from sklearn.linear_model import LogisticRegression

    length = 10**0.5  # the same as C=10, which scikit-learn 1.10 deprecates for a setting that older ones lack
    regression = LogisticRegression(max_iter=1000).fit(length * directions(encode(train.texts)), train.labels)
    return regression.predict(length * directions(encode(test.texts))).tolist()


TEXT_BASELINES = {"bow-svm": bow_svm, "tfidf-svm": tfidf_svm, "boe": boe}
