"""A trained model as a scikit-learn step."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from textent_dist.arrays.vectors import unit_rows
from textent_dist.model.textent import EntityLinker, TextEnt
from textent_dist.runtime.errors import UserError


class TextEntVectorizer(TransformerMixin, BaseEstimator):
    """Texts to vectors. Fitting learns nothing; it records the fingerprint, so that a saved pipeline refuses a model
    that has since been trained again."""

    topical = False
    """For a pipeline that was pickled by release 0.1.0, and so was fitted on plain encodings."""

    def __init__(
        self,
        model: TextEnt | str | Path,
        linker: EntityLinker | None = None,
        normalize: bool = True,
        topical: bool = True,
    ) -> None:
        self.model, self.linker, self.normalize, self.topical = model, linker, normalize, topical

    def fit(self, X: Iterable[str], y: Any = None) -> Self:
        self.model_ = self.model if isinstance(self.model, TextEnt) else TextEnt.load(self.model)
        self.fingerprint_ = self.model_.fingerprint
        return self

    def transform(self, X: Iterable[str]) -> np.ndarray:
        if isinstance(X, str) or getattr(X, "ndim", 1) != 1:
            raise UserError("give a list of texts, or one column: frame['text'], not frame[['text']]")
        if self._fitted().fingerprint != self.fingerprint_:
            raise UserError(f"{self.model_.path} was trained again after this pipeline was fitted; fit it again")
        vectors = self.model_.encode(X, linker=self.linker)
        vectors = self.model_.topical(vectors) if self.topical else vectors
        return unit_rows(vectors) if self.normalize else vectors

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"textent{column}" for column in range(self._fitted().dim)], object)

    def _fitted(self) -> TextEnt:
        return self.model_ if hasattr(self, "model_") else self.fit(()).model_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.two_d_array, tags.input_tags.string = False, False, True
        return tags
