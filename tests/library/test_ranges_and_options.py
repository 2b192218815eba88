"""Formulas of our own keep the range of NumPy's and SciPy's, and their options and types."""

import os
import subprocess
import sys

import numpy as np
import pytest
from checker import check, check_raises, normal
from scipy import linalg, signal, special, stats

import adlab

GRID = np.arange(1.0, 13.0).reshape(3, 4)
SPD = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, 0.2], [0.5, 0.2, 2.0]])
GAPPY = np.array([1.0, np.nan, 2, 3, np.inf, 4, 5, 6])
TENTHS = np.arange(11, dtype=np.float32) / 10


def two_by_two(x):
    return np.array([[x[0], x[1]], [x[2], x[3]]])


VALUES = {
    "inverse": (
        lambda x: np.linalg.inv(two_by_two(x)),
        [[1e200, 0, 0, 1e200], [1e-200, 3e-200, 2e-200, 0], [np.inf, 0, 0, 2], [0, 1, 2, 3.0]],
    ),
    "determinant": (lambda x: np.linalg.det(two_by_two(x)), [[1e200] * 4, [2e154, 1.9e154, 1.9e154, 2e154]]),
    "length": (lambda x: linalg.norm(x), [[3e200, 4e200], [3e-200, 4e-200], [0.0, 0.0]]),
    "exponential": (
        lambda a: linalg.expm(a),
        [
            [[1, 1e17], [0, -1]],
            [[-1e9, 0], [1e9, -1]],
            [[1, 1e12], [1e-12, -1]],
            [[-np.inf, 0], [0, 1]],
            [[0, 1e30], [0, 0]],
        ],
    ),
    "moving average": (lambda x: signal.lfilter([0.5, 0.5], [2.0], x), [GAPPY]),
    "recursive filter": (lambda x: signal.lfilter([0.5, 0.5], [1.0, 0.0], x), [GAPPY]),
    "valid convolution": (lambda x: signal.convolve2d(x[:2, :2], x, "valid", fillvalue=3), [GRID]),
    "betaincc": (lambda x: special.betaincc(0.01, 1.0, x), [1e-20]),
    "rel_entr": (lambda x: special.rel_entr(x, x[::-1]), [[1e200, 1e-300]]),
    "complex division": (lambda z: (1 + 2j) / z, [[complex(np.inf, 1), complex(0, -np.inf)]]),
    "edges": (
        lambda x: (np.histogram2d(x, x, 10, ((0, 1), (0, 1)))[0], np.histogram2d(x, x, 10)[0]),
        [TENTHS],
    ),
    "multinomial": (lambda p: stats.multinomial.logpmf([1, 2, 3], 6, p), [[0.2, 0.3, 0.4], [0.2, 0.3, 0.5]]),
    "cho_factor": (lambda a: linalg.cho_factor(a)[0], [SPD]),
    "lstsq": (lambda a: linalg.lstsq(a, np.ones(4), cond=0.5)[1], [GRID.T]),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", VALUES)
def test_values_at_the_edges(name):
    function, inputs = VALUES[name]
    compiled = adlab.jit(function)
    for x in map(np.array, inputs):
        x = x * 1.0 if x.dtype.kind == "i" else x
        np.testing.assert_allclose(compiled(x), function(x), 1e-9, strict=True)


def test_a_singular_two_by_two_raises():
    for x in ([0.0, 1, 0, 2], [1.0, 2, 2, 4]):
        check_raises(np.linalg.LinAlgError, lambda x: np.linalg.inv(two_by_two(x)), np.array(x))


@pytest.mark.parametrize("is_lower", [True, False])
def test_exponential_of_a_stiff_decay_chain(is_lower):
    def amounts(rates):
        a = np.array([[-rates[0], 0, 0], [rates[0], -1.3e16, 0], [0, 1.3e16, -rates[1]]])
        return linalg.expm(a if is_lower else a.T)

    check(amounts, np.array([0.9, 0.2]))


@pytest.mark.long
def test_stiff_exponential_in_forward_mode_and_second_order():
    def left(rate):
        return linalg.expm(np.array([[-rate, 0.0], [rate, -1.3e16]]))[0, 0]

    assert adlab.jvp(left, (0.9,), (1.0,))[1] == pytest.approx(-np.exp(-0.9))
    assert adlab.grad(adlab.grad(left))(0.9) == pytest.approx(np.exp(-0.9))


@pytest.mark.long
def test_a_normal_distribution_on_a_subspace():
    line = np.array([1.0, 3.0])
    frozen = stats.multivariate_normal(np.zeros(2), np.outer(line, line) / 10, allow_singular=True)

    def densities(t, scale):
        inside = stats.multivariate_normal.logpdf(t * line, None, scale * np.outer(line, line), True)
        return frozen.logpdf(t * line), frozen.pdf(t * line[::-1]), inside

    check(densities, 0.1, 2.0)


@pytest.mark.long
def test_columns_with_gaps_are_masked_after_a_solve():
    b = np.where(np.arange(12).reshape(3, 4) == 5, np.nan, normal(3, 4))
    is_complete = ~np.isnan(b).any(0)

    def solved(a):
        x = np.linalg.solve(a, b) + linalg.solve_triangular(a, b, check_finite=False)
        return (x + linalg.solve_banded((1, 1), a + 3, b, check_finite=False))[:, is_complete]

    check(solved, SPD)


@pytest.mark.long
def test_real_results_stay_real():
    def total(a):
        return np.trace(linalg.sqrtm(a)) + np.trace(linalg.logm(a)) + np.sum(np.linalg.eigvals(a))

    check(total, np.array([[2.0, 0.3], [0.1, 3.0]]))
    root = adlab.jit(lambda a: linalg.sqrtm(a))
    for a in (SPD, -SPD, SPD):
        np.testing.assert_allclose(root(a), linalg.sqrtm(a), atol=1e-12, strict=True)


@pytest.mark.long
def test_results_have_scipys_layout():
    def flattened(a, b):
        solutions = linalg.solve_triangular(a, b), linalg.cho_solve((a, True), b), linalg.solve_banded((1, 1), a, b)
        factors = linalg.cholesky(a), linalg.lu_factor(a)[0], linalg.eigh(a)[1], linalg.qr(a)[0], linalg.svd(b)[2]
        return [x.ravel("K") for x in (*solutions, *factors, linalg.solve(a, b), linalg.lu(a)[2])]

    a, b = SPD + np.tril(SPD), normal(3, 3)
    for got, want in zip(adlab.jit(flattened)(a, b), flattened(a, b), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-12)


def test_special_functions_with_the_array_api_on(tmp_path):
    """SciPy then wraps its ufuncs in Python functions."""
    script = tmp_path / "user.py"
    script.write_text(
        "import adlab\nfrom scipy import special\n"
        "assert abs(adlab.grad(lambda x: special.gammaln(x))(1.5) - special.psi(1.5)) < 1e-12\n"
    )
    subprocess.run([sys.executable, script], env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True, timeout=120)
