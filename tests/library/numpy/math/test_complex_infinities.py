"""Complex functions where a part is infinite or NaN."""

import cmath
import itertools

import numpy as np
import pytest
from agreement import outcome

import adlab

POINTS = np.array([complex(*parts) for parts in itertools.product([-np.inf, -1.0, 0.0, 2.0, np.inf, np.nan], repeat=2)])


@pytest.mark.parametrize("function", [np.exp, np.sqrt, lambda z: z ** np.full(len(z), 2 + 0j)])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_each_part_is_numpys(function, dtype):
    with np.errstate(all="ignore"):
        expected = function(POINTS.astype(dtype))
    found = adlab.jit(lambda z: function(z))(POINTS.astype(dtype))
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found.real, expected.real, rtol=1e-5, atol=1e-6)
    # C leaves the sign of this one open.
    signed = ~(np.isnan(POINTS.imag) & np.isinf(POINTS.real))
    np.testing.assert_allclose(found.imag[signed], expected.imag[signed], rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(abs(found.imag), abs(expected.imag), rtol=1e-5, atol=1e-6)


def test_cmath_raises_where_python_does():
    compiled = adlab.jit(lambda z: cmath.exp(z))
    assert [outcome(compiled, z)[1] for z in POINTS.tolist()] == [outcome(cmath.exp, z)[1] for z in POINTS.tolist()]
