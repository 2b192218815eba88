"""Split reverse mode: a pullback owns its tape, and a Jacobian's rows share one forward pass."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adlab
from adlab.ad.drivers.split import split
from adlab.boundary.native import idle_contexts

X, V = np.random.default_rng(0).normal(size=(2, 6)) / 2
WEIGHTS = np.linspace(1, 2, 6)


def complex_jacobian(f, x):
    return np.stack([f(x + 1e-30j * unit).imag / 1e-30 for unit in np.eye(len(x))], axis=-1)


def swapped(u):
    old, new = u.copy(), np.zeros_like(u)
    for _ in range(4):
        new[1:] = np.sin(old[1:] * old[:-1])
        new[0] = old[-1] * WEIGHTS[0]
        old, new = new, old
    return old * WEIGHTS


def stack(u):
    items = []
    for k in range(len(u)):
        items.append(u[k] * u[k - 1])
        items.append(items[-1] * items[0])
        items[0] = items[0] + items.pop()
    return np.array(items)


def history(u):
    states = [u]
    for _ in range(len(u)):
        states.append(np.sin(states[-1]) * states[0][::-1])
    return states[-1] + states[2]


def halving(u):
    return u * u if len(u) < 2 else np.concatenate((halving(u[1:]), u[:1])) * u


def in_place(u):
    u *= u[::-1].copy()
    return u[1:]


def solved(u):
    return np.linalg.solve(np.outer(u, u) + np.eye(6), u) @ np.outer(u, WEIGHTS)


def stepped(u):
    u = u.copy()
    for _ in adlab.checkpointed(range(30), snapshots=2):
        u[1:] += 0.1 * np.sin(u[:-1] * WEIGHTS[1:])
    return u * u


def threaded(u):
    out = np.zeros_like(u)
    for i in adlab.prange(len(u)):
        out[i] = np.sin(u[i] * u[0]) * u[i - 1]
    return out * out


PROGRAMS = [swapped, stack, history, halving, in_place, solved, stepped, threaded]


@pytest.mark.parametrize("f", PROGRAMS)
def test_a_pullback_is_right_every_time_whatever_is_overwritten(f, monkeypatch):
    monkeypatch.setitem(globals(), "WEIGHTS", WEIGHTS.copy())
    expected, x = complex_jacobian(f, X), X.copy()
    value, pullback = adlab.vjp(f, x)
    assert_allclose(value, f(X.copy()))
    adlab.vjp(f, V.copy())  # Another call must not reuse its memory.
    x[:] = value[:] = WEIGHTS[:] = np.nan
    for cotangent in (V, X, V):
        assert_allclose(pullback(cotangent[: len(value)])[0], cotangent[: len(value)] @ expected, atol=1e-13)


@pytest.mark.parametrize("f", PROGRAMS[:4] + PROGRAMS[5:])
def test_rows_in_batches(f):
    def wide(x):
        return f(x.reshape(5, 6).sum(axis=0))

    x = np.random.default_rng(1).normal(size=30) / 5
    assert_allclose(adlab.jacobian(wide)(x), complex_jacobian(wide, x), atol=1e-13)


def test_a_pullback_runs_no_forward_code(monkeypatch):
    def f(x):
        y = x
        for _ in range(50):
            y = np.exp(-y * x)
        return y

    made = []
    monkeypatch.setattr("adlab.transforms.pullbacks.split", lambda *a, **k: made.append(split(*a, **k)) or made[-1])
    assert adlab.vjp(f, 0.5)[1](1.0)[0] == pytest.approx(f(0.5 + 1e-30j).imag / 1e-30)
    forward, reverse = (
        {op.name for function in half.reachable() for op in function.body.walk()}
        for half in (made[0].forward, made[0].reverse)
    )
    assert "exp" in forward - reverse


def test_the_tape_is_freed_with_the_pullback():
    _, pullback = adlab.vjp(history, X)
    pullback(V)
    kept = pullback._residuals
    context, gone = kept._tape.context, weakref.ref(kept)
    assert context.live_bytes > 0
    idle_contexts.clear()
    gc.disable()
    try:
        del kept, pullback
        assert gone() is None
    finally:
        gc.enable()
    assert context.live_bytes == 0


def test_one_pullback_serves_several_threads_and_survives_a_bad_cotangent():
    _, pullback = adlab.vjp(stepped, X)
    with pytest.raises(ValueError, match="shape"):
        pullback(V[:2])
    with ThreadPoolExecutor(3) as pool:
        rows = list(pool.map(lambda unit: pullback(unit)[0], np.eye(6)))
    assert_allclose(rows, complex_jacobian(stepped, X), atol=1e-13)
    with pytest.raises(TypeError, match="native memory"):
        copy.deepcopy(pullback)


def test_long_lists_may_change_before_the_pullback():
    def f(numbers, arrays):
        return sum(numbers[k] * numbers[k - 1] * np.sum(arrays[k] ** 2) for k in range(len(numbers)))

    numbers, arrays = [0.1 * k for k in range(20)], [X * k for k in range(20)]
    by_numbers, by_arrays = adlab.grad(f, (0, 1))(numbers, arrays)
    _, pullback = adlab.vjp(f, numbers, arrays)
    numbers.clear()
    while arrays:
        arrays.pop()[:] = np.nan
    for scale in (1.0, 2.0):
        assert_allclose(pullback(scale)[0], np.multiply(by_numbers, scale))
        assert_allclose(pullback(scale)[1], np.multiply(by_arrays, scale))


def test_a_pullback_does_not_cross_between_python_and_differentiated_code():
    _, pullback = adlab.vjp(swapped, X)
    assert_allclose(adlab.jit(lambda w: pullback(w)[0])(V), pullback(V)[0])
    with pytest.raises(adlab.CompileError, match=r"pullback\(w\)"):
        adlab.grad(lambda w: pullback(w)[0].sum())(V)
    with pytest.raises(adlab.CompileError, match="handed back to Python"):
        adlab.jit(lambda x: adlab.vjp(swapped, x))(X)


def by_hand(x):
    pullbacks = []
    for _ in range(len(x) // 2):
        x, pullback = adlab.vjp(swapped, x)
        pullbacks.append(pullback)
    cotangent = V
    for pullback in pullbacks[::-1]:
        cotangent = pullback(cotangent)[0] + pullback(V)[0] - pullback(V)[0]
    return cotangent


def test_compiled_code_keeps_pullbacks_in_a_list():
    expected = V @ complex_jacobian(lambda x: swapped(swapped(swapped(x))), X)
    assert_allclose(adlab.jit(by_hand)(X), expected, atol=1e-13)


@pytest.mark.parametrize("f", [swapped, stack])
def test_a_pullback_that_is_used_twice_can_be_differentiated(f):
    def twice(x):
        _, pullback = adlab.vjp(f, x)
        return pullback(V)[0] @ pullback(x)[0]

    def plain(x):
        jacobian = complex_jacobian(f, x)
        return (V @ jacobian) @ (x @ jacobian)

    expected = (plain(X + 1e-6 * V) - plain(X - 1e-6 * V)) / 2e-6
    assert adlab.grad(twice)(X) @ V == pytest.approx(expected, rel=1e-6)
    assert adlab.jvp(twice, (X,), (V,))[1] == pytest.approx(expected, rel=1e-6)


def test_a_third_derivative_through_the_pullback_of_a_gradient():
    def power(x):
        y = 1.0
        for _ in range(int(x[1])):
            y *= x[0]
        return y

    def second(x):
        return adlab.vjp(adlab.grad(power), x)[1](np.array([1.0, 0.0]))[0][0]

    x = np.array([2.0, 5.0])
    assert adlab.jvp(second, (x,), (np.array([1.0, 0.0]),)) == (20 * 8, 60 * 4)
    assert adlab.grad(second)(x)[0] == 60 * 4
