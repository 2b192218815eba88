"""Every sum that AD makes in single precision is as accurate as NumPy's own."""

import numpy as np
import pytest

import adlab

COUNT = 600_000
DATA = np.random.default_rng(0).random(COUNT, dtype=np.float32) / 64 + np.float32(1)
GROUPS = np.arange(COUNT) % 3


def by_loop(w, a):
    total = 0.0
    for i in range(len(a)):
        total += float((a[i] + w[i % 2]) ** 2)
    return total


def by_shared_loop(w, a):
    total = 0.0
    for i in adlab.prange(len(a)):
        total += float((a[i] + w[i % 2]) ** 2)
    return total


def term(w, x, depth):
    """Recursive, and so never inlined."""
    return term(w, x, depth - 1) if depth else (x + w[0]) * w[1]


def by_calls(w, a):
    total = 0.0
    for i in range(len(a)):
        total += float(term(w, a[i], i % 2))
    return total


def by_products(w, a):
    total = 0.0
    for row in a.reshape(-1, 20):
        total += float(np.sum((row.reshape(2, 10) @ w) ** 2))
    return total


def with_updates(w, a):
    w, total = w.copy(), 0.0
    for _ in range(2):
        total += float(np.mean((a.reshape(-1, 10) + w) ** 2))
        w *= 1.5
    return total


@pytest.mark.parametrize(
    ("f", "shape"),
    [
        (lambda w, a: np.mean((a + w) ** 2), ()),
        (lambda w, a: np.mean((a + w) ** 2), (1,)),
        (lambda w, a: np.mean((a.reshape(-1, 3) + w) ** 2), (3,)),
        (lambda w, a: np.mean((a.reshape(100, 60, 100) + w) ** 2), (1,)),
        (lambda w, a: np.mean((a.reshape(-1, 3, 40, 50) * w) ** 2), (3, 1, 1)),
        (lambda w, a: np.mean((a.reshape(3, -1) + np.exp(w)) ** 2), (3, 1)),
        (lambda w, a: np.mean((a + np.broadcast_to(w, a.shape)) ** 2), (1,)),
        (lambda w, a: np.mean((a + w[GROUPS]) ** 2), (3,)),
        (lambda w, a: np.mean((a.reshape(-1, 2) @ w) ** 2), (2,)),
        (lambda w, a: np.mean((a.reshape(-1, 2) @ w) ** 2), (2, 2)),
        (lambda w, a: np.mean(np.abs(a + (w + 1j * w)) ** 2), (1,)),
        (by_loop, (2,)),
        (by_shared_loop, (2,)),
        (by_calls, (2,)),
        (by_products, (10, 2)),
        (with_updates, (1,)),
        (with_updates, (10,)),
    ],
)
def test_a_gradient_agrees_with_double_precision(f, shape):
    w = np.full(shape, 1.3, np.float32)[()]
    direction, step = np.random.default_rng(1).uniform(1, 2, shape), 1e-4
    above, below = (f(w.astype(float) + h * direction, DATA[:].astype(float)) for h in (step, -step))
    gradient = adlab.grad(f)(w, DATA)
    assert gradient.dtype == np.float32
    assert np.sum(gradient * direction) == pytest.approx((above - below) / (2 * step), rel=3e-6)


def test_so_does_a_second_derivative():
    w = np.float32([1.3])
    got = adlab.hvp(lambda w: np.mean((DATA + w) ** 3))(w, np.ones_like(w))
    assert got[0] == pytest.approx(6 * np.mean(DATA + w, dtype=float), rel=3e-6)


def test_a_shadow_that_the_loop_reads_is_left_in_place():
    def decay(u, steps):
        u, total = u.copy(), 0.0
        for _ in range(steps):
            total += float(u[0] * u[1])
            u *= np.float32(0.999)
        return total

    want = np.array([2, 1]) * np.sum(float(np.float32(0.999)) ** (2 * np.arange(1000)))
    np.testing.assert_allclose(adlab.grad(decay)(np.float32([1, 2]), 1000), want, rtol=1e-4)


def test_so_is_one_that_it_reads_by_another_name():
    def decay(u, v, steps):
        total = 0.0
        for _ in range(steps):
            total += float(u[0] * u[1])
            for k in range(len(v)):
                v[k] *= np.float32(0.999)
        return total

    def aliased(u, steps):
        u = u.copy()
        return decay(u, u if steps > 0 else u.copy(), steps)

    want = np.array([2, 1]) * np.sum(float(np.float32(0.999)) ** (2 * np.arange(1000)))
    np.testing.assert_allclose(adlab.grad(aliased)(np.float32([1, 2]), 1000), want, rtol=1e-4)
