"""`adlab.check` tells right from wrong, a kink from either, and names who is to blame."""

import math

import numpy as np
import pytest

import adlab

X = np.linspace(0.2, 1.7, 6)


@adlab.custom_vjp
def careless_square(x):
    return x * x


careless_square.defvjp(lambda x: (x * x, x), lambda x, g: (g * x,))


def test_a_wrong_rule_is_named_with_the_inputs_that_it_spoils():
    def model(p, x):
        return p["a"] * x + careless_square(p["b"])

    report = adlab.check(lambda p, x: np.sum(model(p, x) ** 2), {"a": 0.3, "b": X}, X)
    assert not report and report.culprit == "careless_square"
    assert "p['b']" in str(report) and "p['a']" not in str(report)


def test_elements_of_a_small_array_are_named():
    report = adlab.check(lambda m: m[0, 0] + careless_square(m[1, 0]), np.ones((2, 2)))
    assert [c.where for c in report.comparisons if c.verdict == "wrong"] == ["m[1, 0]"]


def test_the_innermost_plain_function_is_named():
    def inner(x, k):
        return k * x * adlab.stop_gradient(x)

    assert adlab.check(lambda x: np.sum(np.exp(inner(x, k=-1.0))), X).culprit == "inner"


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_right_gradient_is_accepted_and_the_arguments_are_left(dtype):
    def f(x, scale, rng):
        x *= scale
        return np.sum(np.log(x) * rng.normal(size=6))

    x, rng = X.astype(dtype), np.random.default_rng(0)
    report = adlab.check(f, x, 1e-6, rng, argnums=(0, 1))
    assert report and not report.kinks, report
    assert (x == X.astype(dtype)).all()
    assert rng.normal() == np.random.default_rng(0).normal()


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-5), (np.float32, 2e-2)])
def test_a_small_error_is_seen_in_either_dtype(dtype, error):
    def f(x):
        return np.sum(np.sin(x) + error * adlab.stop_gradient(x))

    assert not adlab.check(f, X[:3].astype(dtype))


def test_single_precision_inside_a_function_of_doubles():
    report = adlab.check(lambda x: float(np.sum(np.sin(x.astype(np.float32)))), X[:3])
    assert report and not report.kinks, report


@pytest.mark.parametrize("kind", [float, np.float32])
@pytest.mark.parametrize(
    "f", [lambda x: abs(x), lambda x: max(x, 0.0), lambda x: x + np.floor(x), lambda x: max(x, 0.0) + 5 * x * x + 1]
)
def test_a_kink_is_not_a_wrong_gradient(f, kind):
    report = adlab.check(f, kind(0))
    assert report and report.kinks == ["x"], report


def test_a_kink_does_not_excuse_a_wrong_gradient():
    assert adlab.check(lambda x: abs(x - 1) + careless_square(x), 1.0).culprit == "careless_square"


def heron(a):
    root = a
    while abs(root * root - a) > 1e-12:
        root = (root + a / root) / 2
    return root


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: max(x, 0.0) - max(-x, 0.0), 0.0),
        (lambda x: 1.0 if x == 0 else (math.exp(x) - 1) / x, 0.0),
        (heron, 1.0),
    ],
)
def test_a_special_path_through_a_smooth_function(f, x):
    report = adlab.check(f, x)
    assert not report and not report.kinks
    assert "special path" in str(report) and "fault in adlab" not in str(report)


def bisect(a):
    low, high = 0.0, 10.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if middle * middle < a else (low, middle)
    return low


@pytest.mark.parametrize("f", [bisect, lambda x: x + bisect(2 * x)])
def test_a_lost_derivative_is_explained_at_its_line(f):
    report = adlab.check(f, 2.0)
    assert report.culprit == "bisect"
    assert "only through a comparison" in str(report) and "middle * middle < a" in str(report)
    assert "fault in adlab" not in str(report)


def test_nobody_is_blamed_for_a_function_that_is_not_repeatable():
    rng = np.random.default_rng(0)
    report = adlab.check(lambda x: x * rng.normal(), 1.0)
    assert not report and report.culprit is None


def test_the_step_is_shortened_for_a_tiny_element():
    report = adlab.check(lambda x: np.log(x[0]) * np.sin(x[1]), np.array([1e-9, 1e3]))
    assert report and not report.kinks, report
