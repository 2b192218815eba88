"""`numpy.polynomial`: series in six bases, with the lowest degree first.

Each basis is given by its recurrence: the polynomial of degree n + 1 from those of degrees n and n - 1.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from adlab.frontend.registry import implements
from adlab.ir.errors import CompileError
from adlab.library.core import static
from adlab.library.polynomials import fit_columns, fit_points


def _power(n: Any, x: Any, now: Any, before: Any) -> Any:
    return x * now


def _chebyshev(n: Any, x: Any, now: Any, before: Any) -> Any:
    return (2 if n else 1) * x * now - before


def _legendre(n: Any, x: Any, now: Any, before: Any) -> Any:
    return ((2 * n + 1) * x * now - n * before) / (n + 1)


def _hermite(n: Any, x: Any, now: Any, before: Any) -> Any:
    return 2 * (x * now - n * before)


def _hermite_e(n: Any, x: Any, now: Any, before: Any) -> Any:
    return x * now - n * before


def _laguerre(n: Any, x: Any, now: Any, before: Any) -> Any:
    return ((2 * n + 1 - x) * now - n * before) / (n + 1)


def _basis(recurrence: Any, x: Any, count: Any) -> Iterator[Any]:
    before, now = x * 0, x * 0 + 1
    for n in range(count):
        yield n, now
        before, now = now, recurrence(n, x, now, before)


def _coefficients(c: Any) -> Any:
    c = np.atleast_1d(c)
    return c if c.dtype.kind in "fc" else c.astype(float)


def _value(recurrence: Any, x: Any, c: Any, tensor: Any) -> Any:
    c, x = _coefficients(c), np.asarray(x) if isinstance(x, tuple | list) else x
    c = c[(..., *(None,) * np.ndim(x))] if tensor and c.ndim > 1 else c
    total = c[0] * 0 + x * 0
    if recurrence is _power:
        return np.polyval(c[::-1], np.asarray(x, total.dtype))
    for n, term in _basis(recurrence, np.asarray(x, total.dtype)[()], len(c)):
        total = total + c[n] * term
    return total


def _vandermonde(recurrence: Any, x: Any, deg: Any) -> Any:
    if deg < 0:
        raise ValueError("deg must be non-negative")
    x = np.atleast_1d(x) + 0.0
    result = np.empty((deg + 1, *x.shape), x.dtype)
    for n, term in _basis(recurrence, x, deg + 1):
        result[n] = term
    return np.moveaxis(result, 0, -1)


def _register(module: Any, prefix: str, recurrence: Any) -> None:
    @implements(getattr(module, f"{prefix}val"))
    def value(x: Any, c: Any, tensor: Any = True) -> Any:
        return _value(recurrence, x, c, tensor)

    @implements(getattr(module, f"{prefix}val2d"))
    def value_2d(x: Any, y: Any, c: Any) -> Any:
        if np.shape(x) != np.shape(y):
            raise ValueError("x, y are incompatible")
        return _value(recurrence, np.asarray(y), _value(recurrence, np.asarray(x), c, True), False)

    @implements(getattr(module, f"{prefix}grid2d"))
    def grid_2d(x: Any, y: Any, c: Any) -> Any:
        return _value(recurrence, y, _value(recurrence, x, c, True), True)

    @implements(getattr(module, f"{prefix}vander"))
    def vandermonde(x: Any, deg: Any) -> Any:
        return _vandermonde(recurrence, x, deg)

    @implements(getattr(module, f"{prefix}fit"))
    def fit(x: Any, y: Any, deg: Any, rcond: Any = None, full: Any = False, w: Any = None) -> Any:
        if np.ndim(deg):
            raise CompileError(
                "adlab does not support a list of degrees", hint="use `np.linalg.lstsq` on those columns"
            )
        x, rcond = fit_points(x, deg, rcond)
        coefficients, details, _ = fit_columns(_vandermonde(recurrence, x, deg), np.asarray(y) + 0.0, rcond, w)
        return (coefficients, list(details)) if static(full, "`full`") else coefficients


_register(polynomial, "poly", _power)
_register(chebyshev, "cheb", _chebyshev)
_register(legendre, "leg", _legendre)
_register(hermite, "herm", _hermite)
_register(hermite_e, "herme", _hermite_e)
_register(laguerre, "lag", _laguerre)
