"""The network that fine-tuning trains: pooled rows of words and entities, W, and a logistic layer."""

import math

import numpy as np

from textent_dist.evaluation.adam import Adam
from textent_dist.evaluation.classification.bags import BAGS_A_TEXT
from textent_dist.evaluation.classifier import softmax
from textent_dist.kernels.interface import Backend, Bags, Optimizer

_ADAGRAD_EPSILON = 1e-2


class Network:
    """Changes `rows` and `projection` in place, unless `row_rate` is 0. Without W, a text's two bags are added.

    The paper runs Adam over whole tables. Row-wise Adagrad touches only a batch's rows.
    `layer_scale` multiplies the layer's initial weights, and the loss takes `margin` off the right class's logit.
    """

    def __init__(
        self,
        backend: Backend,
        rows: np.ndarray,
        projection: np.ndarray | None,
        classes: int,
        random: np.random.Generator,
        row_rate: float,
        layer_rate: float,
        layer_scale: float = 1.0,
        margin: float = 0.0,
    ) -> None:
        self._backend, self.rows, self.projection, self._margin = backend, rows, projection, margin
        self._optimizer = Optimizer(adadelta=False, rate=row_rate, epsilon=_ADAGRAD_EPSILON)
        self._table, dim = backend.table(rows, self._optimizer), rows.shape[1]
        self.layer = (layer_scale * random.uniform(-1, 1, (dim, classes)) / math.sqrt(dim)).astype(np.float32)
        self.bias = np.zeros(classes, np.float32)
        self._layer_adam, self._bias_adam = Adam(self.layer, layer_rate), Adam(self.bias, layer_rate)
        self._projection_adam = None if projection is None else Adam(projection, layer_rate)

    def step(self, bags: Bags, labels: np.ndarray, loss_weights: np.ndarray) -> None:
        backend, size = self._backend, len(labels)
        pooled = backend.pool(self.rows, bags).reshape(size, BAGS_A_TEXT, -1)
        joined = pooled.reshape(size, -1)
        documents = pooled.sum(1) if self.projection is None else backend.project(joined, self.projection)
        logits = documents @ self.layer + self.bias  # [texts, classes]
        right = np.arange(size), labels
        logits[right] -= self._margin
        errors = softmax(logits)
        errors[right] -= 1
        errors *= loss_weights[:, None]
        gradient = errors @ self.layer.T
        self._layer_adam.step(documents.T @ errors)
        self._bias_adam.step(errors.sum(0))
        if not self._optimizer.rate:
            return
        if self._projection_adam is None:
            gradient = np.repeat(gradient, BAGS_A_TEXT, 0)
        else:
            grad_projection = backend.matrix_gradient(joined, gradient)
            gradient = backend.project_backward(self.projection, gradient)
            self._projection_adam.step(grad_projection)
        grad_bags = gradient.reshape(BAGS_A_TEXT * size, -1)
        backend.update(self._table, backend.group(bags), bags.weights, grad_bags, self._optimizer)

    def id_scores(self, words: int) -> np.ndarray:
        """Each row through W and the logistic layer. The first `words` rows take W's first half."""
        if self.projection is None:
            return self.rows @ self.layer
        parts = np.split(self.rows, [words]), np.split(self.projection.T @ self.layer, BAGS_A_TEXT)
        return np.concatenate([rows @ half for rows, half in zip(*parts, strict=True)])
