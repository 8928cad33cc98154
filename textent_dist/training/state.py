"""From a config and saved tables to a `Step` with this rank's rows in memory, and back to named tables."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.kernels.interface import Backend, Optimizer, Sampling, Scoring
from textent_dist.kernels.step import Step
from textent_dist.training.ranks import ONE_RANK, Ranks
from textent_dist.training.sections import ModelConfig, TrainConfig
from textent_dist.training.sharding import load_shards, named_arrays


def build_step(
    backend: Backend,
    vocabulary: Vocabulary,
    model: ModelConfig,
    train: TrainConfig,
    start: Path | Sequence[Path],
    ranks: Ranks = ONE_RANK,
) -> Step:
    """`start` is the file of a start, or the files of a checkpoint."""
    inputs, targets = len(vocabulary.words) + len(vocabulary.contexts), len(vocabulary.targets)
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
    dim, own_inputs, own_targets = model.dim, *(len(range(ranks.rank, ids, ranks.world)) for ids in (inputs, targets))
    of_inputs = _optimizer(train, train.adagrad.input_rate, dim)
    of_targets = _optimizer(train, train.adagrad.target_rate, dim)
    of_projection = _optimizer(train, train.adagrad.projection_rate, 2 * dim)
    has_projection = model.variant == "full"
    step = Step(
        backend=backend,
        sampling=sampling,
        scoring=Scoring(train.shared_negatives, train.score == "cosine", 1 / train.temperature),
        id_weights=backend.zeros((inputs,)),
        inputs=backend.empty_table(own_inputs, dim, of_inputs),
        input_optimizer=of_inputs,
        targets=backend.empty_table(own_targets, dim, of_targets),
        target_optimizer=of_targets,
        projection=ranks.projection(backend, backend.zeros((dim, 2 * dim)), of_projection) if has_projection else None,
        exchange=ranks.exchange(backend, train.batch_size, sampling.bags * dim),
    )
    ranks.run_on_all(lambda: load_shards(step, [start] if isinstance(start, Path) else start))
    return step


def named_tables(step: Step) -> dict[str, np.ndarray]:
    """This rank's rows, named as in a start. They may share memory with the step."""
    return {name: step.backend.download(array) for name, array in named_arrays(step, with_state=False).items()}


def table_bytes(vocabulary: Vocabulary, model: ModelConfig, train: TrainConfig) -> int:
    """Parameters and optimizer state, over all ranks."""
    rows = len(vocabulary.words) + len(vocabulary.contexts) + len(vocabulary.targets)
    return 4 * rows * (3 * model.dim + 1 if train.optimizer == "adadelta" else model.dim + 2)


def _optimizer(train: TrainConfig, adagrad_rate: float, width: int) -> Optimizer:
    if train.optimizer == "adadelta":
        return Optimizer(True, train.adadelta.rate, train.adadelta.epsilon, train.adadelta.rho)
    # The config speaks of whole rows and a summed loss, so that it holds for any width and batch size.
    return Optimizer(False, adagrad_rate / width**0.5, train.adagrad.epsilon / width / train.batch_size**2)
