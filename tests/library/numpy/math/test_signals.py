import numpy as np
import pytest
from checker import Checker, check, normal, sweep, uniform

import adlab

KNOTS = np.array([-1.0, -0.3, 0.4, 1.1])


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolution_for_every_parity_and_order_of_lengths(mode):
    checker = Checker(lambda a, v: (np.convolve(a, v, mode), np.correlate(a, v, mode)), (0, 1))
    for n in range(6):
        for m in range(6):
            checker((normal(n), normal(m, seed=1)), may_raise=True)


def test_convolution_of_other_types():
    sweep(lambda a, v: (np.convolve(a, [1, 2]), np.correlate(a, v * (1 + 2j), "same")), normal(5), normal(3))


@pytest.mark.long
def test_interp_by_points_knots_and_values():
    # NumPy's versions disagree on no points and no knots.
    sweep(lambda x, xp, fp: np.interp(x, xp, fp), normal(3, 4), KNOTS, normal(4), edges=False)
    sweep(lambda x: (np.interp(x, KNOTS, KNOTS**2), np.interp(x, KNOTS[:1], [2.0])), normal(3, 4))


def test_interp_keywords():
    def variants(x, xp, fp):
        return np.interp(x, xp, fp, x[0], 2), np.interp(x[0], xp, fp * 1j), np.interp(x, xp, fp, period=1.7)

    check(variants, uniform(-3, 3, 9), KNOTS, normal(4))


def test_interp_of_values_that_are_not_finite():
    x = np.array([np.nan, -1.0, -0.5, 0.0, 0.4, 1.0, 1.1, np.inf])
    check(lambda x, fp: np.interp(x, KNOTS, fp), x, np.array([np.inf, np.inf, 1.0, -np.inf]), gradient=False)


def test_interp_at_a_knot_has_the_slope_of_a_segment():
    values = normal(4)
    slopes = np.diff(values) / np.diff(KNOTS)
    gradient = adlab.grad(lambda x: np.interp(x, KNOTS, values).sum())(KNOTS)
    assert gradient == pytest.approx(slopes[[0, 1, 2, 2]])


def test_windows():
    def windows(count, beta):
        return np.bartlett(count), np.hanning(count), np.hamming(count), np.blackman(count), np.kaiser(count, beta)

    checker = Checker(windows, (1,))
    for count in (0, 1, 2, 7):
        checker((count, 3.0))
