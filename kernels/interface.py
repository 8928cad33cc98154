"""What the stages exchange, and what a back end provides.

Arrays are NumPy's or torch's, as the back end likes: float32 or int32, and C-contiguous but for the gaps between the
rows of an `empty_table`. A stage's result is valid until that stage runs again. With `world` ranks, a rank owns the ids
with `id % world == rank`, as rows `id // world`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:  # for annotations alone: a step calls its back end, whose fused paths are handed that step
    from textent_dist.kernels.step import Step

Array = Any

# The columns of an example. The spans index `Tokens`. Padding has empty spans and the target -1.
TARGET, KEY, WORD_START, WORD_END, ENTITY_START, ENTITY_END = range(6)
EXAMPLE_COLUMNS = 6
# A vector whose squared length is no more than this has no direction: its inverse length counts as 0.
MIN_SQUARED_NORM = 1e-24


class Tokens(NamedTuple):
    """The ids of many documents, end to end."""

    words: Array
    entities: Array
    """-1 stands for a link to no contextual entity, and is skipped."""


class Sampling(NamedTuple):
    words: bool
    """Whether an example has a bag of words."""
    entities: bool
    """Whether it has a bag of entities, which then comes second."""
    first_entity: int
    """Words and contextual entities share the input table: entity e is id `first_entity + e`."""
    targets: int
    """How many there are, over all ranks."""
    drop_below: int
    """Position p of a span is dropped if `draw(draw(key, stream), p)` is below this."""
    negatives: int
    """At most `targets - 1`."""
    shared: bool
    """Whether the whole batch has one set of negatives."""
    batch_negatives: int
    """How many of the batch's own targets are negatives too: at most the batch size, and 0 unless `shared`."""
    rank: int = 0
    world: int = 1

    @property
    def bags(self) -> int:
        return self.words + self.entities

    @property
    def pool_size(self) -> int:
        """Negatives are drawn from range(pool_size). An example's own draw leaves its target out."""
        return self.targets if self.shared else self.targets - 1

    @property
    def side(self) -> int:
        """Of the smallest square that holds `pool_size`, for `draws.shuffle_square`."""
        return math.isqrt(max(self.pool_size - 1, 0)) + 1

    def candidates_shape(self, batch_size: int) -> tuple[int, ...]:
        """The shape of `Batch.candidates`."""
        if self.shared:
            return (batch_size + self.negatives + self.batch_negatives,)
        return batch_size, 1 + self.negatives


def count_ids(examples: np.ndarray, sampling: Sampling) -> np.ndarray:
    """For `examples` [steps, batch, EXAMPLE_COLUMNS], how many input ids each step has before dropout."""
    words = examples[..., WORD_END] - examples[..., WORD_START]
    entities = examples[..., ENTITY_END] - examples[..., ENTITY_START]
    return (words * sampling.words + entities * sampling.entities).sum(1)


class Bags(NamedTuple):
    """Bag b is the sum of `weights[j] * table[rows[j]]` over j in `offsets[b]:offsets[b + 1]`."""

    offsets: Array
    rows: Array
    weights: Array


class Groups(NamedTuple):
    """A batch's uses of table rows ("entries"), sorted by row and else in their first order.

    Group g is the entries j in `starts[g]:starts[g + 1]`. With the arrays `weights` and `vectors` that an update is
    given, the gradient of row `rows[g]` is the sum of `weights[entries[j]] * vectors[sources[j]]`.
    """

    rows: Array
    """The distinct rows. A back end may pad its own lists with -1s."""
    starts: Array
    entries: Array
    """Where each one's weight stands."""
    sources: Array
    """Which gradient vector each one scales."""


class Batch(NamedTuple):
    """One step's samples, cut down to this rank's rows."""

    inputs: Bags
    input_groups: Groups
    candidates: Array
    """Target rows, -1 where there is none here. [batch, 1 + negatives] with each example's own target first; or, if
    shared, one list of every example's own target followed by the negatives."""
    candidate_groups: Groups
    examples: Array
    """[batch, EXAMPLE_COLUMNS]"""


class Optimizer(NamedTuple):
    """Adadelta as in torch, or row-wise Adagrad: s += mean(g²), x -= rate · g / sqrt(s + epsilon)."""

    adadelta: bool
    rate: float
    epsilon: float
    rho: float = 0.0


class Table(NamedTuple):
    values: Array
    """[rows, d]"""
    state: Array
    """Adadelta: [rows, 2d], the means of squared gradients and of squared changes. Adagrad: [rows, 1]."""
    last_step: Array
    """[rows]: the clock after each row's last update. Adadelta's state decays by rho for each step missed since."""
    clock: Array
    """[1]: how many updates the table has had."""


class Scoring(NamedTuple):
    shared: bool
    cosine: bool
    """Whether target rows are scaled to length 1. Documents arrive scaled."""
    inverse_temperature: float


class Scored(NamedTuple):
    """Gradients are of the batch's summed loss over its size, padding included."""

    losses: Array
    """[batch]: each example's loss where this rank owns its target, and 0 elsewhere."""
    gradient: Array
    """[batch, d]: this rank's share of the documents' gradient."""
    weights: Array
    sources: Array
    """With `weights` and the batch's `candidate_groups`: the gradient of the (scaled) target rows."""


MergeLogSums = Callable[[Array], Array]
"""From each example's log-sum-exp over this rank's candidates (-inf for none) to that over all ranks."""


class Backend(ABC):
    name: str
    description: str
    """For the log: "Numba on 2 threads"."""

    @abstractmethod
    def zeros(self, shape: tuple[int, ...], dtype: type = np.float32) -> Array: ...

    @abstractmethod
    def upload(self, array: np.ndarray) -> Array:
        """The result may share memory with `array`. Safe to call from another thread while steps run."""

    @abstractmethod
    def download(self, array: Array) -> np.ndarray:
        """The result may share memory with `array`."""

    @abstractmethod
    def plan(self, tokens: Tokens, examples: np.ndarray, id_weights: Array, sampling: Sampling) -> Iterable[Batch]:
        """Draw dropout and negatives for `examples` [steps, batch, EXAMPLE_COLUMNS], and group them by row."""

    @abstractmethod
    def group(self, bags: Bags) -> Groups:
        """Sort the bags' entries by row. An entry's source is its bag."""

    @abstractmethod
    def pool(self, values: Array, bags: Bags) -> Array:
        """Each bag's weighted sum of rows, [bags, d]."""

    @abstractmethod
    def project(self, pooled: Array, matrix: Array) -> Array:
        """`pooled` [batch, 2d] times the transpose of `matrix` [d, 2d]."""

    @abstractmethod
    def project_backward(self, matrix: Array, gradient: Array) -> Array:
        """The gradient of `pooled`."""

    @abstractmethod
    def matrix_gradient(self, pooled: Array, gradient: Array) -> Array:
        """The gradient of `project`'s matrix."""

    @abstractmethod
    def scaled_sum(self, pooled: Array, scales: Array) -> Array:
        """`project` with the matrix [a·I, b·I], where `scales` is [a, b]."""

    @abstractmethod
    def scaled_sum_backward(self, scales: Array, gradient: Array) -> Array:
        """The gradient of `pooled`."""

    @abstractmethod
    def normalize(self, vectors: Array) -> tuple[Array, Array]:
        """Unit vectors, and the inverse lengths."""

    @abstractmethod
    def normalize_backward(self, units: Array, inverse_norms: Array, gradient: Array) -> Array:
        """From the gradient of `normalize`'s unit vectors to that of its input."""

    @abstractmethod
    def score(self, documents: Array, values: Array, batch: Batch, scoring: Scoring, merge: MergeLogSums) -> Scored:
        """Sampled softmax. A shared negative does not count against an example whose own target it is."""

    @abstractmethod
    def update(
        self, table: Table, groups: Groups, weights: Array, sources: Array, optimizer: Optimizer, cosine: bool = False
    ) -> None:
        """Sum each row's gradient, apply the optimizer, and advance the clock.

        With `cosine` the sum is the gradient of the row scaled to length 1, and is carried back through that first.
        """

    def table(self, values: Array, optimizer: Optimizer) -> Table:
        """A table of these values, with a new optimizer state."""
        rows, dim = values.shape
        state = self.zeros((rows, 2 * dim if optimizer.adadelta else 1))
        return Table(values, state, self.zeros((rows,), np.int32), self.zeros((1,), np.int32))

    def empty_table(self, rows: int, dim: int, optimizer: Optimizer) -> Table:
        """All zeros, in the layout that the back end trains fastest."""
        return self.table(self.zeros((rows, dim)), optimizer)

    def train_targets(self, step: "Step", documents: Array, batch: Batch) -> Scored:
        """The score stage and the targets' update, which a back end may fuse."""
        table, scoring = step.targets, step.scoring
        scored = self.score(documents, table.values, batch, scoring, step.exchange.merge_log_sums)
        self.update(
            table, batch.candidate_groups, scored.weights, scored.sources, step.target_optimizer, scoring.cosine
        )
        return scored

    def train(self, step: "Step", tokens: Tokens, examples: np.ndarray) -> Array:
        """Take a step for each batch of `examples`. Returns this rank's summed loss of each, [steps].

        Examples stay on the host, where their spans tell how large the buffers must be without asking the device.
        """
        losses = self.zeros((len(examples),))
        for index, batch in enumerate(self.plan(tokens, examples, step.id_weights, step.sampling)):
            losses[index] = step(batch).sum()
        return losses

    def close(self) -> None:  # noqa: B027
        """Release threads and buffers."""
