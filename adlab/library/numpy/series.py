"""`numpy.polynomial`: series in six bases, with the lowest degree first.

Each basis is given by its recurrence: the polynomial of degree n + 1 from those of degrees n and n - 1; and by
its slopes: how much of the polynomial of degree i is in the derivative of that of a higher degree j.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from adlab.ir.errors import CompileError
from adlab.library.core import normal_axis, static, tabulate
from adlab.library.numpy.polynomials import PolynomialObject, fit_columns, fit_points, order_of
from adlab.library.python.entries import refuse_if_reached
from adlab.values.registry import as_seen, imitates, implements, method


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
    if np.asarray(x).dtype.kind in "bu":  # NumPy computes with them as they are, which wraps round.
        raise CompileError("adlab does not evaluate a series at unsigned integers", hint="convert them to floats")
    if isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "i" and _may_wrap(x, len(c)):
        refuse_if_reached("NumPy may overflow on a series at integers this large", "convert them to floats")
    for n, term in _basis(recurrence, np.asarray(x, total.dtype)[()], len(c)):
        total = total + c[n] * term
    return total


def _may_wrap(x: Any, terms: Any) -> Any:
    return np.any(2 * (np.abs(x.astype(float)) + terms) > np.iinfo(x.dtype.str).max)


def _vandermonde(recurrence: Any, x: Any, deg: Any) -> Any:
    if deg < 0:
        raise ValueError("deg must be non-negative")
    x = np.atleast_1d(x) + 0.0
    result = np.empty((deg + 1, *x.shape), x.dtype)
    for n, term in _basis(recurrence, x, deg + 1):
        result[n] = term
    return np.moveaxis(result, 0, -1)


def _derivative(slopes: Any, c: Any, m: Any, scl: Any, axis: Any) -> Any:
    c = _coefficients(c)
    axis = normal_axis(axis, c.ndim)
    c = np.moveaxis(c, axis, -1).copy()
    vanishes, zeros = order_of(m) >= c.shape[-1], c[..., :1] * 0
    for _ in range(order_of(m)):
        count, weight = c.shape[-1], c.real.dtype.type
        weights = tabulate((count, count - (count > 1)), lambda j, i: weight((j > i) * slopes(i, j)))  # noqa: B023
        c = np.sum(np.where(weights != 0, c[..., None], 0) * weights, -2) * scl  # A NaN reaches only its own terms.
    if vanishes:
        c[...] = zeros
    return np.moveaxis(c, -1, axis)


class _Series(PolynomialObject):
    """`np.polynomial.Polynomial` and its kin, which map `domain` onto `window` before they evaluate."""

    def __init__(self, basis: Any, coef: Any, domain: Any, window: Any) -> None:
        if np.asarray(coef).dtype.kind == "b":
            raise ValueError("Coefficient arrays have no common type")
        self._basis, self.coef = basis, _coefficients(coef).copy()
        self.domain, self.window = _coefficients(domain).copy(), _coefficients(window).copy()
        if self.coef.ndim != 1 or len(self.coef) == 0:
            raise ValueError("Coefficient array is empty or not 1-d")
        if self.domain.shape != (2,) or self.window.shape != (2,):
            raise ValueError("Domain or window has wrong number of elements.")

    def __real__(self) -> Any:
        return as_seen(type(self))(self.coef, self.domain, self.window)

    def mapparms(self) -> Any:
        (a, b), (c, d) = self.domain, self.window
        return (b * c - a * d) / (b - a), (d - c) / (b - a)

    def __call__(self, x: Any) -> Any:
        offset, scale = self.mapparms()
        x = x if np.isscalar(x) else np.asarray(x)
        return _value(self._basis[0], offset + scale * x, self.coef, True)

    def deriv(self, m: Any = 1) -> Any:
        coef = _derivative(self._basis[1], self.coef, m, self.mapparms()[1], 0)
        real_class: Any = type(self)  # In compiled code, an imitation has the type of what it imitates.
        return real_class(coef, self.domain, self.window)

    def degree(self) -> Any:
        return len(self.coef) - 1


def _register(module: Any, prefix: str, cls: Any, recurrence: Any, slopes: Any) -> None:
    interval = tuple(map(float, cls.domain))

    @imitates(cls)
    class Series(_Series): ...

    @implements(cls)
    def series(coef: Any, domain: Any = None, window: Any = None) -> Any:
        intervals = (interval if given is None else given for given in (domain, window))
        return Series((recurrence, slopes), coef, *intervals)

    @method(cls, "__call__")
    def call_outside_object(p: Any, arg: Any) -> Any:
        return series(p.coef, p.domain, p.window)(arg)

    @implements(getattr(module, f"{prefix}der"))
    def derivative(c: Any, m: Any = 1, scl: Any = 1, axis: Any = 0) -> Any:
        return _derivative(slopes, c, m, scl, axis)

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


_register(polynomial, "poly", polynomial.Polynomial, _power, lambda i, j: (j == i + 1) * j)
_register(chebyshev, "cheb", chebyshev.Chebyshev, _chebyshev, lambda i, j: (j - i) % 2 * (2 if i else 1) * j)
_register(legendre, "leg", legendre.Legendre, _legendre, lambda i, j: (j - i) % 2 * (2 * i + 1))
_register(hermite, "herm", hermite.Hermite, _hermite, lambda i, j: (j == i + 1) * 2 * j)
_register(hermite_e, "herme", hermite_e.HermiteE, _hermite_e, lambda i, j: (j == i + 1) * j)
_register(laguerre, "lag", laguerre.Laguerre, _laguerre, lambda i, j: -1)
