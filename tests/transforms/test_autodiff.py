"""Enzyme's form, against closed forms."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adlab
from adlab import Active, BatchDuplicated, Const, Duplicated, Forward, Reverse, ReverseWithPrimal, autodiff, make_zero

X, V, W = np.random.default_rng(0).normal(size=(3, 4))


def weighted(k, x, power):
    return k * np.sum(x**power)


def squares_into(out, x):
    for i in range(len(x)):
        out[i] = x[i] * x[i]


def test_reverse_accumulates_into_shadows_and_returns_active_gradients():
    dx = np.ones(8)[::2]
    gradients, value = autodiff(ReverseWithPrimal, weighted, Active(2.0), Duplicated(X, dx), Const(3))
    assert value == pytest.approx(weighted(2.0, X, 3))
    assert gradients == (pytest.approx(np.sum(X**3)), None, None)
    assert_allclose(dx, 1 + 6 * X**2)


def test_a_function_that_writes_its_result():
    out, d_out, dx = np.zeros(4), V.copy(), make_zero(X)
    assert autodiff(Reverse, squares_into, Duplicated(out, d_out), Duplicated(X, dx)) == (None, None)
    assert_allclose(out, X * X)
    assert_allclose(dx, 2 * X * V)
    assert not d_out.any()

    autodiff(Forward, squares_into, Duplicated(out, d_out), Duplicated(X, W))
    assert_allclose(d_out, 2 * X * W)


def test_batches_in_both_modes():
    slopes = autodiff(Forward, weighted, Const(2.0), BatchDuplicated(X, np.eye(4)), Const(3))
    assert_allclose(slopes, 6 * X**2)

    def square_in_place(x):
        x *= x

    x, shadows = X.copy(), (V.copy(), W.copy())
    autodiff(Reverse, square_in_place, BatchDuplicated(x, shadows))
    assert_allclose(x, X * X)
    assert_allclose(shadows, [2 * X * V, 2 * X * W])


@dataclass
class Layer:
    weights: np.ndarray
    bias: float
    extras: list
    name: str


def test_a_structure_gets_its_numbers_updated_too():
    def f(layer):
        return np.sum(layer.weights * X) * layer.bias + layer.extras[0] ** 2

    layer = Layer(V, 2.0, [3.0], "first")
    shadow = make_zero(layer)
    for _ in range(2):
        autodiff(Reverse, f, Active, Duplicated(layer, shadow))
    assert_allclose(shadow.weights, 4 * X)
    assert (shadow.bias, shadow.extras) == (pytest.approx(2 * V @ X), [12])


def test_it_nests():
    def force(x):
        dx = make_zero(x)
        autodiff(Reverse, weighted, Const(1.0), Duplicated(x, dx), Const(3))
        return dx

    assert_allclose(autodiff(Forward, force, Duplicated(X, V)), 6 * X * V)


@pytest.mark.parametrize(
    ("argument", "error", "message"),
    [
        (Duplicated(X, np.zeros(3)), ValueError, r"shape \(3,\), but its primal has shape \(4,\)"),
        (Duplicated(X, np.zeros(4, np.float32)), TypeError, "float64.*not an array of float32"),
        (Duplicated(X, X[::-1]), ValueError, "overlaps"),
        (Duplicated(X, np.broadcast_to(0.0, 4)), ValueError, "read-only"),
        (Duplicated(1.0, 0.0), TypeError, "use Active"),
        (Active(1), TypeError, "no real numbers"),
        (X, TypeError, "wrap argument 0"),
    ],
)
def test_a_bad_shadow_is_refused_with_the_reason(argument, error, message):
    with pytest.raises(error, match=message):
        autodiff(Reverse, np.sum, argument)


def test_rebinding_a_field_of_a_duplicated_argument_is_refused():
    def f(state):
        state["u"] = state["u"] * 2

    with pytest.raises(adlab.CompileError, match="write into an array"):
        autodiff(Reverse, f, Duplicated({"u": X}, {"u": V.copy()}))


def test_a_reverse_batch_with_an_active_argument():
    shadows = (make_zero(X), V.copy())
    (by_k, _, _) = autodiff(Reverse, weighted, Active(2.0), BatchDuplicated(X, shadows), Const(3))
    assert_allclose(by_k, [np.sum(X**3)] * 2)
    assert_allclose(shadows, [6 * X**2, V + 6 * X**2])
