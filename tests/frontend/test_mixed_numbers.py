"""A number that is an integer on one path and a float on another is, on each, what Python would have."""

import math

import numpy as np
import pytest
from checker import check

import adlab

X = np.array([0.7, -1.3, 2.1])


def filled(x):
    a = np.full(3, 0 if x < 1 else 0.5)
    a[0] = 2.7
    return a


def listed(x):
    a = np.array([max(0, x - k) for k in range(int(abs(x)) + 2)])
    a[0] = 2.7
    return a


def total_of(x):
    total = 0
    for k in range(int(x)):
        total += x * k
    return total


def grown(x):
    items = [0] * 40
    for k in range(int(x)):
        items[k] = x
    return items[:3]


def subscript(x):
    k = 1 if x < 1 else 0.5
    return float(X[k * 2 - 1]) if isinstance(k, int) else k


def rotated(x):
    z = 1.0
    for _ in range(int(x)):
        z *= 1j
    return z


PROGRAMS = [
    *(filled, listed, total_of, grown, subscript, rotated),
    lambda x: [max(0, x) ** 2, -max(0, x) // 2, abs(min(x, 1)) % 3, 2 ** min(-1, x), max(0, x) / 2],
    lambda x: (f"{max(0, x)}", type(max(0, x)).__name__, math.exp(max(0, x)), np.exp(max(0, x))),
    lambda x: [x > 1 and x, x < 1 or 2, {"a": x}.get("a" if x > 1 else "b", 0)],
    lambda x: np.arange(3) * max(0, x),
    lambda x: [2**60 + 1, x][int(x > 1)],
    lambda x: np.vectorize(lambda t: 0 if t < 1 else t)(np.array([x, 2.5])),
]


def assert_identical(got, want):
    assert type(got) is type(want)
    if isinstance(want, list | tuple):
        for ours, theirs in zip(got, want, strict=True):
            assert_identical(ours, theirs)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_path_keeps_its_kind(program):
    compiled = adlab.jit(program)
    for x in (2.5, -0.5, 1.5):
        assert_identical(compiled(x), program(x))


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_total_of_bytes_wraps():
    def total(a):
        return sum(a)

    for a in (np.array([200, 100], np.uint8), np.array([], np.uint8)):
        assert_identical(adlab.jit(total)(a), total(a))


def hinge(x):
    return sum(max(0, v) ** 2 for v in x)


def hinge_on_threads(x):
    total = 0
    for i in adlab.prange(len(x)):
        if x[i] > 0:
            total += np.array([max(0, x[i])])[0] ** 2
    return total


@pytest.mark.parametrize("program", [hinge, hinge_on_threads, lambda x: 2 * hinge(x), lambda x: filled(x[2]) * x])
def test_gradients(program):
    check(program, X)


def test_transforms_take_the_common_type():
    np.testing.assert_allclose(adlab.hessian(hinge)(X), np.diag(2.0 * (X > 0)))
    np.testing.assert_allclose(adlab.jvp(lambda x: [max(0, v) for v in x], (X,), (X,))[1], np.maximum(X, 0))


def test_a_total_that_starts_at_an_integer_costs_no_tag():
    def squares(x):
        total = 0
        for v in x:
            total += v * v
        return total

    def from_a_float(x):
        total = 0.0
        for v in x:
            total += v * v
        return total

    ours, theirs = (adlab.explain(f, X).stages["reverse"].text.splitlines()[1:] for f in (squares, from_a_float))
    assert ours == theirs


def test_a_remainder_is_not_taken_of_a_rounded_integer():
    def f(x, factor):
        state = 12345 if x > 0 else x
        for _ in range(5):
            state = (state * factor + 12345) % 2**31
        return state

    assert adlab.jit(f)(1.0, 1103) == f(1.0, 1103)
    with pytest.raises(adlab.CompileError, match="lost digits"):
        adlab.jit(f)(1.0, 1103515245)


def test_a_product_started_at_one_takes_the_type_of_its_factors():
    factors = np.array([7, -13, 21], np.int8)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(adlab.jit(lambda a: math.prod(a))(factors), math.prod(factors), strict=True)
