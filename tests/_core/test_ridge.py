"""The ridge solver, against the normal equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orboost import _core
from orboost._utils.threads import thread_map

N, N_DENSE, N_SPARSE = 120, 3, 25


class Problem:
    def __init__(self, has_values):
        rng = np.random.default_rng(0)
        self.row_values = rng.uniform(0.5, 2, N).astype(np.float32)
        values = rng.normal(size=(N, N_SPARSE)) if has_values else self.row_values[:, None]
        self.sparse = ((rng.random((N, N_SPARSE)) < 0.1) * values).astype(np.float32)
        self.dense, self.has_values = rng.normal(size=(N, N_DENSE)).astype(np.float32), has_values
        self.X = np.column_stack([self.dense, self.sparse, np.ones(N)])
        self.y, self.weights = rng.normal(size=N) + self.dense[:, 0], rng.exponential(size=N)
        self.fits = rng.integers(0, 128, N).astype(np.uint8)  # the last fit has no rows
        self.penalties = rng.uniform(0.01, 3, (self.X.shape[1], 8))

    def design(self, rows=slice(None)):
        sparse = self.sparse[rows]
        starts = np.append(0, np.cumsum((sparse != 0).sum(axis=1))).astype(np.intp)
        columns = np.append(sparse.nonzero()[1], 0).astype(np.int32)
        values = np.append(sparse[sparse != 0], np.float32(0)) if self.has_values else None
        return _core.Design(
            self.dense[rows], N_SPARSE, starts, columns, values, self.row_values[rows]
        )

    def solver(self, comm, rows=slice(None)):
        own = self.y[rows], self.weights[rows], self.fits[rows]
        return _core.RidgeSolver(self.design(rows), comm, *own, self.weights.sum())

    def solve(self, comm, rows=slice(None)):
        coefficients = np.zeros(self.penalties.shape)
        self.solver(comm, rows).solve(self.penalties, coefficients, 1e-18, 200)
        return coefficients

    def weights_in(self, fit):
        return self.weights * (self.fits >> fit & 1)


@pytest.fixture(params=[False, True], ids=["row-values", "values"])
def problem(request):
    return Problem(request.param)


def alone():
    return _core.Communicator(_core.Cancellation())


def test_each_fit_solves_its_own_normal_equations(problem):
    found, X = problem.solve(alone()), problem.X
    for fit in range(8):
        weighted = X.T * problem.weights_in(fit)
        matrix = weighted @ X + np.diag(problem.penalties[:, fit])
        assert_allclose(found[:, fit], np.linalg.solve(matrix, weighted @ problem.y), atol=1e-7)


def test_column_sums_and_predictions_are_matrix_products(problem):
    solver, weights = problem.solver(alone()), np.array(list(map(problem.weights_in, range(8))))
    for power in (1, 2):
        expected = (problem.X**power).T @ (weights * problem.y).T
        assert_allclose(solver.column_sums(problem.y, power == 2), expected, atol=1e-9)
    totals = np.ones(N)
    problem.design().add_predictions(problem.penalties, problem.fits, totals)
    assert_allclose(totals, 1 + (problem.X @ problem.penalties * (weights.T > 0)).sum(axis=1))


def test_any_division_of_the_rows_gives_the_same_bits(problem):
    cancellation, barrier, bounds = _core.Cancellation(), _core.Barrier(3), [0, 7, 7, N]

    def solve(i):
        comm = _core.ThreadCommunicator(cancellation, barrier, i)
        return problem.solve(comm, slice(*bounds[i : i + 2]))

    for found in thread_map(solve, range(3), 3, cancellation):
        assert_array_equal(found, problem.solve(alone()))


def test_products_are_those_of_the_scaled_rows_once_rounded():
    rng = np.random.default_rng(0)
    z = rng.integers(-(2**15), 2**15, (5, 1001)).astype(np.float32)
    scales = rng.random(1001) * 9 * (rng.random(1001) < 0.7)
    sums, rounded = np.ones((5, 5), np.int64), np.rint(z * scales).astype(np.int64)
    _core.add_products(z, scales, sums)
    assert (sums == 1 + np.tril(rounded @ rounded.T)).all()
