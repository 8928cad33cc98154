"""The Triton back end: the current CUDA device, or CPU tensors in Triton's interpreter."""

import warnings
from collections.abc import Callable, Hashable, Iterator
from functools import partial

import numpy as np
import torch
import triton
from torch import Tensor

from textent_dist.kernels import interface as k
from textent_dist.kernels.gpu import norms, pool, score, update
from textent_dist.kernels.gpu.fused import fused_step, suits_fusion
from textent_dist.kernels.gpu.graphs import DeviceError, Graphs
from textent_dist.kernels.gpu.groups import Grouping
from textent_dist.kernels.gpu.plan import Plan, most_ids
from textent_dist.kernels.reference import TorchArrays
from textent_dist.kernels.step import Step

STEPS_PER_GRAPH = 8


class TritonBackend(TorchArrays):
    name = "triton"

    def __init__(self, fuse: bool = True) -> None:
        """Without `fuse` the stages always run separately, for tests and benchmarks."""
        self._fuse, self._on_gpu = fuse, not triton.knobs.runtime.interpret
        self._plan: Plan | None = None
        self._graphs: Graphs | None = None
        self._captured_for: Hashable = None
        self.description = "Triton's interpreter, which is very slow and meant for tests"
        if not self._on_gpu:
            # Masked lanes compute 0/0 and the like, as they do on a GPU.
            warnings.filterwarnings("ignore", category=RuntimeWarning, module="triton.runtime.interpreter")
            return
        if not torch.cuda.is_available():
            raise DeviceError(
                f"the triton back end needs a GPU, and torch {torch.__version__} finds none; "
                "install a CUDA build of torch, or use the numba back end"
            )
        self.device = torch.device("cuda", torch.cuda.current_device())
        self.description = f"Triton on {torch.cuda.get_device_name(self.device)}"
        self._compute = torch.cuda.current_stream()
        self._uploads, self._downloads, self._captures = (torch.cuda.Stream() for _ in range(3))

    def close(self) -> None:
        self._graphs = self._captured_for = self._plan = None

    def upload(self, array: np.ndarray) -> Tensor:
        if not self._on_gpu:
            return super().upload(array)
        # A new thread starts on the first GPU, whichever this rank has.
        with torch.cuda.device(self.device), torch.cuda.stream(self._uploads):
            tensor = super().upload(array)  # waits for this copy, and not for the steps
        tensor.record_stream(self._compute)  # once freed, its memory is not reused before the steps are done with it
        return tensor

    def download(self, array: Tensor) -> np.ndarray:
        if not hasattr(array, "ready"):
            return super().download(array)
        # The losses of a `train` call. On the steps' stream the copy would wait for all later calls too.
        self._downloads.wait_event(array.ready)
        with torch.cuda.stream(self._downloads):
            return super().download(array)

    def plan(
        self, tokens: k.Tokens, examples: np.ndarray, id_weights: Tensor, sampling: k.Sampling
    ) -> Iterator[k.Batch]:
        for plan, steps in self._fill_plans(tokens, examples, id_weights, sampling):
            yield from plan.batches[:steps]

    def group(self, bags: k.Bags) -> k.Groups:
        rows = torch.nn.functional.pad(bags.rows, (0, 1), value=-1)  # never empty
        entries = torch.arange(len(rows), dtype=torch.int32, device=self.device)
        grouping = Grouping(1, len(rows), self.device)
        grouping.fill(rows[None], torch.searchsorted(bags.offsets[1:], entries, right=True, out_int32=True))
        return grouping[0]

    def pool(self, values: Tensor, bags: k.Bags) -> Tensor:
        return pool.pool(values, bags)

    def normalize(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        return norms.gather(vectors, None, unit=True)

    def normalize_backward(self, units: Tensor, inverse_norms: Tensor, gradient: Tensor) -> Tensor:
        return norms.normalize_backward(units, inverse_norms, gradient)

    def score(
        self, documents: Tensor, values: Tensor, batch: k.Batch, scoring: k.Scoring, merge: k.MergeLogSums
    ) -> k.Scored:
        return score.score(documents, values, batch, scoring, merge)

    def update(
        self,
        table: k.Table,
        groups: k.Groups,
        weights: Tensor,
        sources: Tensor,
        optimizer: k.Optimizer,
        cosine: bool = False,
    ) -> None:
        update.update(table, groups, weights, sources, optimizer, cosine)

    def train(self, step: Step, tokens: k.Tokens, examples: np.ndarray) -> Tensor:
        if step.sampling.world > 1:
            return super().train(step, tokens, examples)
        parts = []
        fused = self._fuse and suits_fusion(step, examples.shape[1])
        take_step = partial(fused_step, step) if fused else step
        for plan, steps in self._fill_plans(tokens, examples, step.id_weights, step.sampling):
            if self._on_gpu and self._captured_for != (constants := _constants(step, plan)):
                # The old graphs must go before new ones run: destroying one frees their stream's cuBLAS work space.
                self._graphs, self._captured_for = Graphs(self._captures), constants
            for first in range(0, steps, STEPS_PER_GRAPH):
                end = min(first + STEPS_PER_GRAPH, steps)
                work = partial(_take_steps, take_step, plan, first, end)
                if self._graphs:
                    self._graphs.run((first, end), work)
                else:
                    work()
            # In float64, a step's loss does not depend on how the sum is split up.
            parts.append(plan.losses[:steps].sum(1, dtype=torch.float64).float())
        losses = torch.cat(parts)
        if self._on_gpu:
            losses.ready = self._compute.record_event()  # type: ignore[attr-defined]
        return losses

    def _fill_plans(
        self, tokens: k.Tokens, examples: np.ndarray, id_weights: Tensor, sampling: k.Sampling
    ) -> Iterator[tuple[Plan, int]]:
        """Fill the plan with as many steps at a time as it holds. Yields it, and that number of steps."""
        plan, size, ids = self._plan, examples.shape[1], most_ids(examples, sampling)
        if plan is None or not plan.suits(sampling, size, ids, id_weights):
            plan = self._plan = Plan(sampling, size, ids, id_weights)
        for first in range(0, len(examples), len(plan.batches)):
            part = examples[first : first + len(plan.batches)]
            plan.fill(tokens, part)
            yield plan, len(part)


def _take_steps(take_step: Callable[[k.Batch], Tensor], plan: Plan, first: int, end: int) -> None:
    torch.stack([take_step(batch) for batch in plan.batches[first:end]], out=plan.losses[first:end])


def _constants(step: Step, plan: Plan) -> Hashable:
    """All that a captured graph has fixed."""
    tables = [step.inputs, step.targets] + ([step.projection.table] if step.projection else [])
    optimizers = step.input_optimizer, step.target_optimizer, step.projection and step.projection.optimizer
    addresses = tuple(part.data_ptr() for table in tables for part in table)
    return plan, step.scoring, step.projection, optimizers, addresses
