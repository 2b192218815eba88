"""The run-time arguments of a call. Each is made afresh from a short description, whose `repr` makes it again."""

import zlib
from dataclasses import dataclass

import numpy as np

DTYPES = ("f8", "f4", "c16", "c8", "i8", "i4", "i1", "u1", "u8", "?")
LAYOUTS = ("C", "F", "strided", "reversed", "rolled")
ORDINARY = ("normal", "unit", "above one", "definite", "sorted")
EDGES = ("ties", "zeros", "nan", "infinite", "huge", "tiny")


@dataclass(frozen=True)
class Input:
    dtype: str
    shape: tuple[int, ...]
    form: str = "C"
    """One of `LAYOUTS`, or "scalar" for NumPy's scalar, or "python" for a number or nested lists."""
    values: str = "normal"
    """One of `ORDINARY` or `EDGES`; or "index" or "count", which the sweep does not vary."""
    seed: int = 0

    def __repr__(self):
        return f"Input{(self.dtype, self.shape, self.form, self.values, self.seed)}"

    def make(self, change=None):
        """`change` is applied to the elements."""
        rng = np.random.default_rng([self.seed, zlib.crc32(self.values.encode())])
        dtype = np.dtype(self.dtype)
        elements = np.asarray(_elements(rng, dtype, self.shape, self.values)).astype(dtype)
        elements = np.asarray(change(elements), dtype) if change else elements
        if self.form in LAYOUTS:
            return _laid_out(elements, self.form)
        return elements[()] if self.form == "scalar" else elements.tolist()


def _elements(rng, dtype, shape, values):
    if values in ("index", "count"):
        return rng.integers(0, 3, shape) + (values == "count")
    if dtype.kind == "b":
        return rng.random(shape) < (0.0 if values == "zeros" else 0.6)
    if dtype.kind == "c":
        parts = np.empty(shape, dtype)
        parts.real, parts.imag = (_elements(rng, parts.real.dtype, shape, values) for _ in range(2))
        return parts + parts.mT.conj() if values == "definite" and _is_square(shape) else parts
    if dtype.kind == "f":
        return _reals(rng, np.finfo(dtype), shape, values)
    limits = np.iinfo(dtype)
    if values == "huge":
        return rng.choice(np.array([limits.min, limits.max, limits.max - 1, limits.max // 2 + 1, 1], dtype), shape)
    whole = np.ceil(3 * _reals(rng, np.finfo(float), shape, values if values in ORDINARY + EDGES[:2] else "normal"))
    return whole if limits.min else abs(whole)


def _reals(rng, limits, shape, values):
    normal = rng.normal(size=shape)
    match values:
        case "unit":
            return rng.uniform(0.1, 0.9, shape)
        case "above one":
            return rng.uniform(1.1, 3, shape)
        case "definite" if _is_square(shape):
            return normal @ normal.mT + np.eye(shape[-1])
        case "sorted":
            return np.sort(abs(normal), axis=None).reshape(shape)
        case "ties":
            return rng.choice([-1.0, 0.5, 1.0, 1.0, 2.0, 2.5], shape)
        case "huge" | "tiny":
            return normal * float(limits.max) ** (0.6 if values == "huge" else -0.6)
    special = {"zeros": [0.0, -0.0], "nan": [np.nan], "infinite": [np.inf, -np.inf]}.get(values)
    is_special = rng.random(shape) < (0.35 if shape else 0.75)
    return np.where(is_special, rng.choice(special, shape), normal) if special else normal


def _is_square(shape):
    return len(shape) > 1 and shape[-1] == shape[-2]


def _laid_out(elements, layout):
    shape, dtype = elements.shape, elements.dtype
    if layout in ("C", "F") or not shape:
        return elements.copy(order="F" if layout == "F" else "C")
    if layout == "strided":
        array = np.zeros([2 * n for n in shape], dtype)[(slice(None, None, 2),) * len(shape)]
    elif layout == "reversed":
        array = np.flip(np.zeros(shape, dtype, order="F"))
    else:
        array = np.moveaxis(np.zeros((*shape[1:], shape[0]), dtype), -1, 0)
    array[...] = elements
    return array
