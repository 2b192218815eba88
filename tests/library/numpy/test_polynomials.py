import numpy as np
import pytest
from checker import check, normal, sweep
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

import adlab

CASES = {
    "polyval": lambda p, q: (np.polyval(p, q), np.polyval(p, 2.0), np.polyval([1, 2], q)),
    "arithmetic": lambda p, q: (np.polyadd(p, q), np.polysub(q, p), np.polymul(p, q)),
    "calculus": lambda p, q: (np.polyder(p, 2), np.polyint(p), np.polyint(p, 2, q), np.poly(q)),
    "series": lambda c, x: (polynomial.polyval(x, c), chebyshev.chebval(x, c), legendre.legval(0.3, c)),
}
VARIANTS = {
    "polydiv": lambda p, q: (np.polydiv(p, q), np.polydiv(q, p), np.polydiv(p, 2)),
    "other bases": lambda c, x: (hermite.hermval(x, c), hermite_e.hermeval(x, c), laguerre.lagvander(x, 3)),
    "two variables": lambda c, x: (
        polynomial.polyval2d(x, x * x, c.reshape(2, 3)),
        legendre.leggrid2d(x, x[:2], c.reshape(2, 3)),
    ),
    "poly1d": lambda p, x: ((np.poly1d(p) * np.poly1d(x, True) - 1).deriv()(x), (-np.poly1d(x) + p).integ().c),
    "classes": lambda c, x: (polynomial.Polynomial(c)(x), chebyshev.Chebyshev(c, [-3, 4 + x[0]]).deriv(2)(x)),
    "derivatives": lambda c, x: (
        polynomial.polyder(c.reshape(2, 3), 1, x[0], 1),
        legendre.legder(c),
        hermite.hermder(c),
        hermite_e.hermeder(x, 4),
        laguerre.lagder(c, 2),
    ),
    "polyfit": lambda y, _: np.polyfit(np.sin(y) + np.arange(6), y, 2, w=y * y + 1, cov=True),
    "polyfit of columns": lambda y, _: np.polyfit(np.arange(6), np.c_[y, y * y], 1, full=True)[:2],
    "chebfit": lambda y, _: chebyshev.chebfit(np.linspace(-1, 1, 6), y, 3),
    "roots": lambda p, _: np.roots(np.r_[0, p, 0]),
    "poly of a matrix": lambda p, _: np.poly(p[:4].reshape(2, 2) * [[1, 9], [-9, 1]]),
}


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(CASES[name], normal(6), normal(3))


@pytest.mark.long
@pytest.mark.parametrize("name", VARIANTS)
def test_variants_match_numpy(name):
    if name == "polydiv":
        # In single precision NumPy keeps rounding errors as leading terms of the remainder.
        check(VARIANTS[name], normal(6), normal(3))
    else:
        # adlab raises for a product of empty `poly1d`s, which NumPy takes as zero.
        sweep(VARIANTS[name], normal(6), normal(3), edges=name != "poly1d")


def test_poly1d_has_a_derivative_by_a_leading_zero():
    check(lambda p: np.poly1d(p)(1.5), np.array([0.0, 1.0, 2.0]))


def test_a_method_that_is_not_implemented_is_refused():
    with pytest.raises(adlab.CompileError, match="polynomial object"):
        adlab.grad(lambda c: polynomial.Polynomial(c).trim()(0.5))(normal(3))


@pytest.mark.long
def test_roots_have_a_derivative_by_a_trailing_zero():
    check(lambda p: np.sort(np.roots(p)), np.array([1.0, -3.0, 2.0, 0.0]))


def test_a_series_at_narrow_integers_agrees_or_is_refused():
    compiled, c = adlab.jit(lambda x, c: chebyshev.chebval(x, c)), np.array([0.5, 1.0, -2.0, 0.25])
    np.testing.assert_allclose(compiled(np.int8([3, -40]), c), chebyshev.chebval([3.0, -40.0], c))
    with pytest.raises(adlab.CompileError, match="overflow"):
        compiled(np.int8([3, 100]), c)
