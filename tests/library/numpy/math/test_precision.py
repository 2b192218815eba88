import numpy as np
import pytest
from checker import normal, sweep

import adlab


def test_spacing_has_no_slope():
    sweep(lambda a: np.spacing(a * np.ones(1)), normal(5))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_spacing_is_exact(dtype):
    points = np.array([0.0, -0.0, 1.0, -1.0, 0.3, 1e30, np.inf, -np.inf, np.nan], dtype)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(adlab.jit(lambda a: np.spacing(a))(points), np.spacing(points), strict=True)
