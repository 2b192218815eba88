"""Complex arithmetic, spelled out on real and imaginary parts so that AD needs no rules for it."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.library.core import scalar_op
from adlab.library.ufuncs import kernel


def pair(real: Any, imag: Any) -> Any:
    return scalar_op("complex", real, imag)


@kernel(np.positive, kinds="c")
def _positive(z: Any) -> Any:
    return z


@kernel(np.negative, kinds="c")
def _negative(z: Any) -> Any:
    return pair(-z.real, -z.imag)


@kernel(np.conjugate, kinds="c")
def _conjugate(z: Any) -> Any:
    return pair(z.real, -z.imag)


@kernel(np.subtract, kinds="c")
def _subtract(z: Any, w: Any) -> Any:
    return pair(z.real - w.real, z.imag - w.imag)


@kernel(np.multiply, kinds="c")
def _multiply(z: Any, w: Any) -> Any:
    return pair(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


@kernel(np.divide, kinds="c")
def _divide(z: Any, w: Any) -> Any:
    size = abs(w)  # Scaling first keeps the square from overflowing.
    turned = z * pair(w.real / size, -w.imag / size)
    return pair(turned.real / size, turned.imag / size)


@kernel(np.absolute, kinds="c")
def _absolute(z: Any) -> Any:
    return np.hypot(z.real, z.imag)


@kernel(np.equal, kinds="c")
def _equal(z: Any, w: Any) -> Any:
    return (z.real == w.real) & (z.imag == w.imag)


@kernel(np.not_equal, kinds="c")
def _not_equal(z: Any, w: Any) -> Any:
    return (z.real != w.real) | (z.imag != w.imag)


@kernel(np.exp, kinds="c")
def _exp(z: Any) -> Any:
    size = np.exp(z.real)
    return pair(size * np.cos(z.imag), size * np.sin(z.imag))
