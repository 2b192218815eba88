import numpy as np
import pytest
from checker import normal, sweep

import adlab

A = normal(3, 4)


def soft(x, power=2):
    return x**power if x > 0 else np.sin(x)


soft_everywhere = np.vectorize(soft)
soft_with_options = np.vectorize(soft, otypes=[float], excluded=["power"])
CASES = {
    "along": (
        lambda a: (np.apply_along_axis(np.prod, 0, a), np.apply_along_axis(lambda v, s: v[:, None] * v * s, 0, a, 2)),
        A,
    ),
    "over": (lambda a: (np.apply_over_axes(np.sum, a, [0, -1]), np.apply_over_axes(np.cumsum, a, 1)), A),
    "vectorize": (lambda a: (np.vectorize(soft)(a), np.vectorize(lambda x, y: (x * y, x > y))(a, y=a[0])), A),
    "signature": (lambda a: np.vectorize(lambda v, s: v * v.sum() * s, signature="(n),()->(n)")(a, a[:, 0]), A),
    "vectorized outside": (lambda a: (soft_everywhere(a), soft_with_options(a, power=3)), A),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


def test_a_vectorized_closure_sees_its_variables_change():
    scale = 2.0
    scaled = np.vectorize(lambda x: scale * x)
    gradient = adlab.grad(lambda a: scaled(a).sum())
    np.testing.assert_array_equal(gradient(A), 2.0)
    scale = 3.0
    np.testing.assert_array_equal(gradient(A), 3.0)
