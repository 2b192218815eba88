"""Subscripts, stores and views, each against NumPy itself."""

import numpy as np
import pytest
from checker import check, check_raises, normal

import adlab

CUBE = normal(3, 4, 5)
PLACES = np.array([[0, 2], [1, 1], [2, 0]])


def orders(f, *args):
    """Each result's elements as they lie in memory, which shows its layout."""
    check(lambda *given: [np.ravel(result, "K") for result in f(*given)], *args, gradient=False)


def test_a_single_bool_adds_an_axis():
    def f(x, keep):
        y = x.copy()
        y[keep] = 2 * x
        return y, x[keep], x[1, keep, [0]], x[False, ...], x[0, 0][x[0, 0] > -9]

    check(f, normal(2, 3), True)
    check(f, normal(2, 3), False, gradient=False)


def test_picked_elements_follow_the_layout_of_their_indices():
    orders(lambda x, i: (x[i.T], x[0, 0][i.T], x[:, i.T], np.take(x, i.T, 1)), CUBE, PLACES)


@pytest.mark.parametrize("x", [CUBE, np.asfortranarray(CUBE)], ids="CF")
def test_delete_lays_out_as_numpy_does(x):
    orders(lambda x: [np.delete(x, gone, 1) for gone in (1, [1], [0, 2], slice(1, 3))], x)


def test_operands_that_partly_agree_on_a_layout():
    def f(x):
        turned = x.transpose(2, 0, 1)
        return turned[:, :1] + turned[:, :, :1], x.T + np.broadcast_to(x[:, 0, 0], x.T.shape)

    orders(f, CUBE)


def test_a_view_is_not_its_array():
    def f(x):
        return x is x[:], x is x.T, x is x.reshape(x.shape), x is np.asarray(x), x + 1 is x + 1

    assert adlab.jit(f)(np.ones(3)) == f(np.ones(3))


def store(a, key, value):
    a[key] = value


@pytest.mark.parametrize(
    ("error", "f"),
    [
        (IndexError, lambda x: x[[0, 1], [0, 1, 2]]),
        (IndexError, lambda x: x["name"]),
        (IndexError, lambda x: x[7, []]),
        (TypeError, lambda x: x[1.0:]),
        (TypeError, lambda x: store(x, x > -9, x[:1, :1])),
        (TypeError, lambda x: store(x, 0, 1j)),
        (TypeError, lambda x: np.stack(row for row in x)),
        (ValueError, lambda x: store(x, (0, 0), x[0])),
        (ValueError, lambda x: store(x.imag, 0, 1.0)),
        (ValueError, lambda x: np.add(x[:1], 1, out=x[0])),
        (ValueError, lambda x: np.array([float(x[0, 0]) * np.nan], int)),
        (OverflowError, lambda x: np.array([100 * len(x)], np.int8)),
        (OverflowError, lambda x: store(np.zeros(2, np.uint8), slice(None), [1, -len(x)])),
    ],
)
def test_what_numpy_rejects(error, f):
    check_raises(error, f, normal(3, 3))


def test_integers_beyond_64_bits_in_slices_and_comparisons():
    check(lambda i: (i[: 10**30], i < 2**70, i == -(2**70), np.clip(i, -(2**70), 2**70)), np.arange(3))


def test_at_computes_before_it_casts():
    def f(counts):
        np.multiply.at(counts, [0, 1, 1], 1.5)
        return counts

    check(f, np.array([3, 5]))


def test_python_numbers_give_way_among_choices():
    check(lambda x: (np.select([x > 0, x < -1], [x, 1], 0), np.choose(x > 0, (1, x))), normal(5).astype(np.float32))


def test_remainders_and_powers_of_two_at_the_ends():
    def f(small, x):
        return np.fmod(small, np.int8(3)), np.signbit(np.modf(x)[0]), np.ldexp(x, np.array([5000, -5000]))

    check(f, np.array([-128, 127], np.int8), np.array([0.0, -2.0]), gradient=False)


@pytest.mark.parametrize(
    "change", [lambda a: a.setflags(write=False), lambda a: setattr(a.flags, "writeable", False), lambda a: a.resize(9)]
)
def test_changing_an_array_object_is_refused(change):
    with pytest.raises(adlab.CompileError, match="adlab cannot"):
        adlab.jit(lambda x: change(2 * x))(np.ones(3))


def test_a_subclass_of_tuple_names_several_axes():
    class Key(tuple):
        pass

    check(lambda x: x[Key(([1], [2]))], np.arange(9).reshape(3, 3))


def test_order_a_follows_an_array_of_another_rank():
    assert adlab.jit(lambda x: np.zeros_like(x, order="A", shape=(2, 3, 4)).flags.fnc)(np.ones((2, 3), order="F"))


def test_an_array_is_compared_with_none_by_element():
    check(lambda x: (x == None, x != None, x == "text"), normal(3))  # noqa: E711


def test_numpys_float64_is_not_weak_in_isclose():
    check(lambda x: (np.isclose(x, 0.1, 0, 0), np.isclose(x, np.float64(0.1), 0, 0)), np.float32([0.1]), gradient=False)


def test_dtypes_that_only_python_knows():
    def f(i, count):
        return i.astype(i.dtype.newbyteorder()).tolist(), np.hanning(count).dtype == np.longdouble, "-" * len(i)

    assert adlab.jit(f)(np.arange(3), np.longdouble(4)) == f(np.arange(3), np.longdouble(4))
