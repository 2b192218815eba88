"""Orders in memory, views against copies, and the options that choose types. NumPy is the reference."""

import numpy as np
import pytest
from scipy import signal, stats

import adlab

M = np.arange(1.0, 13.0).reshape(3, 4)
CUBE = np.arange(24.0).reshape(2, 3, 4)


def assert_same(f, x):
    for got, expected in zip(adlab.jit(f)(np.copy(x)), f(np.copy(x)), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-12, strict=True)


def assert_same_layout(f, x):
    assert_same(lambda a: [part.ravel("K") for part in f(a)], x)


LAYOUTS = {
    "concatenate": lambda x: (np.concatenate((x, x)), np.hstack((x, x.copy())), np.vstack((x, x[0]))),
    "stack": lambda x: (np.stack((x, x)), np.stack((x, x), 1), np.dstack((x, x)), np.column_stack((x[0], x[1]))),
    "pad": lambda x: (np.pad(x, 1), np.pad(x, 1, "edge"), np.pad(x[:2], 1, "wrap"), np.pad(x, 1, "maximum")),
    "roll": lambda x: (np.roll(x, 1, 0), np.roll(x, 1)),
    "delete": lambda x: (np.delete(x, 1, 0), np.delete(x, 1, 1), np.delete(x, slice(1), 0), np.delete(x, [0, 0], 0)),
    "insert": lambda x: (np.insert(x, 1, 0.0, 0),),
    "fft": lambda x: (np.fft.fft(x), np.fft.irfft(x, 4)),
    "tile": lambda x: (np.tile(x, (1, 1)), np.tile(x, (2, 1))),
    "scipy": lambda x: (signal.lfilter([1.0, 0.5], [1.0, 0.2], x, axis=0), stats.norm.pdf(x), stats.t(3).cdf(x)),
    "polyval": lambda x: (np.polyval([1.0, 2.0], x),),
    "conversions": lambda x: (np.asfortranarray(x), np.ascontiguousarray(x), np.array(x, order="f"), x.copy(None)),
}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_of_results(name, order):
    assert_same_layout(LAYOUTS[name], np.array(M, order=order))


def test_lower_case_order():
    assert_same(lambda x: (x.reshape(6, 2, order="f"), x.flatten("f"), x.T.ravel("k"), x.T.ravel(None)), M)


ERRORS = {
    "unknown order": lambda x: x.ravel("Fortran"),
    "unknown order of a copy": lambda x: x.copy("X"),
    "order that reshape lacks": lambda x: x.reshape(-1, order="K"),
    "order that zeros lacks": lambda x: np.zeros(3, order="K"),
    "reshape without a copy": lambda x: np.reshape(x.T, -1, copy=False),
    "conversion without a copy": lambda x: np.asarray(x, np.float32, copy=False),
    "size of too few axes": lambda x: np.random.default_rng(0).normal(x[:, :1], 1.0, size=3),
    "size of too few draws": lambda x: np.random.default_rng(0).uniform(0.0, x[0], size=1),
}


@pytest.mark.parametrize("name", ERRORS)
def test_value_errors(name):
    for f in (ERRORS[name], adlab.jit(ERRORS[name])):
        with pytest.raises(ValueError, match=r"order|copy|size|shape"):
            f(M)


def test_size_that_holds_the_parameters():
    def f(x):
        rng = np.random.default_rng(0)
        return rng.normal(x[0], 1.0, (2, 4)), rng.uniform(0.0, x[0], 4), rng.normal(x[0], 1.0, [1, 4])

    assert_same(f, M)


def test_writes_reach_through_views():
    def f(x):
        np.einsum("ij->ji", x, order="C")[0] *= 2
        np.einsum("ij->ji", x, dtype=complex)[1] *= 3
        np.broadcast_arrays(x, x + 1, 2.0)[0][1] += 1
        np.reshape(x[:, ::2], -1, copy=False)[1] = 0.0
        np.asfortranarray(x[:1])[0, 3] = 7.0
        return (x,)

    assert_same(f, M)


def test_sums_take_the_precision_of_out():
    def f(x):
        running, total = np.cumsum(x, out=np.zeros(3)), np.sum(x, out=np.zeros(()))
        return running - 1e8, total - 1e8, np.add.accumulate(x, out=np.zeros(3)) - 1e8

    assert_same(f, np.array([1e8, 1, 1], np.float32))


def test_dtype_of_a_ufunc_obeys_casting():
    assert_same(lambda x: (np.add(x, 0.5, dtype=int, casting="unsafe"), np.add(1, 2, dtype=np.uint8)), M / 5)
    with pytest.raises(TypeError, match="Cannot cast"):
        adlab.jit(lambda x: np.add(x, x, dtype=int))(M)


def test_layout_of_picked_elements():
    def f(x):
        at = np.array([1, 0])
        return x[:, at], x[..., at], x[at], x.T[at], x[at, :, at], x[:, at, at], x[:, x[0] > 4], np.take(x, at, 1)

    assert_same_layout(f, CUBE)


def test_reshape_of_picked_columns_is_a_copy():
    def f(x):
        picked = x[:, [0, 2, 3]]
        picked.reshape(-1)[1] = 0.0
        return np.sum(picked**2)

    np.testing.assert_allclose(adlab.grad(f)(M), 2 * M * [1, 0, 1, 1])


@pytest.mark.parametrize("order", "CF")
def test_layout_of_a_list_that_grows(order):
    def f(x):
        rows, columns, wholes = [], [], []
        for k in range(int(x[2, 3])):
            rows.append(x[0] * k)
            columns.append((x[0] * k)[:, None])
            wholes.append(x * k)
        return np.stack(rows, 1), np.column_stack(rows), np.hstack(columns), np.stack(wholes, -1), np.vstack(wholes)

    assert_same_layout(f, np.array(M, order=order))
