"""A Python number takes the type of the arrays beside it, and raises if it does not fit."""

import numpy as np
import pytest

import adlab


@pytest.mark.parametrize("joined", [lambda a, n: np.r_[a, n], lambda a, n: np.c_[a[:1], n]])
def test_joining(joined):
    small = np.arange(3, dtype=np.int8)
    np.testing.assert_array_equal(adlab.jit(joined)(small, 127), joined(small, 127), strict=True)
    for function in joined, adlab.jit(joined):
        with pytest.raises(OverflowError):
            function(small, 255)


@pytest.mark.parametrize("point", [2, 0.5, np.float64(0.5)])
def test_the_point_of_a_series(point):
    def program(ends, point):
        return np.polynomial.Legendre(ends, ends, ends)(point)

    ends = np.array([-1, 2], np.float32)
    np.testing.assert_allclose(adlab.jit(program)(ends, point), program(ends, point), rtol=1e-6, strict=True)
