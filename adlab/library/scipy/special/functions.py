"""The elementwise functions of `scipy.special`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.special

from adlab.ir.errors import CompileError, UnsupportedValue
from adlab.ir.ops import SPECIAL
from adlab.library.broadcasting import map_elements
from adlab.library.core import detach, python_array, scalar_op, select, static
from adlab.library.numpy.math.kernels import polynomial
from adlab.library.primitive import primitive
from adlab.library.scipy.special import bessel_orders, elliptic, faddeeva, incomplete, relatives, softmax, waves  # noqa: F401
from adlab.library.ufuncs import kernel
from adlab.values.registry import implements

special: Any = scipy.special
_EXPREL_SERIES = tuple(1 / math.factorial(k + 1) for k in range(12))


def _native(op: str) -> Any:
    return lambda *operands: scalar_op(op, np.float64(operands[0]), *operands[1:])


_WITH_KERNELS = "zeta gammainc gammaincc betainc betaincc stdtr ellipkinc ellipeinc jv yv iv ive kv kve"
for _name in SPECIAL - set(_WITH_KERNELS.split()):
    kernel(getattr(special, _name), kinds="f")(_native(_name))
for _name, _op in {"gamma": "tgamma", "yn": "yv", "kn": "kv", "expn": "expn"}.items():
    kernel(getattr(special, _name), kinds="f" if _name == "gamma" else "i")(_native(_op))
for _name in "erf erfc exp2 expm1 log1p cbrt".split():
    kernel(getattr(special, _name), kinds="f")(_name)
kernel(special.exp10, kinds="f")(lambda x: np.power(10, x))
kernel(special.cosm1, kinds="f")(lambda x: -2 * np.sin(x / 2) ** 2)
kernel(special.ndtr, kinds="f")(lambda x: special.erfc(-x / math.sqrt(2)) / 2)
kernel(special.log_expit, kinds="f")(lambda x: -np.logaddexp(0, -x))
kernel(special.chdtr, kinds="f")(lambda df, x: special.gammainc(df / 2, x / 2))
kernel(special.chdtrc, kinds="f")(lambda df, x: special.gammaincc(df / 2, x / 2))
implements(special.softplus)(lambda x: np.logaddexp(0, x))


@kernel(special.gammaln, kinds="f")
def _gammaln(x: Any) -> Any:
    return select(x != -math.inf, scalar_op("lgamma", np.float64(x)), x)  # The C library's is positive there.


@kernel(special.logit, kinds="f")
def _logit(p: Any) -> Any:
    """Near a half, the odds would round to 1."""
    return np.log1p((2 * p - 1) / (1 - p)) if 0.3 < p < 0.65 else np.log(p / (1 - p))


@kernel(special.expit, kinds="f")
def _expit(x: Any) -> Any:
    """The exponential never overflows, and so neither does its derivative."""
    small = np.exp(select(x > 0, -x, x))
    return select(x <= 0, small, 1) / (1 + small)


def _times_logarithm(x: Any, logarithm: Any, y: Any) -> Any:
    """Zero where x is. The slope by x is still the logarithm there, and so may be infinite."""
    product = x * logarithm
    return detach(select((x != 0) | (y != y), product, 0), product)


kernel(special.xlogy, kinds="f")(lambda x, y: _times_logarithm(x, np.log(y), y))
kernel(special.xlog1py, kinds="f")(lambda x, y: _times_logarithm(x, np.log1p(y), y))


@kernel(special.entr, kinds="f")
def _entr(x: Any) -> Any:
    return select(~(x < 0), -special.xlogy(x, x), -math.inf)


def _divergence(x: Any, y: Any, rest: Any) -> Any:
    is_outside = ((x < 0) | (y < 0) | ((y == 0) & (x > 0))) & (x == x) & (y == y)
    ratio = x / y
    is_in_range = (ratio > 1e-30) & (ratio < 1e30)
    logarithm = np.log(select(is_in_range, ratio, x)) - np.log(select(~is_in_range, y, 1))
    return select(~is_outside, _times_logarithm(x, select(y != 0, logarithm, math.inf), y) + rest, math.inf)


kernel(special.rel_entr, kinds="f")(lambda x, y: _divergence(x, y, 0))
kernel(special.kl_div, kinds="f")(lambda x, y: _divergence(x, y, y - x))


@kernel(special.huber, kinds="f")
def _huber(delta: Any, r: Any) -> Any:
    return select(~(delta < 0), select(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2)), math.inf)


@kernel(special.pseudo_huber, kinds="f")
def _pseudo_huber(delta: Any, r: Any) -> Any:
    """Over the larger of the two, so that the slope by `delta` does not cancel."""
    is_near = abs(r) < delta
    far = delta * r * r / select((delta != 0) | (r != 0), np.hypot(delta, r) + delta, 1)
    loss = select(is_near, r * r / (np.hypot(1, r / select(is_near, delta, 1)) + 1), far)
    return select(~(delta < 0), loss, math.inf)


@kernel(special.exprel, kinds="f")
def _exprel(x: Any) -> Any:
    """A series near zero, where the quotient's derivatives cancel."""
    is_small = abs(x) < 0.1
    return select(is_small, polynomial(x, _EXPREL_SERIES), np.expm1(x) / select(~is_small & (x != math.inf), x, 1))


def box_cox(logarithm: Any, power: Any) -> Any:
    """The quotient has no slope by the power at 0, and far from there the product's slope cancels."""
    product = select((power != 0) | ~np.isinf(logarithm), power * logarithm, 0)
    if 80 < product < math.inf:  # The quotient may still be finite.
        return np.exp(product / 2) / power * np.exp(product / 2)
    return np.expm1(product) / power if abs(product) > 1 else logarithm * special.exprel(product)


def box_cox_logarithm(y: Any, power: Any) -> Any:
    """The inverse of `box_cox`."""
    product = select((power != 0) | ~np.isinf(y), power * y, 0)
    logarithm = np.log(abs(power)) + np.log(abs(y)) if product == math.inf else np.log1p(product)
    return logarithm / power if abs(logarithm) > 1 else y / special.exprel(logarithm)


kernel(special.boxcox, kinds="f")(lambda x, power: box_cox(np.log(x), power))
kernel(special.boxcox1p, kinds="f")(lambda x, power: box_cox(np.log1p(x), power))
kernel(special.inv_boxcox, kinds="f")(lambda y, power: np.exp(box_cox_logarithm(y, power)))
kernel(special.inv_boxcox1p, kinds="f")(lambda y, power: np.expm1(box_cox_logarithm(y, power)))


@implements(special.zeta)
def _zeta(x: Any, q: Any = None) -> Any:
    if q is None or np.iscomplexobj(x):
        raise CompileError("adlab has only the real Hurwitz zeta function", hint="for x > 1, write `zeta(x, 1)`")
    dtype = np.result_type(np.add(x, q), 1.0)
    return map_elements(lambda s, offset: dtype.type(scalar_op("zeta", np.float64(s), offset)), x, q)


@primitive(lambda z, branch, w, adjoint: (adjoint / np.conjugate(z + np.exp(w)),))
def _lambert(z: Any, branch: Any) -> Any:
    return python_array(complex, 1, special.lambertw, z, branch)


@implements(special.lambertw)
def _lambertw(z: Any, k: Any = 0) -> Any:
    z = np.asarray(z, complex)
    return _lambert(z.ravel(), int(k)).reshape(z.shape)[()]


@implements(special.polygamma)
def _polygamma(n: Any, x: Any) -> Any:
    def element(order: Any, at: Any) -> Any:
        if order == 0:
            return special.psi(np.float64(at))
        return np.power(-1.0, order + 1) * special.gamma(order + 1.0) * special.zeta(order + 1.0, np.float64(at))

    return np.asarray(map_elements(element, n, x))


@implements(special.multigammaln)
def _multigammaln(a: Any, d: Any) -> Any:
    if np.floor(d) != d:
        raise ValueError("d should be a positive integer (dimension)")
    if d < 1:
        raise UnsupportedValue("adlab's `multigammaln` needs a positive dimension")
    if np.any(np.less_equal(a, (d - 1) / 2)):
        raise ValueError("condition a > 0.5 * (d-1) not met")
    total = np.zeros(np.shape(a)) + d * (d - 1) / 4 * math.log(math.pi)
    for j in range(int(d)):
        total = total + special.gammaln(np.subtract(a, j / 2))
    return total


def _require_inexact(exact: Any, extend: str = "zero") -> None:
    if static(exact, "`exact`") or extend != "zero":
        raise CompileError("adlab does not support `exact` or `extend`", hint="use the `math` module's function")


@implements(special.factorial)
def _factorial(n: Any, exact: Any = False, extend: str = "zero") -> Any:
    _require_inexact(exact, extend)
    if np.asarray(n).dtype.kind == "b":
        raise ValueError("Unsupported data type for `n` in factorial: bool")
    if np.iscomplexobj(n):
        raise ValueError("`factorial` of a complex number needs `extend='complex'`")
    return map_elements(lambda k: select(~(k < 0), special.gamma(k + 1), 0), np.float64(n))


@implements(special.comb)
def _comb(N: Any, k: Any, *, exact: Any = False, repetition: Any = False) -> Any:
    _require_inexact(exact)
    if static(repetition, "`repetition`"):
        return np.where(np.equal(k, 0) & np.greater_equal(N, 0), 1, _comb(np.add(N, k) - 1, k))[()]
    return map_elements(lambda n, r: select((r <= n) & (r >= 0), special.binom(n, r), 0), np.asarray(N), np.asarray(k))


@implements(special.perm)
def _perm(N: Any, k: Any, exact: Any = False) -> Any:
    _require_inexact(exact)
    return map_elements(
        lambda n, r: select((r <= n) & (r >= 0), special.poch(n - r + 1, r), 0), np.asarray(N), np.asarray(k)
    )


def _recurrence(n: Any, first: Any, following: Any) -> Any:
    """The polynomial of degree n, from that of degree 1 and `following(k, p[k], p[k - 1])`."""
    previous, current = np.float64(1), np.float64(first)
    for k in range(1, n):
        previous, current = current, following(k, current, previous)
    return select((n > 0) | np.isnan(current), current, n == 0)


@kernel(special.eval_legendre, kinds="i")
def _legendre(n: Any, x: Any) -> Any:
    n = select(n < 0, -n - 1, n)
    return select(n != 0, _recurrence(n, x, lambda k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1)), 1)


@kernel(special.eval_chebyt, kinds="i")
def _chebyshev_t(n: Any, x: Any) -> Any:
    return _recurrence(abs(n), x, lambda k, p, q: 2 * x * p - q)


@kernel(special.eval_chebyu, kinds="i")
def _chebyshev_u(n: Any, x: Any) -> Any:
    return select(n != -1, np.sign(n + 1) * _recurrence(abs(n + 1) - 1, 2 * x, lambda k, p, q: 2 * x * p - q), 0)


@kernel(special.eval_hermite, kinds="i")
def _hermite(n: Any, x: Any) -> Any:
    return select(n >= 0, _recurrence(n, 2 * x, lambda k, p, q: 2 * (x * p - k * q)), math.nan)


@kernel(special.eval_hermitenorm, kinds="i")
def _hermite_norm(n: Any, x: Any) -> Any:
    return select(n >= 0, _recurrence(n, x, lambda k, p, q: x * p - k * q), math.nan)


@kernel(special.eval_genlaguerre, kinds="i")
def _laguerre(n: Any, alpha: Any, x: Any) -> Any:
    value = _recurrence(n, 1 + alpha - x, lambda k, p, q: ((2 * k + 1 + alpha - x) * p - (k + alpha) * q) / (k + 1))
    return select(alpha > -1, value, math.nan)


kernel(special.eval_laguerre, kinds="i")(lambda n, x: _laguerre(n, 0.0, x))


@kernel(special.eval_gegenbauer, kinds="i")
def _gegenbauer(n: Any, alpha: Any, x: Any) -> Any:
    return _recurrence(n, 2 * alpha * x, lambda k, p, q: (2 * (k + alpha) * x * p - (k + 2 * alpha - 1) * q) / (k + 1))
