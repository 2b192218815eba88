"""The vectorised elementary functions, against the C library's in extended precision."""

import numpy as np
import pytest

import adlab


def samples(dtype):
    """Random bit patterns reach every exponent; the rest crowd where the functions are delicate."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    everywhere = np.frombuffer(rng.bytes(100_000 * info.bits // 8), dtype)
    crowded = [rng.uniform(-reach, reach, 20_000) for reach in (1e-3, 1, 10, 105, 750, 2e4, 3e8)]
    quarter_turns = np.arange(1, 5000) * (np.pi / 2)
    edges = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, np.log(info.max)]
    parts = [
        everywhere,
        *crowded,
        1 + crowded[0],
        quarter_turns,
        edges,
        np.nextafter(0, 1, dtype=dtype) * np.arange(99),
    ]
    return np.concatenate([np.asarray(part, dtype) for part in parts])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", [np.exp, np.log, np.log1p, np.tanh, np.sin, np.cos])
def test_within_three_ulp_everywhere(function, dtype):
    x = samples(dtype)
    compiled = adlab.jit(lambda x: function(x))
    got, exact = compiled(x), function(x.astype(np.longdouble))
    rounded = exact.astype(dtype)
    ordinary = np.isfinite(rounded) & (x != 0)
    np.testing.assert_array_equal(got[~ordinary], rounded[~ordinary])
    assert np.array_equal(np.signbit(got[x == 0]), np.signbit(rounded[x == 0]))
    assert (
        np.max(np.abs(got - exact)[ordinary] / np.spacing(np.abs(rounded[ordinary]) * dtype(0.999)).astype(exact.dtype))
        <= 3
    )
    # One element at a time takes the scalar form, which must give the same bits.
    np.testing.assert_array_equal([compiled(x[k : k + 1])[0] for k in range(0, len(x), 997)], got[::997])
