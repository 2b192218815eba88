"""The Faddeeva function `wofz`, and the Voigt profile, which is its real part."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from adlab.library.broadcasting import map_elements
from adlab.library.core import detach, dtype_of_call, python_array, select
from adlab.library.primitive import primitive
from adlab.values.registry import implements

_ROOT_2, _ROOT_PI = math.sqrt(2), math.sqrt(math.pi)
_FAR = 8.0
"""Beyond this radius the terms of the exact slope cancel, and a short continued fraction has converged."""


@primitive(lambda z, w, adjoint: (adjoint * np.conjugate(2j / _ROOT_PI - 2 * z * w),))
def _faddeeva(z: Any) -> Any:
    return python_array(complex, 1, special.wofz, z)


def _near(z: Any) -> Any:
    return _faddeeva(np.ravel(z)).reshape(np.shape(z))


def _far_profile(u: Any, sigma: Any) -> Any:
    """wofz(u / (sigma * sqrt(2))) / (sigma * sqrt(2 * pi)), in a form that holds down to sigma = 0."""
    tail = u
    for k in range(16, 0, -1):
        tail = u - k * sigma * sigma / tail
    profile = 1j / math.pi / tail
    if sigma != 0:
        # The fraction misses the Gaussian, which is all of the real part on the real axis.
        z = u / (sigma * _ROOT_2)
        if z.imag < 1:
            profile = profile + select(z.imag < -1, 2.0, 1.0) * np.exp(-z * z) / (sigma * _ROOT_2 * _ROOT_PI)
    return profile


@implements(special.wofz)
def _wofz(z: Any) -> Any:
    dtype, z = dtype_of_call(special.wofz, z), np.asarray(z).astype(complex)

    def element(at: Any, value: Any) -> Any:
        like = value
        if (abs(at) > _FAR) & np.isfinite(at):
            like = _ROOT_PI * _far_profile(at, np.float64(1 / _ROOT_2))
        return dtype.type(detach(value, like))

    return map_elements(element, z, _near(z))


def _profile(u: Any, sigma: Any, w: Any) -> Any:
    if (u == 0) & (sigma == 0):
        return np.float64(math.inf)
    if np.isinf(u):
        return np.float64(0)
    if abs(u) > _FAR * _ROOT_2 * abs(sigma):
        return _far_profile(u, sigma).real
    return w.real / (sigma * _ROOT_2 * _ROOT_PI)


@implements(special.voigt_profile)
def _voigt_profile(x: Any, sigma: Any, gamma: Any) -> Any:
    if np.iscomplexobj(x) or np.iscomplexobj(sigma) or np.iscomplexobj(gamma):
        raise TypeError("voigt_profile is not supported for complex values")
    dtype = dtype_of_call(special.voigt_profile, x, sigma, gamma)
    u, sigma = np.asarray(x, float) + 1j * np.asarray(gamma, float), np.asarray(sigma, float)
    z = map_elements(lambda at, s: select(~(abs(at) >= 2 * _FAR * abs(s)), at / (s * _ROOT_2), 0), u, sigma)
    return map_elements(lambda at, s, w: dtype.type(_profile(at, s, w)), u, sigma, _near(z))
