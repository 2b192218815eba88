"""The special functions of diffraction and scattering: Fresnel, sine and cosine integrals, Airy, and spherical."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from adlab.ir.errors import CompileError
from adlab.library.broadcasting import map_elements
from adlab.library.core import detach, dtype_of_call, python_array, scalar_op, select, static
from adlab.library.primitive import primitive
from adlab.values.registry import constants, implements


def _real(x: Any) -> Any:
    x = np.asarray(x)
    if x.dtype.kind == "c":
        raise CompileError("adlab has this special function for real arguments only", hint="pass a real array")
    return x.astype(float)


def _times(adjoint: Any, slope: Any) -> Any:
    """An output that nothing uses adds nothing, even where its slope is infinite."""
    return map_elements(lambda g, factor: scalar_op("scale", g, factor), adjoint, slope)


def _stacked(ufunc: Any, x: Any) -> Any:
    return np.stack(ufunc(x))


def _several_outputs(ufunc: Any, slopes: Any) -> None:
    """`slopes(x, outputs)` has the derivative of each output."""
    count = ufunc.nout

    def pullback(x: Any, outputs: Any, adjoints: Any) -> Any:
        return (sum(tuple(_times(adjoints[k], slope) for k, slope in enumerate(slopes(x, outputs)))),)

    @primitive(pullback)
    def special_function(x: Any) -> Any:
        return python_array(float, 2, _stacked, ufunc, x)

    positions = tuple(range(count))

    @implements(ufunc)
    def function(x: Any) -> Any:
        x, dtype = _real(x), np.result_type(np.asarray(x), np.float32)
        outputs = special_function(x.ravel())
        return tuple(outputs[k].astype(dtype).reshape(x.shape)[()] for k in positions)


_several_outputs(special.fresnel, lambda x, _: (np.sin(math.pi / 2 * x * x), np.cos(math.pi / 2 * x * x)))
_several_outputs(special.sici, lambda x, _: (np.sinc(x / math.pi), np.cos(x) / x))
_several_outputs(special.airy, lambda x, out: (out[1], x * out[0], out[3], x * out[2]))


def _spherical_bessel(function: Any, below: int, above: int) -> None:
    """The slope is a weighted mean of the neighbouring orders, whose signs are `below` and `above`."""
    narrowest = function(0, np.ones(1, np.float32)).dtype  # Only some of them keep single precision.

    def slope(n: Any, z: Any) -> Any:
        lower = _times(below * n / (2 * n + 1), spherical_bessel(np.maximum(n - 1, 0), z))
        return lower + above * (n + 1) / (2 * n + 1) * spherical_bessel(n + 1, z) + np.where(n < 0, math.nan, 0)

    @primitive(lambda n, z, value, adjoint: (_times(adjoint, slope(n, z)),))
    def spherical_bessel(n: Any, z: Any) -> Any:
        return python_array(float, 1, function, n, z)

    def own_slope(n: Any, z: Any) -> Any:
        """SciPy's value, which holds at a pole too."""
        return map_elements(detach, python_array(float, 1, function, n, map_elements(detach, z), True), slope(n, z))

    @implements(function)
    def broadcast(n: Any, z: Any, derivative: Any = False) -> Any:
        dtype = np.result_type(np.asarray(z), narrowest)
        if np.asarray(n).dtype.kind in "fc":
            raise CompileError("adlab needs an integer for the order", hint="convert it with `int`")
        n, z = np.broadcast_arrays(np.asarray(n).astype(int), _real(z))
        evaluate = own_slope if static(derivative, "`derivative`") else spherical_bessel
        return evaluate(n.flatten(), z.flatten()).astype(dtype).reshape(z.shape)[()]


_spherical_bessel(special.spherical_jn, 1, -1)
_spherical_bessel(special.spherical_yn, 1, -1)
_spherical_bessel(special.spherical_in, 1, 1)
_spherical_bessel(special.spherical_kn, -1, -1)


def _normalised_legendre(n: Any, m: Any, theta: Any) -> Any:
    """For 0 <= m <= n. It is a polynomial in the sine and the cosine, and so has slopes at the poles."""
    sine, cosine = np.sin(theta), np.cos(theta)
    sine = select(sine >= 0, sine, -sine)
    previous, current = np.float64(0), np.float64(0.5 / math.sqrt(math.pi))
    for k in range(1, m + 1):
        current = -np.sqrt(1 + 0.5 / k) * sine * current
    step = np.float64(1)
    for k in range(m + 1, n + 1):
        last, step = step, np.sqrt((4 * k * k - 1) / (k * k - m * m))
        previous, current = current, step * (cosine * current - previous / last)
    return current


@implements(special.sph_harm_y)
def _sph_harm_y(n: Any, m: Any, theta: Any, phi: Any, *, diff_n: Any = 0) -> Any:
    if static(diff_n, "`diff_n`") != 0:
        raise CompileError("adlab does not support `diff_n`", hint="take the derivative with `adlab.jvp`")
    if np.asarray(n).dtype.kind not in "iu" or np.asarray(m).dtype.kind not in "iu":
        raise TypeError("the degree and the order must be integers")

    def element(degree: Any, order: Any, polar: Any, azimuth: Any) -> Any:
        degree, order = np.int64(degree), np.int64(order)
        size = select(abs(order) <= degree, _normalised_legendre(degree, abs(order), polar), 0)
        size = select((order < 0) & (order % 2 == 1), -size, size)
        return dtype.type(size * np.exp(1j * (order * azimuth)))

    angles = _real(theta), _real(phi)
    dtype = dtype_of_call(special.sph_harm_y, n, m, theta, phi)
    return map_elements(element, n, m, *angles)


constants(type(special.sph_harm_y))
