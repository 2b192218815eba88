import numpy as np
import pytest
from checker import check, check_raises, normal, sweep

import adlab

A, B, V = normal(3, 4), normal(3, 4, seed=1), normal(5)
CASES = {
    "prod": (lambda a: (a.prod(), np.prod(a, 0, keepdims=True, initial=2), np.prod(a, 1, where=a > 0)), A),
    "truth": (lambda a: ((a > 0).any(), np.all(a > -1, 0), a.any(1, where=a > 1), np.count_nonzero(a > 0, 1)), A),
    "max": (lambda a: (a.max(), np.min(a, 0), np.amax(a, (0, 2), keepdims=True)), normal(2, 3, 4)),
    "max from initial": (lambda a, s: (np.max(a, 1, initial=s), a.min(0, initial=s, where=a > 0)), A, 0.4),
    "argmax": (lambda a: (a.argmax(), np.argmin(a, 0), np.argmax(a, keepdims=True), np.ptp(a, 1)), A),
    "mean": (lambda a: (a.mean(), np.mean(a, 0, keepdims=True), a.mean(1, where=a > -1), np.mean(a > 0)), A),
    "var": (lambda a: (a.var(), np.std(a, 0, ddof=1), np.var(a, 1, keepdims=True, where=a > -1, correction=1)), A),
    "average": (lambda a, w: (np.average(a, weights=w), np.average(a, 1, w[0], True), np.average(a, 0)), A, B**2),
    "cumsum": (lambda a: (a.cumsum(), np.cumsum(a, 0), np.cumprod(a, -1), np.cumsum(a > 0, 1)), A),
    "cumulative": (lambda a: (np.cumulative_sum(a, axis=0, include_initial=True), np.cumulative_prod(a[0])), A),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


def test_integers_keep_numpys_types():
    def reduce(s, n):
        return s, n.max(0), n.min(), (n > 2).max(), n.prod(1), n.mean(), n.std(), n.cumsum(), n.argmin()

    check(reduce, 1.0, np.array([[3, 200, 1], [7, 1, 250]], np.uint8))


def test_numbers_and_lists_reduce():
    check(lambda x, y: (np.max([x, y]), np.mean((x, y)), np.min(x, -1), np.prod([x, y, 2]), np.std([x, y])), 1.5, -0.5)


def test_complex_moments():
    check(lambda a, b: ((a + 1j * b).mean(0), (a + 1j * b).std(), (a + 1j * b).prod(1), np.cumsum(a + 1j * b)), A, B)


def test_out_receives_the_result():
    def into(a, out):
        return np.max(a, 0, out=out[0]), a.mean(0, out=out[1]), np.cumsum(out[2], out=out[2])

    check(into, A, B)
    check_raises(ValueError, lambda a, out: a.sum(0, out=out), A, B)


def test_ties_share_the_gradient_evenly():
    rows = np.array([[2.0, 1.0, 2.0, 2.0], [-np.inf] * 4, [0.0, np.nan, 5.0, 1.0]])
    value, gradient = adlab.value_and_grad(lambda a: (a.max(1).sum(), a.max(1)), has_aux=True)(rows)
    np.testing.assert_array_equal(value[1], [2, -np.inf, np.nan])
    np.testing.assert_allclose(gradient, [[1 / 3, 0, 1 / 3, 1 / 3], [0.25] * 4, [0, 1, 0, 0]])


def test_argmax_finds_the_first_tie_or_nan():
    rows = np.array([[2.0, 1.0, 2.0, 1.0], [-np.inf] * 4, [0.0, np.nan, 5.0, np.nan]])
    check(lambda a: (a.argmax(1), a.argmin(1)), rows)


def test_products_through_zero():
    check(lambda a: (a.prod(), a.cumprod()), np.array([2.0, 0.0, 3.0]))


def test_std_of_a_constant_has_gradient_zero():
    np.testing.assert_array_equal(adlab.grad(lambda a: a.std())(np.ones(3)), 0)


def test_bad_input_raises_as_numpy_does():
    check_raises(ValueError, lambda a: a.max(where=a > 0), A)
    check_raises(ZeroDivisionError, lambda a: np.average(a, weights=a * 0), A)
    check_raises(TypeError, lambda a: np.average(a, weights=a[0]), A)
    check_raises(ValueError, lambda a: np.average(a, 0, a[0]), A)
