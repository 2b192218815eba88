import numpy as np
import pytest
from checker import check, normal, sweep, uniform

A, X = normal(4, 5), np.cumsum(uniform(0.5, 1.5, 5))
CASES = {
    "diff": (lambda a: (np.diff(a), np.diff(a, 2, 0), np.diff(a > 0), np.diff(a, prepend=0, append=a[:, :1])), A),
    "ediff1d": (lambda a, s: (np.ediff1d(a), np.ediff1d(a, [s, 1], s)), A, 0.5),
    "gradient": (lambda a, h: (np.gradient(a), np.gradient(a, h, axis=0, edge_order=2)), A, 0.3),
    "trapezoid": (lambda a, x: (np.trapezoid(a, x), np.trapezoid(a, dx=0.1, axis=0), np.trapezoid(a, a * a)), A, X),
    "unwrap": (lambda a, p: (np.unwrap(4 * a), np.unwrap(a, 1.1, 0, period=p)), A, 1.3),
}


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


@pytest.mark.long
def test_gradient_on_an_uneven_grid():
    sweep(lambda a, x: (np.gradient(a.T, x, axis=0), np.gradient(a[0], x, edge_order=2)), A, X, edges=False)


def test_integers():
    check(lambda s, n: (s, np.diff(n), np.gradient(n, n * n), np.unwrap(n, period=4)), 1.0, np.array([0, 2, 5, 11, 12]))
