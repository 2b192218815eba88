"""LAPACK counts in 32 bits. Each matrix here is one number broadcast, so it takes no memory."""

import numpy as np
import pytest
from numpy import linalg as la

import adlab
from adlab.library.numpy.linalg import routines


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda a: la.eigh(a)[1], (32_768, 32_768)),
        (lambda a: la.svd(a)[0], (24_000, 24_000)),
        (lambda a: la.qr(a)[1], (200, 70_000_000)),
    ],
)
def test_a_size_past_32_bits_raises(function, shape):
    compiled = adlab.jit(lambda x, shape: function(np.broadcast_to(x, shape)))
    with pytest.raises(ValueError, match="too large for LAPACK"):
        compiled(1.0, shape)
    small = (1, 1)
    np.testing.assert_allclose(compiled(2.0, small), function(np.full(small, 2.0)))


def test_a_dimension_is_not_truncated():
    @adlab.jit
    def doubled(count):
        x = np.ones(3)
        routines.call("dscal", count, np.float64(2), x, 1)
        return x

    assert doubled(2).tolist() == [2, 2, 1]
    with pytest.raises(ValueError, match="4,294,967,298"):
        doubled(2**32 + 2)
