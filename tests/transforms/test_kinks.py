"""Second derivatives of smooth functions that are written through a kink, exactly at that kink."""

import math

import numpy as np
import pytest
from scipy import optimize, special
from scipy.spatial.distance import cdist

import adlab

A = np.array([[0.7, -1.3, 0.4], [2.1, 0.5, -0.8], [0.3, 0.9, 1.6], [-1.0, 0.2, 0.6]])
LABELS = np.array([1.0, 0.0, 0.0, 1.0])


def softplus(x, beta=1.0):
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(beta * x))) / beta


def huber(x):
    size = np.abs(x)
    inside = np.clip(size, 0, 1)
    return 0.5 * inside * inside + size - inside


def matern(r):
    return (1 + r) * np.exp(-r)


def scaled_twice(x):
    return (1 + np.linalg.norm(3 * x)) * np.exp(-3 * np.linalg.norm(x))


def in_place(x):
    y = x.copy()
    for i in range(len(y)):
        y[i] = abs(y[i])
    total = 0.0
    for size in y:
        total += math.cosh(size)
    return total


def sizes_by_product(x):
    sizes = np.abs(A @ x)
    return sizes @ (sizes * LABELS)


def shifted(x):
    """The shift cancels, though only after a product and a solve."""
    top = np.maximum(x[0], x[1])
    weights = np.exp(x - top)
    return np.log(np.ones((1, 3)) @ weights)[0] + np.linalg.slogdet(np.diag(weights))[1] + 4 * top


@adlab.custom_jvp
def own_exp(x):
    return np.exp(x)


own_exp.defjvp(lambda primals, tangents: (own_exp(primals[0]), own_exp(primals[0]) * tangents[0]))


def logistic_loss(w):
    z = A @ w
    return np.sum(softplus(z) - LABELS * z)


def by_ends(x):
    pairs = np.stack([x[:-1], x[1:]], axis=1)
    top = pairs.max(axis=1)
    return np.sum(top + np.log1p(np.exp(pairs.min(axis=1) - top)))


EYE, ONES, PAIR, GAP = np.eye(3), np.ones((3, 3)), np.array([1, 1, 0]), np.array([1, -1, 0])
AT_ZERO = {
    "logistic loss": (logistic_loss, A.T @ A / 4),
    "square of a sharp softplus": (lambda x: np.sum(softplus(-x, 3.0) ** 2), (0.5 + 0.5 * math.log(2)) * EYE),
    "log of a sum": (lambda x: np.log(np.sum(softplus(x))), EYE / 12 / math.log(2) - ONES / 36 / math.log(2) ** 2),
    "huber": (lambda x: np.sum(huber(A @ x)), A.T @ A),
    "matern of a norm": (lambda x: matern(np.linalg.norm(x)), -EYE),
    "matern of a root": (lambda x: matern(np.sqrt(np.sum(x**2))), -EYE),
    "matern of a clipped root": (lambda x: matern(np.sqrt(np.maximum(x @ x, 0))), -EYE),
    "matern of a hypot": (lambda x: matern(np.hypot(np.abs(x[0]), 2 * x[1])), -np.diag([1, 4, 0])),
    "matern of distances": (lambda x: np.sum(matern(cdist(x[:, None], x[:, None]))), 2 * ONES - 6 * EYE),
    "two scales of one norm": (scaled_twice, -9 * EYE),
    "bessel of a norm": (lambda x: special.j0(np.linalg.norm(x)), -EYE / 2),
    "two halves": (lambda x: np.sum(np.maximum(x, 0) ** 2 + np.minimum(2 * x, 0) ** 2 / 4), 2 * EYE),
    "size of a square": (lambda x: np.abs(-np.sum(x * x)), 2 * EYE),
    "a shift that cancels": (shifted, EYE / 3 - ONES / 9),
    "a user's rule": (lambda x: np.sum(np.maximum(x, 0) + np.log1p(own_exp(-np.abs(x)))), EYE / 4),
    "a scaled bessel function": (lambda x: np.sum(special.i0e(x) * np.exp(np.abs(x))), EYE / 2),
    "the larger and the smaller": (lambda x: (np.maximum(x[0], x[1]) + np.min(x[:2])) ** 2, 2 * np.outer(PAIR, PAIR)),
    "a sum of exponentials by its ends": (by_ends, (np.outer(GAP, GAP) + np.outer(GAP[::-1], GAP[::-1])) / 4),
    "a size by the larger": (lambda x: np.max(np.array([x[0], -x[0]])) ** 2, np.diag([2, 0, 0])),
    "the larger, twice": (lambda x: np.max(x[:2]) ** 2 + np.max(-x[:2]) ** 2, np.diag([2, 2, 0])),
    "a range": (lambda x: np.cosh(np.ptp(np.array([x[0], x[1]]))), np.outer(GAP, GAP)),
    "a largest with a floor": (
        lambda x: np.max(x[:1], initial=0) + np.log1p(np.exp(-abs(x[0]))),
        np.diag([0.25, 0, 0]),
    ),
    "the larger of two sizes": (lambda x: np.nanmax(np.abs(np.array([1, 3]) * x[0])) ** 2, np.diag([18, 0, 0])),
    "a shift by the largest": (lambda x: np.log(np.sum(np.exp(x - x.max()))) + x.max(), EYE / 3 - ONES / 9),
    "equal bounds": (lambda x: np.sum((np.clip(x, 0, 0) + x) ** 2), 2 * EYE),
    "in place": (in_place, EYE),
    "by a product": (sizes_by_product, 2 * A.T @ np.diag(LABELS) @ A),
}


@pytest.mark.parametrize("name", AT_ZERO)
def test_hessian_at_the_kink(name):
    f, want = AT_ZERO[name]
    hessian = adlab.hessian(f)
    np.testing.assert_allclose(hessian(np.zeros(3)), want, atol=1e-12)
    x, h = np.array([0.3, -0.2, 0.15]), 1e-4
    steps = [[(h * a, h * b) for a in EYE] for b in EYE]
    near = [[f(x + a + b) - f(x + a - b) - f(x - a + b) + f(x - a - b) for a, b in row] for row in steps]
    np.testing.assert_allclose(hessian(x), np.array(near) / (4 * h * h), atol=1e-5)


def slope(f):
    return lambda x: adlab.jvp(f, (x,), (1.0,))[1]


def pulled(f):
    return lambda x: adlab.vjp(f, x)[1](1.0)[0]


@pytest.mark.parametrize("inner", [adlab.grad, slope, pulled])
@pytest.mark.parametrize("outer", [adlab.grad, slope])
def test_each_pair_of_modes(outer, inner):
    assert outer(inner(lambda x: softplus(x) + matern(np.hypot(x, 2 * x))))(0.0) == pytest.approx(0.25 - 5)


def test_third_derivative_of_a_shifted_sigmoid():
    def sigmoid(x):
        top = np.maximum(x, 0.0)
        return np.exp(x - top) / (np.exp(x - top) + np.exp(-top))

    assert adlab.grad(adlab.grad(adlab.grad(sigmoid)))(0.0) == pytest.approx(-0.125)


def test_first_derivatives_keep_their_slopes():
    def f(x):
        return np.sum(np.abs(x) + np.maximum(x, 0) * 3 + softplus(x))

    gradient, product = adlab.jvp(adlab.grad(f), (np.zeros(3),), (np.array([1.0, 2.0, -4.0]),))
    np.testing.assert_allclose(gradient, [2, 2, 2])
    np.testing.assert_allclose(product, [0.25, 0.5, -1])


def test_a_number_between_equal_bounds_has_no_slope():
    gradient = adlab.grad(lambda x, t: np.sum(np.clip(x, t * PAIR, t)), argnums=(0, 1))
    by_x, by_t = gradient(np.array([2.0, 1.0, 1.0]), 2.0)
    assert (by_x.tolist(), by_t) == ([0, 0, 1], 2)


def test_a_true_kink_gets_the_mean_of_its_sides():
    assert adlab.hessian(lambda x: np.maximum(x, 0) ** 2 + 3 * np.minimum(x, 0) ** 2 + abs(x))(0.0) == pytest.approx(4)


def test_newtons_method_in_place_from_zero_takes_each_step_once():
    @adlab.jit
    def newton(w, steps):
        for _ in range(8):
            steps[0] += 1
            w -= np.linalg.solve(adlab.hessian(ridged)(w), adlab.grad(ridged)(w))

    def ridged(w):
        return logistic_loss(w) + 0.05 * w @ w

    w, steps = np.zeros(3), np.zeros(1)
    newton(w, steps)
    assert steps[0] == 8
    np.testing.assert_allclose(A.T @ (special.expit(A @ w) - LABELS) + 0.1 * w, 0, atol=1e-12)


@pytest.mark.long
def test_a_kernel_matrix_with_zeros_on_its_diagonal():
    def evidence(scales):
        matrix = matern(cdist(A / scales, A / scales)) + 0.1 * np.eye(4)
        return LABELS @ np.linalg.solve(matrix, LABELS) + np.linalg.slogdet(matrix)[1]

    x, v, gradient = np.array([1.0, 2.0, 1.5]), np.array([0.3, -1.0, 0.6]), adlab.grad(evidence)
    want = (gradient(x + 1e-6 * v) - gradient(x - 1e-6 * v)) / 2e-6
    np.testing.assert_allclose(adlab.hvp(evidence)(x, v), want, rtol=1e-6)


@pytest.mark.long
def test_a_root_that_lies_on_the_kink():
    def inverse(level):
        return optimize.fsolve(lambda x: softplus(x) - level, [0.0])[0]

    assert adlab.hessian(inverse)(math.log(2)) == pytest.approx(-2)


def test_in_a_tuned_build(monkeypatch):
    monkeypatch.setenv("ADLAB_TUNE_AFTER", "0")
    np.testing.assert_allclose(adlab.hessian(lambda w: logistic_loss(w))(np.zeros(3)), A.T @ A / 4, atol=1e-12)


def test_a_solve_takes_a_smooth_function_of_a_kink_and_refuses_a_bare_one():
    def root(level):
        return optimize.brentq(lambda x: np.exp(x) - level, -5, 5)

    assert adlab.hessian(lambda x: root(softplus(x)))(0.0) == pytest.approx(
        0.25 / math.log(2) - 0.25 / math.log(2) ** 2
    )
    with pytest.raises(adlab.CompileError, match="exactly at a kink"):
        adlab.hessian(lambda x: root(1 + abs(x)))(0.0)


def test_through_checkpoints_and_threads():
    def f(x):
        total = 0.0
        for i in adlab.prange(3):
            total += softplus(x[i])
        for _ in adlab.checkpointed(range(5)):
            x = adlab.checkpoint(softplus)(x) - math.log(2)
        return total + np.sum(x)

    curvature = 0.25 + sum(0.25 * 0.5 ** (4 + k) for k in range(5))
    np.testing.assert_allclose(adlab.hessian(f)(np.zeros(3)), curvature * EYE, atol=1e-12)


def test_a_softmax_at_a_tie_needs_no_second_form():
    def f(x):
        return np.log(np.sum(np.exp(x - x.max()))) + x.max()

    namespace = {}
    exec(adlab.export(adlab.hessian(f), np.array([1.0, 2.0])), namespace)
    np.testing.assert_allclose(namespace["run"](np.zeros(2)), [[0.25, -0.25], [-0.25, 0.25]])


def test_an_export_covers_the_kink_or_raises_there():
    def run_of(example):
        namespace = {}
        exec(adlab.export(adlab.grad(adlab.grad(softplus)), example), namespace)
        return namespace["run"]

    assert run_of(0.0)(0.0) == pytest.approx(0.25)
    with pytest.raises(Exception, match="exactly at a kink"):
        run_of(1.0)(0.0)
