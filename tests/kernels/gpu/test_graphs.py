"""The back end's use of CUDA graphs, on a stand-in that keeps their rules.

A capture records work without doing it, and may not read a value. A replay repeats the recorded work, with the same
memory and the same scalars, and runs none of the Python around it.
"""

from contextlib import contextmanager
from functools import partial
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.kernels.cases import SCALED_SUM, assert_same_training, both_recipes, build_step, snapshot, upload_tokens

triton = pytest.importorskip("triton")
pytestmark = pytest.mark.skipif(not triton.knobs.runtime.interpret, reason="a GPU has real graphs")

from textent_dist.kernels.gpu import backend as gpu  # noqa: E402
from textent_dist.kernels.gpu import update  # noqa: E402
from textent_dist.kernels.gpu.graphs import DeviceError, Graphs  # noqa: E402
from textent_dist.kernels.step import ScaledSum  # noqa: E402

TINY = {"dim": 2, "batch": 2, "negatives": 2}


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.nodes, self.replays = [], 0

    def __torch_dispatch__(self, operator, _, arguments=(), options=None):
        if torch.Tag.data_dependent_output in operator.tags or torch.Tag.dynamic_output_shape in operator.tags:
            raise RuntimeError("operation not permitted when stream is capturing\nand advice on debugging")
        call = partial(operator, *arguments, **(options or {}))
        if operator.is_view:
            return call()
        if operator._schema.is_mutable:
            self.nodes.append(call)
            return (options or {}).get("out", arguments[0])
        result = call()
        self.nodes.append(lambda: result.copy_(call()))
        return result

    def replay(self):
        self.replays += 1
        for node in self.nodes:
            node()


@pytest.fixture
def graphs(monkeypatch):
    """Those captured so far."""
    captured = []

    @contextmanager
    def capture(graph, *_, **__):
        kernel_type = type(update._update_rows)
        run = kernel_type.run
        with monkeypatch.context() as patch, graph:
            patch.setattr(kernel_type, "run", lambda *given, **named: graph.nodes.append(partial(run, *given, **named)))
            try:
                yield
            except RuntimeError:
                raise RuntimeError("operation failed due to a previous error during capture")  # noqa: B904
        captured.append(graph)

    for name in ("graph_pool_handle", "current_stream", "stream", "device"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(torch.Tensor, "record_stream", MagicMock())
    return captured


@pytest.fixture
def replaying(graphs):
    backend = gpu.TritonBackend()
    backend._on_gpu = True
    backend._compute = backend._uploads = backend._downloads = backend._captures = MagicMock()
    return backend


@both_recipes
def test_replays_train_on_new_batches_and_follow_a_changed_optimizer(case, replaying, graphs, reference):
    case = case.but(steps=4, dropout=0.0, **TINY)

    def run(backend):
        step, (tokens, examples) = build_step(backend, case), upload_tokens(backend, case)
        longest_first = sorted(examples[:, None], key=lambda batch: -gpu.most_ids(batch, step.sampling))
        calls = [backend.train(step, tokens, batch) for batch in longest_first[:3]]
        step.input_optimizer = step.input_optimizer._replace(rate=0.5)
        calls.append(backend.train(step, tokens, longest_first[3]))
        return np.concatenate([backend.download(losses) for losses in calls]), snapshot(step)

    assert_same_training(run(replaying), run(reference))
    assert [graph.replays for graph in graphs] == [2, 0]


@both_recipes
def test_another_model_in_the_same_memory_gets_its_own_graphs(case, replaying, graphs):
    case = case.but(steps=1, variant="word", **TINY)
    first, second = build_step(replaying, case), build_step(replaying, case)
    second.inputs, second.targets = first.inputs, first.targets
    for step in (first, second):
        replaying.train(step, *upload_tokens(replaying, case))
    assert [graph.replays for graph in graphs] == [0, 0]


@both_recipes
def test_replays_take_the_scaled_sum_and_follow_a_change_of_its_scales(case, replaying, graphs, reference):
    case = case.but(steps=3, dropout=0.0, **TINY, **SCALED_SUM)

    def run(backend):
        step, (tokens, examples) = build_step(backend, case), upload_tokens(backend, case)
        longest_first = sorted(examples[:, None], key=lambda batch: -gpu.most_ids(batch, step.sampling))
        calls = [backend.train(step, tokens, batch) for batch in longest_first[:2]]
        step.projection = ScaledSum(step.projection, np.float32([2, 0.5]))
        calls.append(backend.train(step, tokens, longest_first[2]))
        return np.concatenate([backend.download(losses) for losses in calls]), snapshot(step)

    assert_same_training(run(replaying), run(reference))
    assert [graph.replays for graph in graphs] == [1, 0]


def test_a_failed_capture_gives_its_first_error_in_one_line(graphs):
    with pytest.raises(DeviceError, match=r"CUDA graph: operation not permitted when stream is capturing$"):
        Graphs(MagicMock()).run(0, lambda: torch.ones(1).item())
