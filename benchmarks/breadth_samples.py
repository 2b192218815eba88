"""What `breadth.py` calls each NumPy function with, and why it leaves the others out.

A sample is a function of `f`, the function under test, and of the `DATA` that its other parameters name.
An `ndarray` method is called as a function of its array. A name without a module covers `numpy`,
`numpy.linalg`, `numpy.fft` and `ndarray` alike, unless the qualified name has an entry of its own.
"""

import numpy as np

_rng = np.random.default_rng(0)
DATA = {
    "x": 0.7,
    "v": _rng.normal(size=6),
    "w": _rng.normal(size=6),
    "unit": _rng.uniform(0.2, 0.8, 6),
    "other_unit": _rng.uniform(0.2, 0.8, 6),
    "m": _rng.normal(size=(4, 6)),
    "n": _rng.normal(size=(4, 6)),
    "square": _rng.normal(size=(4, 4)) + 3 * np.eye(4),
    "cube": _rng.normal(size=(2, 2, 4)),
}
MASK = np.array([True, False, True, True, False, True])
GAPS = np.where(MASK, 0, np.nan)
PICKS = np.array([2, 0, 2, 1, 1, 0])


def written(f, a, *args):
    f(a, *args)
    return a


def filled(a, values):
    a[...] = values
    return a


SAMPLES = {
    """
    amax amin max min sum prod mean std var ptp median average cumsum cumprod sort diff gradient ediff1d trapezoid
    array asarray asanyarray asarray_chkfinite ascontiguousarray asfortranarray asmatrix copy from_dlpack require
    atleast_1d atleast_2d atleast_3d ravel flatten transpose matrix_transpose flip fliplr flipud rot90 unstack
    diag diagflat diagonal trace tril triu zeros_like ones_like around round fix sinc i0 cov corrcoef
    tolist view byteswap conj conjugate norm vector_norm matrix_norm pinv svdvals cond
    fft ifft fft2 ifft2 fftn ifftn rfft irfft rfft2 irfft2 rfftn irfftn hfft ihfft fftshift ifftshift
    """: lambda f, m: f(m),
    """
    cumulative_sum cumulative_prod sort_complex vander poly roots polyder polyint histogram histogram_bin_edges
    unique unique_all unique_counts unique_inverse frombuffer
    """: lambda f, v: f(v),
    "unique_values": lambda f, v: np.sort(f(v)),
    "nansum nanprod nanmean nanstd nanvar nanmax nanmin nanmedian nancumsum nancumprod nan_to_num": (
        lambda f, m: f(m + GAPS)
    ),
    "append outer convolve correlate polyadd polysub polymul polyval meshgrid union1d setxor1d setdiff1d vdot": (
        lambda f, v, w: f(v, w)
    ),
    "inner kron vecdot broadcast_arrays tensordot": lambda f, m, n: f(m, n),
    "dot matmul": lambda f, m, n: f(m, n.T),
    "matvec": lambda f, m, v: f(m, v),
    "vecmat": lambda f, v, m: f(v, m.T),
    "cross": lambda f, m, n: f(m[:, :3], n[:, :3]),
    "einsum": lambda f, m, n: f("ij,kj->ik", m, n),
    "multi_dot": lambda f, m, n, v: f([m, n.T, m, v]),
    "concatenate stack hstack vstack row_stack dstack column_stack block bmat": lambda f, m, n: f([m, n]),
    "split array_split hsplit vsplit dsplit repeat tile roll pad expand_dims rollaxis": lambda f, cube: f(cube, 2),
    "swapaxes moveaxis": lambda f, cube: f(cube, 0, 2),
    "squeeze": lambda f, m: f(m[:1]),
    "reshape resize": lambda f, m: f(m, (3, 8)),
    "broadcast_to": lambda f, v: f(v, (2, 6)),
    "astype getfield": lambda f, m: f(m, np.float64),
    "to_device": lambda f, m: f(m, "cpu"),
    "item": lambda f, m: f(m, 3),
    "real imag angle": lambda f, v, w: f(v + 1j * w),
    "real_if_close": lambda f, v: f(v + 0j),
    "arccosh": lambda f, unit: f(1 + unit),
    "ldexp": lambda f, v: f(v, PICKS),
    "unwrap": lambda f, v: f(9 * v),
    "trim_zeros": lambda f, v: f(v * PICKS),
    "clip": lambda f, m, x: f(m, -x, x),
    "where": lambda f, v, w: f(MASK, v, w),
    "select": lambda f, v, w: f([v > 0, w > 0], [v, w]),
    "choose": lambda f, m: f(PICKS, m),
    "piecewise": lambda f, v: f(v, [v < 0, v > 0.5], [np.sin, np.exp, 2.0]),
    "numpy.compress extract": lambda f, v: f(MASK, v),
    "ndarray.compress": lambda f, v: f(v, MASK),
    "take delete": lambda f, v: f(v, PICKS),
    "take_along_axis": lambda f, m: f(m, PICKS[None], 0),
    "insert": lambda f, v, w: f(v, PICKS, w),
    "partition": lambda f, v: f(v, 2)[2],
    "percentile quantile": lambda f, m, x: f(m, x),
    "nanpercentile nanquantile": lambda f, m, x: f(m + GAPS, x),
    "bincount": lambda f, v: f(PICKS, v),
    "histogram2d": lambda f, v, w, unit: f(v, w, 3, weights=unit),
    "histogramdd": lambda f, m, unit: f(m[:2].T, 3, weights=unit),
    "intersect1d": lambda f, v: f(v, v[:3]),
    "apply_along_axis": lambda f, m: f(np.cumsum, 0, m),
    "apply_over_axes": lambda f, cube: f(np.sum, cube, (0, 2)),
    "interp": lambda f, v, unit, w: f(v, np.cumsum(unit) - 2, w),
    "polydiv": lambda f, v, w: f(v, w[:3]),
    "polyfit": lambda f, v, w: f(v, w, 2),
    "arange": lambda f, x: f(x, 5.0, x * x),
    "linspace logspace geomspace": lambda f, x: f(x, 2 * x, 5),
    "full kaiser fftfreq rfftfreq": lambda f, x: f(5, x),
    "full_like": lambda f, m, x: f(m, x),
    "empty_like": lambda f, m: filled(f(m), m),
    "fromfunction": lambda f, x: f(lambda i, j: i * x + j, (2, 3)),
    "fromiter": lambda f, v: f((item * item for item in v), float),
    "ix_": lambda f, v, w: f(v, w),
    "det slogdet inv": lambda f, square: f(square),
    "cholesky eigvalsh": lambda f, square: f(square @ square.T),
    "eigvals qr": lambda f, square: f(square),
    # A singular vector or an eigenvector is determined only up to a factor of modulus 1.
    "eig": lambda f, square: [np.abs(part) for part in f(square)],
    "eigh": lambda f, square: [np.abs(part) for part in f(square + square.T)],
    "svd": lambda f, m: [np.abs(part) for part in f(m, full_matrices=False)],
    "solve": lambda f, square, m: f(square, m),
    "lstsq": lambda f, m, v: f(m.T, v),
    "matrix_power": lambda f, square: f(square, 3),
    "tensorinv": lambda f, square: f(square.reshape(2, 2, 4)),
    "tensorsolve": lambda f, square, v: f(square.reshape(4, 2, 2), v[:4]),
    "copyto fill_diagonal": lambda f, m, v: written(f, m, v),
    "fill": lambda f, m, x: written(f, m, x),
    "put": lambda f, v, w: written(f, v, PICKS, w),
    "place putmask": lambda f, v, w: written(f, v, MASK, w),
    "put_along_axis": lambda f, m, v: written(f, m, PICKS[None], v, 0),
    "setfield": lambda f, m, x: written(f, m, x, np.float64),
    "ndarray.sort": lambda f, m: written(f, m),
    "ndarray.partition": lambda f, v: written(f, v, 2)[2],
    "ndarray.resize": lambda f, m: written(f, m.copy(), (3, 8)),
    # Not functions, so only in autograd's list.
    "r_ c_": lambda f, v, w: f[v, w],
    "__getitem__": lambda f, m: m[1:, PICKS],
}

UNARY, BINARY = (lambda f, unit: f(unit)), (lambda f, unit, other_unit: f(unit, other_unit))
"""For the elementwise ufuncs that have no sample above."""

EXCLUDED = {
    "returns only booleans, integers or indices": """
        all any allclose isclose array_equal array_equiv argmax argmin nanargmax nanargmin argsort argpartition
        argwhere nonzero flatnonzero count_nonzero lexsort searchsorted digitize isin iscomplex iscomplexobj isreal
        isrealobj isneginf isposinf isscalar isfortran iterable may_share_memory shares_memory ndim shape size
        matrix_rank diag_indices_from tril_indices_from triu_indices_from einsum_path
    """,
    "takes only shapes, counts, indices or bits": """
        empty zeros ones eye identity tri indices bartlett blackman hamming hanning diag_indices tril_indices
        triu_indices mask_indices unravel_index ravel_multi_index broadcast_shapes packbits unpackbits
    """,
    "takes or returns text, bytes or a file": """
        array2string array_repr array_str base_repr binary_repr format_float_positional format_float_scientific
        fromfile fromregex fromstring genfromtxt load loadtxt save savetxt savez savez_compressed
        dump dumps tobytes tofile tostring
    """,
    "is about dtypes": "can_cast common_type isdtype issubdtype min_scalar_type mintypecode promote_types result_type "
    "typename",
    "is about dates": "busday_count busday_offset datetime_as_string datetime_data is_busday",
    "returns a function or an iterator": "frompyfunc nested_iters",
    "reads or changes settings": """
        get_include get_printoptions set_printoptions printoptions getbufsize setbufsize geterr seterr geterrcall
        seterrcall info show_config show_runtime test setflags
    """,
}
