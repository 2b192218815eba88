"""`np.fft`. NumPy does each transform along one axis, and the adjoint of a transform is another one."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adlab.frontend.registry import implements
from adlab.library.core import normal_axis, python_array, select, static, tabulate
from adlab.library.layouts import joined_order
from adlab.library.primitive import primitive


def opposite(norm: str | None) -> str:
    """The `norm` under which the inverse transform scales as the forward one does under this."""
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError('Invalid norm value; should be "backward", "ortho" or "forward".')
    return "ortho" if norm == "ortho" else "backward" if norm == "forward" else "forward"


def as_inexact(a: Any) -> Any:
    a = np.asarray(a)
    return a if a.dtype.kind in "fc" else a.astype(np.float64)


def resized(a: Any, n: Any) -> Any:
    """Cut, or padded with zeros, to length n along the last axis."""
    if n is None:
        return a
    if n < 1:
        raise ValueError("Invalid number of FFT data points specified.")
    result, kept = np.zeros((*a.shape[:-1], n), a.dtype), min(n, a.shape[-1])
    result[..., :kept] = a[..., :kept]
    return result


def _multiplicity(n: Any, dtype: Any) -> Any:
    """How often each term of a half spectrum stands in the whole one."""
    return tabulate(n // 2 + 1, lambda k: select((k == 0) | (2 * k == n), dtype.type(1), 2))


def _complex_pullback(a: Any, inverse: bool, norm: str, result: Any, adjoint: Any) -> Any:
    whole = _complex_transform(adjoint, not inverse, opposite(norm))
    return (whole if a.dtype.kind == "c" else whole.real,)


@primitive(_complex_pullback)
def _complex_transform(a: Any, inverse: bool, norm: str) -> Any:
    return python_array(np.result_type(a, 1j), a.ndim, np.fft.ifft if inverse else np.fft.fft, a, norm=norm)


def _real_pullback(a: Any, norm: str, result: Any, adjoint: Any) -> Any:
    n = a.shape[-1]
    return (_real_inverse(adjoint * (1 / _multiplicity(n, a.dtype)), n, opposite(norm)),)


@primitive(_real_pullback)
def _real_transform(a: Any, norm: str) -> Any:
    return python_array(np.result_type(a, 1j), a.ndim, np.fft.rfft, a, norm=norm)


def _real_inverse_pullback(a: Any, n: Any, norm: str, result: Any, adjoint: Any) -> Any:
    return (_real_transform(adjoint, opposite(norm)) * _multiplicity(n, result.dtype),)


@primitive(_real_inverse_pullback)
def _real_inverse(a: Any, n: Any, norm: str) -> Any:
    """`a` has n // 2 + 1 terms."""
    return python_array(a.real.dtype, a.ndim, np.fft.irfft, a, n, norm=norm)


def _irfft(a: Any, n: Any, norm: Any) -> Any:
    a = a.astype(np.result_type(a, 1j), copy=False)
    if n is None:
        return _real_inverse(a, 2 * (a.shape[-1] - 1), norm)
    return _real_inverse(resized(a, n // 2 + 1), n, norm)


def _rfft(a: Any, n: Any, norm: Any) -> Any:
    if a.dtype.kind == "c":
        raise TypeError("the input of a real transform must be real")
    return _real_transform(resized(a, n), norm)


def stored(result: Any, out: Any) -> Any:
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError("output array has wrong shape.")
    return np.positive(result, out=out)


def along_axis(transform: Any) -> Any:
    """From `transform(a, n, norm)`, which works on the last axis."""

    def function(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
        a = as_inexact(a)
        axis = normal_axis(axis, a.ndim)
        result = transform(a.swapaxes(axis, -1), None if n is None else operator.index(n), norm)
        return stored(result.swapaxes(axis, -1), out)

    return function


fft = along_axis(lambda a, n, norm: _complex_transform(resized(a, n), False, norm))
ifft = along_axis(lambda a, n, norm: _complex_transform(resized(a, n), True, norm))
rfft = along_axis(_rfft)
irfft = along_axis(_irfft)
hfft = along_axis(lambda a, n, norm: _irfft(np.conjugate(a), n, opposite(norm)))
ihfft = along_axis(lambda a, n, norm: np.conjugate(_rfft(a, n, opposite(norm))))


def lengths_and_axes(rank: int, s: Any, axes: Any) -> Any:
    """A (length, axis) pair for each transform. A length may be None, or -1 for the whole axis."""
    lengths = None if s is None else tuple(s) if np.ndim(s) else (s,)
    if axes is None:
        axes = range(rank) if lengths is None else range(-len(lengths), 0)
    axes = static(axes if np.ndim(axes) else (axes,), "`axes`")
    if lengths is not None and len(lengths) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    return tuple(zip((None,) * len(axes) if lengths is None else lengths, axes, strict=True))


def whole_if_negative(n: Any, extent: Any) -> Any:
    return None if n is None else int(select(n == -1, extent, n))


def _along_axes(last: Any, others: Any, default_axes: Any) -> Any:
    def function(a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None, out: Any = None) -> Any:
        a = np.asarray(a)
        shape, steps = a.shape, lengths_and_axes(a.ndim, s, axes)
        plan = tuple(zip((*(others,) * (len(steps) - 1), last), steps, strict=False))
        # The real side of a real transform is along the last axis.
        for transform, (n, axis) in plan if last is irfft else plan[::-1]:
            a = transform(a, whole_if_negative(n, shape[axis]), axis, norm)
        return stored(a, out)

    return function


def _keeping_order(transform: Any) -> Any:
    """NumPy lays the result out like the operand. One in C order is spared the copy that this takes."""

    def function(a: Any, *args: Any, **kwargs: Any) -> Any:
        a = np.asarray(a)
        result, out = transform(a, *args, **kwargs), args[3] if len(args) > 3 else kwargs.get("out")
        if out is not None or joined_order(a) == tuple(range(a.ndim)):
            return result
        return stored(result, np.empty_like(a, result.dtype, shape=result.shape))

    return function


TRANSFORMS = {"fft": fft, "ifft": ifft, "rfft": rfft, "irfft": irfft, "hfft": hfft, "ihfft": ihfft}
for _name, _others in {"fft": fft, "ifft": ifft, "rfft": fft, "irfft": ifft}.items():
    TRANSFORMS[f"{_name}2"] = _along_axes(TRANSFORMS[_name], _others, (-2, -1))
    TRANSFORMS[f"{_name}n"] = _along_axes(TRANSFORMS[_name], _others, None)
for _name, _transform in TRANSFORMS.items():
    implements(getattr(np.fft, _name))(_keeping_order(_transform))


def _shift(direction: int) -> Any:
    def function(x: Any, axes: Any = None) -> Any:
        x = np.asarray(x)
        for _, axis in lengths_and_axes(x.ndim, None, axes):
            x = np.roll(x, direction * (x.shape[axis] // 2), axis)
        return x

    return function


implements(np.fft.fftshift)(_shift(1))
implements(np.fft.ifftshift)(_shift(-1))


def _frequency_step(n: Any, d: Any) -> Any:
    if not isinstance(n, (int, np.integer)):
        raise ValueError("n should be an integer")
    return 1.0 / (n * d)


@implements(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    step = _frequency_step(n, d)
    return (np.arange(n) - n * (2 * np.arange(n) >= n)) * step


@implements(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    return _frequency_step(n, d) * np.arange(n // 2 + 1)
