"""Build a `Step`, which holds this rank's rows and their optimizers, from a config and saved tables."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.kernels.interface import Backend, Optimizer, Sampling, Scoring
from textent_dist.kernels.step import Projection, Step, simplify_projection
from textent_dist.training.ranks import ONE_RANK, Ranks
from textent_dist.training.sections import ModelConfig, TrainConfig
from textent_dist.training.sharding import load_shards, named_arrays


def build_step(
    backend: Backend,
    vocabulary: Vocabulary,
    model: ModelConfig,
    train: TrainConfig,
    saved: Path | Sequence[Path],
    ranks: Ranks = ONE_RANK,
) -> Step:
    """`saved` is the file of the initial tables, or the files of a checkpoint."""
    inputs = len(vocabulary.words) + len(vocabulary.contexts)
    targets = len(vocabulary.targets)
    sampling = Sampling(
        words=model.variant != "entity",
        entities=model.variant != "word",
        first_entity=len(vocabulary.words),
        targets=targets,
        drop_below=int(train.dropout * 2**32),
        negatives=min(train.negatives, targets - 1),
        shared=train.shared_negatives,
        batch_negatives=min(train.batch_negatives, train.batch_size) if train.shared_negatives else 0,
        rank=ranks.rank,
        world=ranks.world,
    )
    dim = model.dim
    own_inputs = len(range(ranks.rank, inputs, ranks.world))
    own_targets = len(range(ranks.rank, targets, ranks.world))
    input_optimizer = _optimizer(train, train.adagrad.input_rate, dim)
    target_optimizer = _optimizer(train, train.adagrad.target_rate, dim)
    projection = None
    if model.variant == "full":
        projection_optimizer = _optimizer(train, train.adagrad.projection_rate, 2 * dim)
        # A W that is held fixed has no gradient to sum over the ranks.
        new_projection = ranks.projection if projection_optimizer.rate else Projection
        projection = new_projection(backend, backend.zeros((dim, 2 * dim)), projection_optimizer)
    step = Step(
        backend=backend,
        sampling=sampling,
        scoring=Scoring(train.shared_negatives, train.score == "cosine", 1 / train.temperature),
        id_weights=backend.zeros((inputs,)),
        inputs=backend.empty_table(own_inputs, dim, input_optimizer),
        input_optimizer=input_optimizer,
        targets=backend.empty_table(own_targets, dim, target_optimizer),
        target_optimizer=target_optimizer,
        projection=projection,
        exchange=ranks.exchange(backend, train.batch_size, sampling.bags * dim),
    )
    ranks.run_on_all(lambda: load_shards(step, [saved] if isinstance(saved, Path) else saved))
    if step.projection:
        step.projection = simplify_projection(step.projection)
    return step


def named_tables(step: Step) -> dict[str, np.ndarray]:
    """This rank's rows, named as the initial tables are. They may share memory with the step."""
    return {name: step.backend.download(array) for name, array in named_arrays(step, with_state=False).items()}


def table_bytes(vocabulary: Vocabulary, model: ModelConfig, train: TrainConfig) -> int:
    """The memory that parameters and optimizer state take, over all ranks."""
    rows = len(vocabulary.words) + len(vocabulary.contexts) + len(vocabulary.targets)
    # Adadelta keeps two averages for each parameter, and Adagrad one sum for each row. Each row notes its last step.
    state = 2 * model.dim if train.optimizer == "adadelta" else 1
    return 4 * rows * (model.dim + state + 1)


def _optimizer(train: TrainConfig, adagrad_rate: float, width: int) -> Optimizer:
    if train.optimizer == "adadelta":
        return Optimizer(True, train.adadelta.rate, train.adadelta.epsilon, train.adadelta.rho)
    # The config speaks of whole rows and a summed loss, so that it holds for any width and batch size.
    return Optimizer(False, adagrad_rate / width**0.5, train.adagrad.epsilon / width / train.batch_size**2)
