"""User rules, and `check`."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import adlab

X = np.random.default_rng(0).uniform(0.5, 2, size=6)


@adlab.custom_vjp
def cube_root(a):
    return optimize.brentq(lambda x: x**3 - a, 0, 10, xtol=1e-15)


def cube_root_fwd(a):
    root = cube_root(a)
    return root, root


cube_root.defvjp(cube_root_fwd, lambda root, g: (g / (3 * root**2),))


def test_a_rule_wraps_a_solver_for_every_mode_and_order():
    def f(a):
        return 2 * cube_root(a)

    assert adlab.value_and_grad(f)(8.0) == pytest.approx((4, 2 / 12))
    assert adlab.jvp(f, (8.0,), (3.0,))[1] == pytest.approx(0.5)
    assert adlab.hessian(f)(8.0) == pytest.approx(-4 / 9 / 32)
    assert adlab.grad(adlab.grad(adlab.grad(f)))(8.0) == pytest.approx(20 / 27 / 256)


def test_rules_that_only_python_can_run():
    matrix = np.random.default_rng(1).normal(size=(4, 6))
    times, transposed = matrix.dot, matrix.T.dot
    backward, forward = adlab.custom_vjp(times), adlab.custom_jvp(times)
    backward.defvjp(lambda x: (times(x), None), lambda _, g: (transposed(g),))
    forward.defjvp(lambda primals, tangents: (times(primals[0]), times(tangents[0])))

    for custom in (backward, forward):
        assert_allclose(adlab.grad(lambda x, f: np.sum(f(x) ** 2))(X, custom), 2 * matrix.T @ matrix @ X)
        assert_allclose(adlab.jvp(custom, (X,), (X,))[1], matrix @ X)
    assert_allclose(adlab.jacobian(backward)(X), matrix)


def test_a_rule_that_calls_python_after_the_arguments_were_written():
    bessel = adlab.custom_vjp(special.j0)
    bessel.defvjp(lambda x: (bessel(x), x), lambda x, g: (-g * special.jv(1, x),))

    def f(x):
        x *= 2
        return np.sum(bessel(x))

    x = X.copy()
    assert_allclose(adlab.grad(f)(x), -2 * special.j1(2 * X))
    assert_allclose(x, 2 * X)


def test_custom_jvp_with_a_constant_argument_and_a_recursive_rule():
    bessel = adlab.custom_jvp(special.jv, nondiff_argnums=(0,))

    @bessel.defjvp
    def _(order, primals, tangents):
        (x,), (dx,) = primals, tangents
        return bessel(order, x), (bessel(order - 1, x) - bessel(order + 1, x)) / 2 * dx

    def f(x):
        return bessel(2, x)

    assert adlab.grad(f)(1.5) == pytest.approx(special.jvp(2, 1.5))
    assert adlab.hessian(f)(1.5) == pytest.approx(special.jvp(2, 1.5, 2))
    with pytest.raises(adlab.CompileError, match="two derivatives only"):
        adlab.grad(adlab.grad(adlab.grad(f)))(1.5)


LIMIT = 1.0


def test_a_rule_sees_changed_globals_and_new_definitions(monkeypatch):
    clipped = adlab.custom_vjp(lambda p: p)
    gradient = adlab.grad(lambda p: 10 * clipped(p)["w"])
    with pytest.raises(adlab.CompileError, match="no rule yet"):
        gradient({"w": 1.0})
    clipped.defvjp(
        lambda p: (p, ()),
        lambda _, g: ({"w": min(g["w"], LIMIT)},),
    )
    assert gradient({"w": 1.0}) == {"w": 1}
    monkeypatch.setitem(globals(), "LIMIT", 2.0)
    assert gradient({"w": 1.0}) == {"w": 2}


def test_a_value_that_the_rule_does_not_cover_is_refused():
    scaled = adlab.custom_vjp(lambda k, x: k * x, nondiff_argnums=(0,))
    scaled.defvjp(
        lambda k, x: (k * x, None),
        lambda k, _, g: (k * g,),
    )
    assert adlab.grad(lambda x: scaled(3.0, x))(1.0) == 3
    with pytest.raises(adlab.CompileError, match="gives no derivative"):
        adlab.grad(lambda x: scaled(x, x))(1.0)


def test_a_rule_with_the_wrong_shape_or_a_write_is_refused():
    def double(x):
        x *= 2
        return x

    short, writing = adlab.custom_vjp(np.sum), adlab.custom_vjp(double)
    for custom in (short, writing):
        custom.defvjp(
            lambda x: (0.0, x),
            lambda x, g: (x[1:],),
        )
    with pytest.raises(ValueError, match=r"shape \(5,\)"):
        adlab.grad(short)(X)
    with pytest.raises(adlab.CompileError, match="writes to an argument"):
        adlab.jit(writing)(X.copy())


def test_stop_gradient_holds_at_every_order():
    def f(x):
        frozen = adlab.stop_gradient({"x": x, "total": np.sum(x)})
        return np.sum(x * x * frozen["x"]) + frozen["total"]

    assert adlab.jit(f)(X) == pytest.approx(f(X))
    assert_allclose(adlab.grad(f)(X), 2 * X * X)
    assert_allclose(adlab.hessian(f)(X), np.diag(2 * X))


def test_a_rule_may_read_a_differentiated_array_that_its_function_does_not():
    state = {"scale": X}
    passed = adlab.custom_vjp(np.negative)
    passed.defvjp(
        lambda x: (-x, None),
        lambda _, g: (-g * state["scale"],),
    )

    def f(x):
        state["scale"] = 2 * x
        return np.sum(passed(x)) + np.sum(state["scale"])

    assert_allclose(adlab.grad(f)(X), 2 - 2 * X)


def test_the_magic_checks_on_request(tmp_path):
    script = tmp_path / "session.ipy"
    script.write_text("%load_ext adlab\ndef f(x):\n    return x * x\n%grad --check --quiet f(2.0)\n")
    printed = subprocess.check_output([sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", script], text=True)
    assert "the gradient of `f` agrees with finite differences" in printed
