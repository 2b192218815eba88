"""Indices that wrap round, and totals of every type, in threaded loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adlab
from adlab import prange
from adlab.boundary import threads


@pytest.fixture(autouse=True)
def shares(monkeypatch):
    """How many threads each loop was divided among."""
    monkeypatch.setenv("ADLAB_NUM_THREADS", "3")
    counts, run = [], threads.Shares.run
    monkeypatch.setattr(threads.Shares, "run", lambda self, *args: counts.append(len(self.copies)) or run(self, *args))
    return counts


def offset(y, start, stop, step, shift):
    for i in prange(start, stop, step):
        y[i + shift] = 2 * y[i + shift] + i


def mirrored(y, start, stop, step, shift):
    for i in prange(start, stop, step):
        y[-i] = 2 * y[-i] + i


def columns(y, start, stop, step, shift):
    grid = y.reshape(1, -1)
    for i in prange(start, stop, step):
        grid[:, shift - i] = 2 * grid[:, shift - i] + i


@pytest.mark.parametrize(
    ("f", "bounds", "count"),
    [
        (offset, (0, 12, 1, 0), 3),
        (offset, (3, 9, 1, 0), 3),
        (offset, (-12, 0, 1, 0), 3),
        (offset, (11, -1, -1, 0), 3),
        (offset, (0, 12, 1, -1), 3),
        (offset, (-6, 6, 1, 0), 3),
        (offset, (0, 13, 1, -1), 1),
        (offset, (-12, 12, 1, 0), 1),
        (offset, (9, -12, -3, 0), 1),
        (offset, (5, -5, 1, 0), 1),
        (mirrored, (0, 12, 1, 0), 3),
        (mirrored, (0, 13, 1, 0), 1),
        (columns, (0, 12, 1, 11), 3),
        (columns, (0, 20, 1, 11), 1),
    ],
)
def test_trips_are_shared_unless_two_may_meet(f, bounds, count, shares):
    ours, plain = np.arange(12.0), np.arange(12.0)
    adlab.jit(f)(ours, *bounds)
    f(plain, *bounds)
    assert_array_equal(ours, plain)
    assert shares == [count]


def test_the_gradient_of_a_loop_that_wraps_round(shares):
    def f(x, start):
        y = x * 1
        for i in prange(start, len(x)):
            y[i] = np.sin(y[i]) * i
        return np.sum(y)

    x = np.linspace(0.1, 0.9, 6)
    for start, count in ((-6, 1), (0, 3)):
        shares.clear()
        expected = [f(x + 1e-30j * unit, start).imag / 1e-30 for unit in np.eye(6)]
        assert_allclose(adlab.grad(f)(x, start), expected)
        assert shares == [count, count]


def spend(budget, costs):
    for i in prange(len(costs)):
        budget -= costs[i]
    return budget


@pytest.mark.parametrize(
    ("dtype", "cost"), [("u8", 1), ("u1", 7), ("i1", 50), ("i8", 2**61), ("f4", 1e38), ("u4", 2**31 - 1)]
)
def test_a_total_wraps_or_overflows_as_numpy_does(dtype, cost):
    costs = np.full(9, cost, dtype)
    with np.errstate(over="ignore"):
        expected = spend(costs.dtype.type(100), costs)
    ours = adlab.jit(spend)(costs.dtype.type(100), costs)
    assert (ours, type(ours)) == (expected, type(expected))


def test_a_python_integer_total_does_not_wrap():
    def f(total, term):
        for i in prange(3):
            if i >= 0:
                total += term
        return total

    compiled = adlab.jit(f)
    assert compiled(-(2**63), 2**62) == f(-(2**63), 2**62)
    for args in ((0, 2**62), (2**63 - 2, 1), (-5, -(2**62))):
        with pytest.raises(OverflowError):
            compiled(*args)
