"""A W whose learning rate is 0, against the reference that multiplies by it and updates it at that rate."""

import numpy as np
import pytest

from tests.kernels.cases import (
    DEFAULT,
    SCALED_SUM,
    SMALL,
    assert_same_training,
    both_recipes,
    build_step,
    train,
    train_on_ranks,
)
from textent_dist.kernels.step import FixedProjection, Projection, ScaledSum, simplify_projection

both_kinds = pytest.mark.parametrize("kind", [{"fixed_projection": True}, SCALED_SUM], ids=["matrix", "scaled-sum"])


def assert_trained_as_with_the_whole_matrix(actual, case, reference):
    losses, tables = train(reference, case.but(simplified=False))
    del tables["projection"]
    assert_same_training(actual, (losses, tables))
    projection = actual[1]["projection"]
    np.testing.assert_array_equal(projection.values, case.start()[0]["projection"])
    assert not projection.state.any() and projection.clock == 0


@both_recipes
@both_kinds
def test_training_matches_reference(case, kind, backend, reference):
    case = case.but(dim=35, **SMALL, **kind)
    assert_trained_as_with_the_whole_matrix(train(backend, case), case, reference)


@both_kinds
def test_sharded_training_matches_reference(kind, backend, opened, reference):
    case = DEFAULT.but(steps=2, batch=4, **kind)
    backends = [opened(backend.name, 1) for _ in range(2)]
    assert_trained_as_with_the_whole_matrix(train_on_ranks(backends, case), case, reference)


@both_recipes
@pytest.mark.parametrize("name", ["numba", "reference"])
def test_a_scaled_sum_takes_no_product_with_the_matrix(case, name, opened, reference):
    case, backend = case.but(**SCALED_SUM), opened(name)
    backend.project = backend.project_backward = backend.matrix_gradient = None
    assert_trained_as_with_the_whole_matrix(train(backend, case), case, reference)


@both_recipes
def test_numba_gives_the_same_bits_on_any_number_of_threads(case, opened):
    case = case.but(dim=75, batch=700, words=3000, targets=4000, negatives=37, steps=20, **SCALED_SUM)
    np.testing.assert_equal(train(opened("numba", 3), case), train(opened("numba", 1), case))


def test_only_a_fixed_matrix_of_exactly_that_form_becomes_a_scaled_sum(reference):
    def chosen(case, place=(0, 0), change=0.0):
        projection = build_step(reference, case.but(simplified=False)).projection
        projection.table.values[place] += change
        return type(simplify_projection(projection))

    case = DEFAULT.but(**SCALED_SUM)
    assert chosen(case) is ScaledSum
    assert chosen(case.but(fixed_projection=False)) is Projection
    assert chosen(case, (3, 3), 1e-6) is FixedProjection
    assert chosen(case, (5, 6), 1e-6) is FixedProjection
