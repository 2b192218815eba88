import numpy as np
import pytest
from checker import normal, sweep

import adlab

A, ODD = normal(3, 4), np.array([1.5, np.nan, np.inf, -np.inf, 0.0])
CASES = {
    "close": (lambda a: (np.isclose(a, a + 1e-9), np.isclose(a, 0, atol=0.5, equal_nan=True), np.allclose(a, a)), ODD),
    "equal": (
        lambda a: (np.array_equal(a, a), np.array_equal(a, a[0]), np.array_equiv(a, a.T), np.array_equiv(a[:1], a[0])),
        A,
    ),
    "kinds": (
        lambda a: (
            np.isposinf(a),
            np.isneginf(a),
            np.isscalar(a),
            np.isscalar(a[0]),
            np.iterable(a),
            np.iterable(a[0]),
        ),
        ODD,
    ),
    "nan_to_num": (
        lambda a, s: (np.nan_to_num(a, nan=s, posinf=9, neginf=-s), np.nan_to_num(a, False, 1, 2, 3)),
        ODD,
        0.5,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


def test_infinities_become_the_largest_floats():
    np.testing.assert_array_equal(adlab.jit(lambda a: np.nan_to_num(a))(ODD), np.nan_to_num(ODD))
