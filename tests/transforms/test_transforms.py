"""jvp, vjp, jacobian, hessian, hvp and nested gradients, against closed forms and complex steps."""

import functools
import inspect
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import adlab

X, V = np.random.default_rng(0).normal(size=(2, 5))


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def ripple(u):
    for _ in range(3):
        u[1:] *= np.sin(u[:-1])
    return u * u[0]


def complex_jacobian(f, x):
    return np.stack([f(x + 1e-30j * unit).imag / 1e-30 for unit in np.eye(len(x))], axis=-1)


def test_jvp_leaves_its_arguments_as_one_plain_call_does():
    ours, plain, tangent = X.copy(), X.copy(), V.copy()
    value, slope = adlab.jvp(ripple, (ours,), (tangent,))
    assert_allclose(value, ripple(plain))
    assert_allclose(ours, plain)
    assert_allclose(tangent, V)
    assert_allclose(slope, complex_jacobian(ripple, X) @ V)


@dataclass
class Body:
    mass: float
    name: str
    place: np.ndarray


def test_jvp_follows_structures():
    def f(body, n):
        return {"moment": body.mass * body.place * n, "count": n, "one": 1.0}

    _, tangent = adlab.jvp(f, (Body(2.0, "a", X), 3), (Body(1, None, V), None))
    assert_allclose(tangent["moment"], 3 * (X + 2 * V))
    assert (tangent["count"], tangent["one"]) == (None, 0)


@pytest.mark.parametrize(
    ("tangents", "error", "message"),
    [((V[:4],), ValueError, r"shape \(4,\)"), ((V[None],), TypeError, "1 axes"), ((V, V), TypeError, "2 tangents")],
)
def test_jvp_refuses_a_tangent_that_does_not_fit(tangents, error, message):
    with pytest.raises(error, match=message):
        adlab.jvp(rosenbrock, (X,), tangents)


def test_pullback_survives_repeats_and_overwritten_arguments():
    u = X.copy()
    value, pullback = adlab.vjp(ripple, u)
    assert_allclose(value, ripple(X.copy()))
    u[:] = value[:] = np.nan
    for cotangent in (V, X, V):
        assert_allclose(pullback(cotangent)[0], cotangent @ complex_jacobian(ripple, X))


def test_side_effects_happen_once(capsys):
    rng = np.random.default_rng(1)

    def noisy(x):
        print("called")
        return x * rng.normal(size=5)

    value, pullback = adlab.vjp(noisy, X)
    assert_allclose(pullback(V)[0], V * value / X)
    assert_allclose(pullback(X)[0], value)
    jacobian = adlab.jacobian(noisy)(X)
    assert_allclose(jacobian, np.diag(np.random.default_rng(1).normal(size=10)[5:]))
    assert capsys.readouterr().out == "called\n" * 2


@pytest.mark.parametrize(("rows", "columns"), [(9, 5), (2, 11), (5, 23)])
def test_jacobian_by_either_mode(rows, columns):
    rng = np.random.default_rng(2)
    a, x = rng.normal(size=(rows, columns)), rng.normal(size=columns)
    assert_allclose(LAYER_JACOBIAN(x.copy(), a), complex_jacobian(lambda z: layer(z, a), x))


def layer(x, a):
    x *= x
    return np.sin(a @ x)


LAYER_JACOBIAN = adlab.jacobian(layer)


def test_arguments_may_be_passed_by_name():
    assert_allclose(LAYER_JACOBIAN(a=np.eye(5), x=X.copy()), np.diag(2 * X * np.cos(X * X)))


def test_jacobian_of_structures_has_the_result_outside():
    blocks = adlab.jacobian(lambda s, m: {"a": s * m, "b": s * s}, argnums=(0, 1))(3.0, np.ones((2, 3)))
    assert_allclose(blocks["a"][0], np.ones((2, 3)))
    assert_allclose(blocks["a"][1], 3 * np.eye(6).reshape(2, 3, 2, 3))
    assert blocks["b"][0] == 6
    assert_allclose(blocks["b"][1], np.zeros((2, 3)))


def test_hessian_and_hvp_match_the_closed_form_and_drive_scipy():
    gradient, hessian, hvp = adlab.grad(rosenbrock), adlab.hessian(rosenbrock), adlab.hvp(rosenbrock)
    assert_allclose(hessian(X), optimize.rosen_hess(X))
    assert_allclose(hvp(X, V), optimize.rosen_hess_prod(X, V))
    assert (hessian.__name__, inspect.signature(hessian)) == ("rosenbrock", inspect.signature(rosenbrock))
    for options in ({"method": "trust-exact", "hess": hessian}, {"method": "trust-ncg", "hessp": hvp}):
        assert_allclose(optimize.minimize(rosenbrock, np.full(5, 1.5), jac=gradient, **options).x, 1, atol=1e-3)


def test_jacobian_drives_least_squares_and_solve_ivp():
    def residuals(p, t, y):
        return p[0] * np.exp(-p[1] * t) - y

    def decay(t, y, k):
        return [-k * y[0], k * y[0] - y[1] * y[1]]

    t = np.linspace(0, 2, 9)
    fit = optimize.least_squares(residuals, [1.0, 1.0], adlab.jacobian(residuals), args=(t, 3 * np.exp(-2 * t)))
    assert_allclose(fit.x, [3, 2], rtol=1e-6)
    jacobian = adlab.jacobian(decay, argnums=1)
    assert_allclose(jacobian(0.0, np.array([1.0, 2.0]), 5.0), [[-5, 0], [5, -4]])
    solution = integrate.solve_ivp(decay, (0, 1), [1.0, 0.0], "Radau", jac=jacobian, args=(5.0,), rtol=1e-8, atol=1e-10)
    assert_allclose(solution.y[0, -1], np.exp(-5), rtol=1e-6)


def test_gradients_nest_to_any_depth():
    def power(x):
        y = 1.0
        for _ in range(6):
            y *= x
        return y

    derivative = power
    for expected in (6 * 2**5, 30 * 2**4, 120 * 2**3, 360 * 2**2):
        derivative = adlab.grad(derivative)
        assert derivative(2.0) == pytest.approx(expected)


def test_levels_are_not_confused():
    assert adlab.grad(lambda x: x * adlab.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert adlab.grad(lambda x: x * adlab.grad(lambda y: x * y * y)(x))(2.0) == 24


def test_an_argument_that_is_also_captured_gets_a_partial_derivative():
    def f(p):
        return adlab.grad(lambda q: q["w"] * p["w"] ** 2)(p)["w"]

    assert adlab.value_and_grad(f)({"w": 3.0}) == (9, {"w": 6})


def smooth(u, k):
    for _ in range(5):
        u = np.sin(k * u) + u[::-1] * u
    return np.sum(u * u)


def test_reverse_over_reverse_with_arrays_on_the_tape():
    def force_along(x, k):
        return np.sum(adlab.grad(smooth)(x, k) * V)

    x, gradient = X / 4, adlab.grad(smooth, (0, 1))
    by_x, by_k = adlab.grad(force_along, (0, 1))(x, 0.5)
    up, down = gradient(x + 1e-6 * V, 0.5), gradient(x - 1e-6 * V, 0.5)
    assert_allclose(by_x, (up[0] - down[0]) / 2e-6, rtol=1e-6)
    assert_allclose(by_k, (up[1] - down[1]) / 2e-6, rtol=1e-6)


def test_reverse_over_forward_and_over_a_pullback():
    expected = optimize.rosen_hess_prod(X, V)
    assert_allclose(adlab.grad(lambda x: adlab.jvp(rosenbrock, (x,), (V,))[1])(X), expected)
    assert_allclose(adlab.grad(lambda x: adlab.vjp(rosenbrock, x)[1](1.0)[0] @ V)(X), expected)


def test_inner_gradient_by_strided_and_broadcast_views():
    def cubes(a):
        return np.sum(a**3)

    def f(x):
        return adlab.grad(cubes)(x[::-2]), adlab.grad(cubes)(np.broadcast_to(x, (2, 5)))

    strided, broadcast = adlab.jit(f)(X)
    assert_allclose(strided, 3 * X[::-2] ** 2)
    assert_allclose(broadcast, [3 * X**2] * 2)


def test_a_partial_can_be_differentiated_twice():
    assert adlab.grad(adlab.grad(functools.partial(lambda k, x: k * x**3, 2.0)))(1.0) == 12


def test_writing_to_shared_memory_is_refused():
    def f(a, b):
        a *= 2
        return a * b

    x = X.copy()
    with pytest.raises(adlab.CompileError, match="two of its arguments"):
        adlab.jvp(f, (x, x), (V, None))


def test_an_unselected_branch_poisons_no_second_derivative():
    def f(x):
        return np.sum(np.where(x > 0, np.sqrt(x), x * x))

    x, ones, expected = np.array([-1.0, 0.0, 4.0]), np.ones(3), [2, 2, -1 / 32]
    assert_allclose(adlab.hessian(f)(x), np.diag(expected))
    assert_allclose(adlab.grad(lambda x: adlab.grad(f)(x).sum())(x), expected)
    assert_allclose(adlab.grad(lambda x: adlab.jvp(f, (x,), (ones,))[1])(x), expected)


def test_an_infinite_slope_poisons_no_other_entry_of_a_hessian():
    hessian = adlab.hessian(lambda x: np.sum(np.sqrt(np.sin(x))))(np.array([0.0, np.pi / 2]))
    assert_allclose(hessian[:, 1], [0, -0.5])


def test_a_result_whose_rank_depends_on_the_run():
    def f(x, n):
        return x[0] ** 2 if n == 1 else x[:n] ** 2

    jacobian = adlab.jacobian(f)
    for n in (1, 2, 1):
        assert_allclose(jacobian(X, n), complex_jacobian(functools.partial(f, n=n), X))
        assert_allclose(adlab.jvp(f, (X, n), (V, None))[1], jacobian(X, n) @ V)
