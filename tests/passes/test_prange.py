"""Threaded loops agree with plain Python, and loops that could race are refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adlab
from adlab import prange

RNG = np.random.default_rng(0)
W, DATA = RNG.normal(size=6), RNG.normal(size=(301, 6))


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("ADLAB_NUM_THREADS", "3")


def sums(w, data):
    total, count, scale = 1.0, 0, w[0] * w[1]
    for i in prange(len(data)):
        for j in range(len(w)):
            if data[i, j] > 0:
                total += np.sin(w[j] * data[i, j]) * scale
                count += 1
        total -= np.cos(w @ data[i])
    return total / count


def rows(w, data):
    out, norms = np.ones(data.shape, w.dtype), np.zeros(len(data), w.dtype)
    spread = np.broadcast_to(w, data.shape)
    for i in prange(1, len(data) - 1):
        out[i] = np.sin(spread[i] * data[i - 1])
        out[i, 1:] *= data[i + 1, :-1]
        out[i, 0] += w[2]
        norms[i] = np.sum(out[i] ** 2)
    return np.sum(out * out) + np.sum(np.sin(norms))


def stepping(w, data):
    u, new = data[:, 0] * w[0], data[:, 1] * w[1]
    for _ in adlab.checkpointed(range(20)):
        for i in prange(1, len(u) - 1):
            new[i] = np.sin(u[i - 1] * w[2]) * u[i + 1]
        u, new = new, u
    return np.sum(u)


def smear(source, target):
    for i in prange(1, len(source)):
        target[i] = source[i] * np.cos(source[i - 1])


def entangled(w, data):
    u = data[:, 0] * w[0]
    smear(u, u)
    return np.sum(u)


@pytest.mark.parametrize("f", [sums, rows, stepping, entangled])
def test_a_threaded_gradient_matches_a_complex_step_every_time(f):
    assert adlab.jit(f)(W, DATA) == pytest.approx(f(W, DATA))
    gradient = adlab.grad(f)
    first = gradient(W, DATA)
    assert_allclose(first, [f(W + 1e-30j * unit, DATA).imag / 1e-30 for unit in np.eye(6)], rtol=1e-9, atol=1e-300)
    assert all((gradient(W, DATA) == first).all() for _ in range(200 if f is not stepping else 5))


def test_second_derivatives_pass_through_prange():
    gradient, v = adlab.grad(rows), DATA[0]
    expected = (gradient(W + 1e-6 * v, DATA) - gradient(W - 1e-6 * v, DATA)) / 2e-6
    assert_allclose(adlab.hvp(rows)(W, v, DATA), expected, rtol=1e-6)
    assert_allclose(adlab.grad(lambda w: gradient(w, DATA) @ v)(W), expected, rtol=1e-6)


def test_an_error_in_a_thread_reaches_the_caller():
    def f(x, n):
        total = 0.0
        for i in prange(n):
            total += x[i]
        return total

    compiled = adlab.jit(f)
    with pytest.raises(IndexError, match="index 6 "):
        compiled(W, 9)
    assert (compiled(W, 0), compiled(W, 6)) == (0, pytest.approx(W.sum()))


def product(x):
    total = 1.0
    for i in prange(len(x)):
        total *= x[i]
    return total


def running(x):
    total = 0.0
    for i in prange(len(x)):
        total += x[i]
        x[i] = total


def shifted(x):
    for i in prange(1, len(x)):
        x[i] = x[i - 1]


def windows(x):
    for i in prange(len(x)):
        x[i : i + 2] += 1


def whole(x):
    for i in prange(len(x)):
        x += i


def printing(x):
    for i in prange(len(x)):
        print(x[i])


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (product, "only sums"),
        (running, "only sums"),
        (shifted, "same element of `x`"),
        (windows, "same element"),
        (whole, "same element"),
        (printing, "runs in Python"),
    ],
)
def test_a_loop_that_could_race_is_refused(f, message):
    with pytest.raises(adlab.CompileError, match=message) as caught:
        adlab.jit(f)(W.copy())
    assert caught.value.at.source.name == f.__name__
