import numpy as np
import pytest
from checker import check, normal, sweep, uniform
from scipy import special as sp

import adlab

X, POSITIVE = np.array([-2.5, 0.0, 0.7, 4.0]), uniform(0.4, 3, 4)
ORDERS = np.arange(4)[:, None]

CASES = {
    "faddeeva": (
        lambda x, y: (sp.wofz(x), sp.wofz(x + 1j * y), sp.wofz(9 + y - 0.5j * x), sp.voigt_profile(9 * x, y, 0.5)),
        *(X, POSITIVE),
    ),
    "voigt": (sp.voigt_profile, 5 * X, POSITIVE, uniform(0.1, 2, 2, 1)),
    "several outputs": (lambda x, y: (sp.fresnel(x), sp.airy(x), sp.sici(x)[0], sp.sici(y), sp.sici(-y)), X, POSITIVE),
    "spherical bessel": (
        lambda n, x, y: (sp.spherical_jn(n, x), sp.spherical_yn(n, y), sp.spherical_jn(n, x, derivative=True)),
        *(ORDERS, X, POSITIVE),
    ),
    "modified spherical": (lambda x, y: (sp.spherical_in(2, x), sp.spherical_kn(1, y)), X, POSITIVE),
    "harmonics": (sp.sph_harm_y, ORDERS[..., None], np.arange(-4, 4)[:, None], POSITIVE * [1, -1, 1, 1], normal(4)),
    "elliptic": (
        lambda phi, m: (sp.ellipkinc(phi, m), sp.ellipeinc(phi, m)),
        *(np.array([0.7, 0, np.pi / 2, -2.5, 7]), np.array([[0.9], [0], [-3]])),
    ),
    "integrals": (
        lambda n, y: (sp.expn(n, y), sp.expn(2, y), sp.spence(y), sp.spence(1 + y - y[0])),
        ORDERS,
        POSITIVE / 4,
    ),
    "degrees": (lambda x: (sp.sindg(40 * x), sp.cosdg(40 * x), sp.tandg(9 * x), x * sp.gammasgn(x + 0.1)), X),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_scipy(name):
    sweep(*CASES[name])


def test_numbers():
    def functions(x):
        return sp.airy(x), sp.wofz(x), sp.voigt_profile(x, 1, x), sp.spherical_jn(1, x), sp.sph_harm_y(2, 1, x, x)

    check(functions, 0.8)


@pytest.mark.long
def test_the_voigt_profile_has_the_slopes_of_its_limits():
    slopes = adlab.grad(lambda p: np.log(sp.voigt_profile(p[0], p[1], p[2])))
    for x in (3.0, 20.0):
        np.testing.assert_allclose(slopes(np.array([x, 1, 0]))[:2], [-x, x * x - 1], rtol=1e-10)
    for sigma in (0, 1e-7):
        np.testing.assert_allclose(slopes(np.array([2.0, sigma, 1])), [-0.8, 0.88 * sigma, 0.6], rtol=1e-10)
    widths = np.array([0.0, 1.0])
    check(sp.voigt_profile, np.array([0, 1, np.inf, np.nan]), widths[:, None], widths[:, None, None], gradient=False)


@pytest.mark.long
def test_second_derivatives_satisfy_the_differential_equations():
    def curvature(function):
        return adlab.hvp(lambda x: function(x).sum())(X, np.ones(4))

    np.testing.assert_allclose(curvature(lambda x: sp.airy(x)[0]), X * sp.airy(X)[0])
    np.testing.assert_allclose(curvature(lambda x: sp.wofz(x).real), (4 * X * X - 2) * np.exp(-X * X))
    np.testing.assert_allclose(
        curvature(lambda x: sp.spherical_jn(0, x)), (2 * sp.spherical_jn(2, X) - np.sinc(X / np.pi)) / 3
    )
    np.testing.assert_allclose(
        curvature(lambda x: sp.ellipeinc(x, 0.5)), -np.sin(2 * X) / np.sqrt(16 - 8 * np.sin(X) ** 2)
    )


def test_forward_mode_at_a_pole_of_the_other_output():
    _, tangent = adlab.jvp(lambda x: sp.sici(x)[0], (X,), (np.ones(4),))
    np.testing.assert_allclose(tangent, np.sinc(X / np.pi))


def test_a_harmonic_has_a_slope_at_the_pole():
    assert adlab.grad(lambda theta: sp.sph_harm_y(1, 1, theta, 0.0).real)(0.0) == pytest.approx(-np.sqrt(3 / 8 / np.pi))


@pytest.mark.parametrize("function", [lambda x: sp.airy(x + 1j)[0], lambda x: sp.sph_harm_y(1, 1, x, x, diff_n=1)[0]])
def test_what_is_missing_is_refused(function):
    with pytest.raises(adlab.CompileError):
        adlab.grad(lambda x: function(x).real)(1.0)
