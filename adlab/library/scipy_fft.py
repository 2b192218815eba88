"""`scipy.fft`: NumPy's transforms under SciPy's signatures, and the cosine and sine transforms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.fft

from adlab.frontend.registry import constants, implements
from adlab.ir.errors import CompileError
from adlab.library import fft
from adlab.library.core import python_array, select, static, tabulate
from adlab.library.primitive import primitive

_INVERSE_TYPE = (0, 1, 3, 2, 4)
constants(type(scipy.fft.fft))  # These are dispatcher objects, not functions.


def _one_axis(transform: Any) -> Any:
    """`overwrite_x` and `workers` only permit things, and so change no result."""
    return lambda x, n=None, axis=-1, norm=None, overwrite_x=False, workers=None: transform(x, n, axis, norm)


def _many_axes(transform: Any, default: Any) -> Any:
    return lambda x, s=None, axes=default, norm=None, overwrite_x=False, workers=None: transform(x, s, axes, norm)


for _name, _transform in fft.TRANSFORMS.items():
    implements(getattr(scipy.fft, _name))(
        _one_axis(_transform) if _name.endswith("t") else _many_axes(_transform, (-2, -1) if "2" in _name else None)
    )


def _inverse_real(default: Any) -> Any:
    def function(
        x: Any, s: Any = None, axes: Any = default, norm: Any = None, overwrite_x: Any = False, workers: Any = None
    ) -> Any:
        """Where NumPy refuses a last axis of one element, SciPy keeps it."""
        x = np.asarray(x)
        if s is None:
            *others, last = (axis for _, axis in fft.lengths_and_axes(x.ndim, None, axes))
            s, axes = (*(x.shape[axis] for axis in others), max(2 * x.shape[last] - 2, 1)), (*others, last)
        return np.fft.irfftn(x, s, axes, norm)

    return function


implements(scipy.fft.irfft2)(_inverse_real((-2, -1)))
implements(scipy.fft.irfftn)(_inverse_real(None))
implements(scipy.fft.fftfreq)(fft.fftfreq)
implements(scipy.fft.rfftfreq)(fft.rfftfreq)
implements(scipy.fft.fftshift)(lambda x, axes=None: np.fft.fftshift(x, axes))
implements(scipy.fft.ifftshift)(lambda x, axes=None: np.fft.ifftshift(x, axes))


def _orthogonal_pullback(x: Any, is_sine: bool, kind: int, result: Any, adjoint: Any) -> Any:
    return (_orthogonal(adjoint, is_sine, _INVERSE_TYPE[kind]),)


@primitive(_orthogonal_pullback)
def _orthogonal(x: Any, is_sine: bool, kind: int) -> Any:
    return python_array(x.dtype, x.ndim, scipy.fft.dst if is_sine else scipy.fft.dct, x, kind, norm="ortho")


def _end_weights(x: Any, is_sine: bool, kind: int, weight: float) -> Any:
    """The terms that the plain transform counts half as often as the orthogonal one get `weight`."""
    n = x.shape[-1]
    first, last = not is_sine, is_sine != (kind == 1)
    return tabulate(n, lambda k: select(((k == 0) & first) | ((k == n - 1) & last), x.dtype.type(weight), 1))


def _trigonometric(x: Any, is_sine: bool, kind: int, norm: Any, orthogonalize: Any) -> Any:
    """Every variant is the orthogonal one, with the input or the output rescaled."""
    if x.dtype.kind == "c":
        raise CompileError("adlab has only real cosine and sine transforms", hint="transform each part on its own")
    is_plain = not (norm == "ortho" if orthogonalize is None else orthogonalize)
    if is_plain and kind in (1, 3):
        x = x * _end_weights(x, is_sine, kind, math.sqrt(0.5))
    y = _orthogonal(x, is_sine, kind)
    if is_plain and kind in (1, 2):
        y = y * _end_weights(y, is_sine, kind, math.sqrt(2))
    if norm == "ortho":
        return y
    size = math.sqrt(2 * (x.shape[-1] + (kind == 1) * (1 if is_sine else -1)))
    return y * (size if fft.opposite(norm) == "forward" else 1 / size)


def _register(name: str) -> None:
    is_inverse, is_sine = name.startswith("i"), name.endswith("st")

    def one_axis(
        x: Any,
        type: Any = 2,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        kind = static(type, "`type`")
        if kind not in (1, 2, 3, 4):
            raise ValueError("invalid transform type")
        kind, norm = (_INVERSE_TYPE[kind], fft.opposite(norm)) if is_inverse else (kind, norm)
        along = fft.along_axis(lambda a, n, norm: _trigonometric(fft.resized(a, n), is_sine, kind, norm, orthogonalize))
        return along(x, n, axis, norm)

    def many_axes(
        x: Any,
        type: Any = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        x = np.asarray(x)
        for n, axis in fft.lengths_and_axes(x.ndim, s, axes):
            x = one_axis(x, type, fft.whole_if_negative(n, x.shape[axis]), axis, norm, orthogonalize=orthogonalize)
        return x

    implements(getattr(scipy.fft, name))(one_axis)
    implements(getattr(scipy.fft, f"{name}n"))(many_axes)


for _name in ("dct", "idct", "dst", "idst"):
    _register(_name)
