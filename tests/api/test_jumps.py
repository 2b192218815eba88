"""`check` names what makes a function jump, and zeros that hide a slope. It says nothing of kinks."""

import math

import numpy as np
import pytest
from scipy.special import ndtr

import adlab
from adlab.api import checking
from adlab.api.probes import Budget

DRAWS = np.random.default_rng(1).standard_normal((2000, 10))
Z = DRAWS[:, 0].copy()


def barrier(sigma):
    paths = 100 * np.exp(np.cumsum(sigma * DRAWS / 10**0.5 - sigma**2 / 20, axis=1))
    payoffs = np.where(paths[:, -1] > 100, paths[:, -1] - 100, 0)
    return np.mean(payoffs * (paths.max(axis=1) < 120))


def payoff(price):
    return price - 100 if price > 100 else 0.0


def barrier_in_a_loop(sigma):
    rng, total = np.random.default_rng(0), 0.0
    for _ in range(30):
        price = 100.0
        for _ in range(4):
            price *= math.exp(sigma * rng.standard_normal())
            if price > 110:
                break
        else:
            total += payoff(price)
    return total


def kink_at_the_same_threshold(x):
    gain = x - 1 if x > 1 else 0.0
    return gain + (2.0 if x >= 1 else 0.0)


def jump_that_flips_a_kink(x):
    total = x
    for k in range(3):
        total = total if total > 0 else -0.5 * total
        if x * k > 1:
            total -= 10
    return total


@pytest.mark.parametrize(
    ("f", "x", "text"),
    [
        (barrier, 0.2, "paths.max(axis=1) < 120"),
        (barrier_in_a_loop, 0.06, "price > 110"),
        (kink_at_the_same_threshold, 1.03, "x >= 1"),
        (jump_that_flips_a_kink, 1.03, "x * k > 1"),
        (lambda x: x + np.mean(np.floor(x + Z)), 0.3, "np.floor(x + Z)"),
        (lambda x: x * int(10 * x), 0.52, "int(10 * x)"),
        (lambda x: x % 1.0, 2.05, "x % 1.0"),
        (lambda x: np.mean(x * np.sign(Z - x)), np.float32(0.5), "np.sign(Z - x)"),
        (lambda w: np.max(w) + w[0] * np.argmax(w), np.array([1.0, 1.02]), "np.argmax(w)"),
        (lambda p: np.mean((DRAWS @ p["w"] > 1) * p["w"][0]), {"w": np.ones(10)}, 'DRAWS @ p["w"] > 1'),
    ],
)
def test_the_place_that_jumps_is_named(f, x, text):
    report = adlab.check(f, x)
    (jump,) = report.jumps
    assert jump.at.text == text and not jump.is_search
    assert f"jumps where `{text}`" in str(report) and f"line {jump.at.file_line}" in str(report)


def test_the_numbers_are_those_of_plain_python():
    report = adlab.check(barrier, 0.2)
    (jump,) = report.jumps
    assert report
    assert jump.slope == pytest.approx((barrier(0.22) - barrier(0.18)) / 0.04)
    assert jump.gradient == pytest.approx((barrier(0.2 + 1e-8) - barrier(0.2 - 1e-8)) / 2e-8, rel=1e-5)
    assert adlab.check(kink_at_the_same_threshold, 1.03).jumps[0].size == pytest.approx(2)
    # With other paths the generator would be asked for more draws, so no slope can be given.
    assert adlab.check(barrier_in_a_loop, 0.06).jumps[0].slope is None


def newton(a):
    root = a
    while abs(root * root - a) > 1e-9:
        root = (root + a / root) / 2
    return root


def bisection(a, high=4.0, tolerance=1e-14):
    low = 0.0
    while high - low > tolerance:
        middle = (low + high) / 2
        if middle * middle < a:
            low = middle
        else:
            high = middle
    return low


def polished(a):
    root = adlab.stop_gradient(bisection(a))
    return root - (root * root - a) / (2 * root)


def ends_only_here(step):
    t = 0.0
    while t != 1.0:
        t += step
    return t


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: np.mean(np.where(x + Z > 0, x + Z, 0) + np.maximum(Z, x)), 0.2),
        (lambda x: payoff(x) + np.sort(x * Z)[5] + np.interp(x, [0, 102, 200], [0, 1, 9]), 101.0),
        (lambda x: np.sum(np.where(abs(Z - x) < 1, (Z - x) ** 2 / 2, abs(Z - x) - 0.5)), np.float32(0.5)),
        (lambda x: math.sqrt(x - 1) if x > 1 else 0.0, 1.05),
        (lambda x: abs(x - round(x)) + (x * Z + DRAWS[:, 1])[np.argmax(x * Z + DRAWS[:, 1])] + ndtr(x), 2.45),
        (newton, 2.0),
        (polished, 2.0),
    ],
)
def test_kinks_and_smooth_functions_get_no_remark(f, x):
    report = adlab.check(f, x)
    assert report and "jump" not in str(report) and not report.is_cut_short, report


@pytest.mark.parametrize("tolerance", [1e-14, 1e-6])
def test_a_bisection_whose_bracket_has_a_slope(tolerance):
    report = adlab.check(lambda a: a + bisection(a, a, tolerance), 2.0)
    assert [(jump.at.text, jump.is_search) for jump in report.jumps] == [("middle * middle < a", True)]
    assert report.jumps[0].slope == pytest.approx(1 + (2.2**0.5 - 1.8**0.5) / 0.4, rel=1e-4)
    assert "fault in adlab" not in str(report)


def test_a_chaotic_map_of_kinks_has_no_jump():
    def tent(x):
        for _ in range(30):
            x = 2 * x if x < 0.5 else 2 - 2 * x
        return x

    assert not adlab.check(tent, 0.3123).jumps


def test_a_loop_that_would_not_end_at_a_large_step():
    point = checking._run(adlab.grad(ends_only_here), (0.25,), {})
    assert checking.find_jumps(point, point.directions(), Budget(60, 1)) == ((), False)


def test_the_report_says_when_time_ran_out(monkeypatch):
    monkeypatch.setattr(checking, "_FOR_JUMPS", Budget(0, 10))
    assert "no time to try" in str(adlab.check(kink_at_the_same_threshold, 1.03))


def test_zero_times_infinity_that_hides_a_slope():
    report = adlab.check(lambda x: x[0] + np.sum(-(np.sin(np.sqrt(x)) ** 2) / 2), np.array([2.0, 0.0]))
    (found,) = report.cancelled
    assert (found.at.text, found.input, found.gradient) == ("np.sqrt(x)", "`x[1]`", 0)
    assert found.beside == pytest.approx(-0.5, rel=1e-3)
    assert "zero times infinity" in str(report)


@pytest.mark.parametrize(
    "f",
    [lambda x: x * np.sqrt(x), lambda x: abs(x) + 1 / (1 + np.exp(x + 1000)), lambda x: np.sum(np.sqrt(x * x + Z * Z))],
)
def test_zero_times_infinity_that_hides_nothing(f):
    assert not adlab.check(f, 0.0).cancelled


def softplus(x):
    return np.sum(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


@pytest.mark.parametrize(
    ("f", "place", "curvature"),
    [
        (lambda x: np.sum(np.where(x == 0, 1, np.sin(x) / x)) + softplus(x), "x == 0", 0.25 - 1 / 3),
        (lambda x: np.sum(np.where(x == 0, 1, np.sin(x) / x)), "x == 0", -1 / 3),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_kink_that_hides_curvature(f, place, curvature):
    report = adlab.check(f, np.zeros(6))
    assert report
    assert place in [at.text for at in report.lost_curvature.places]
    assert report.lost_curvature.differences == pytest.approx(curvature, rel=1e-3)
    assert "the second derivative is wrong here" in str(report)
    assert adlab.check(f, np.full(6, 0.1)).lost_curvature is None


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.linalg.norm(x) ** 2 + np.sum(np.abs(x) ** 3),
        lambda x: np.sum(np.maximum(x, 0) ** 2),
        lambda x: np.sum(np.abs(x) + x * x),
        lambda x: np.sum(np.abs(x) ** 4),
        softplus,
        lambda x: np.sum(np.abs(x) ** 2.5),
    ],
)
def test_a_kink_that_hides_no_curvature(f):
    assert adlab.check(f, np.zeros(6)).lost_curvature is None
