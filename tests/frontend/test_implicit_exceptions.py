"""The exceptions that Python raises and catches by itself: in generators, attribute lookup, iteration and stores."""

import contextlib
import math

import numpy as np
import pytest
import scipy.special
from agreement import agrees, refused, stateless

import adlab


class Transaction:
    def __init__(self, log):
        self.log = log

    def __enter__(self):
        pass

    def __exit__(self, cls, error, trace):
        self.log[0] += 5.0 if trace is None else -1.0


class LateFailure(Transaction):
    def __exit__(self, *details):
        if self.log[0] > 1:
            raise ValueError("late")


class Sometimes:
    def __init__(self, x):
        self.x = x

    @property
    def size(self):
        if self.x > 1:
            raise AttributeError("size")
        return self.x


class Fallback(Sometimes):
    def __getattr__(self, name):
        return 3 * self.x


def rows(log):
    with Transaction(log):
        yield 1.0
        yield 2.0


def generator_is_closed_by_break(x):
    log = [3.0]
    for row in rows(log):
        if row < x:
            break
    return x * log[0]


def generator_is_closed_by_an_error(x):
    log = [3.0]
    with contextlib.suppress(ValueError):
        for row in rows(log):
            math.log(row - x)
    return x * log[0]


def stop_iteration_in_a_generator(x):
    def items():
        yield x
        if x > 1:
            raise StopIteration

    try:
        return sum(items())
    except RuntimeError:
        return x * x


def exit_cancels_a_return(x):
    with contextlib.suppress(ValueError), LateFailure([x]):
        return 2 * x
    return 5 * x


def property_is_missing(x):
    return x * (2 if hasattr(Sometimes(x), "size") else 3) + Fallback(x).size


def scalars_are_not_iterable(x):
    for make, value in ((iter, x), (iter, np.asarray(x)), (enumerate, x), (iter, None), (iter, [x])):
        try:
            make(value)
        except TypeError:
            x = x * 1.5
    return x


def numbers_that_do_not_fit(x):
    counts = np.zeros(2, np.int8)
    with contextlib.suppress(OverflowError):
        counts[0] = 100 + int(x) * 200
    try:
        counts[1] = np.sqrt(1 - x) * 10
    except ValueError:
        return x * x + counts[0]
    return x * counts.sum()


def uneven_records(x):
    return sum(a * b * c for a, b, c in zip(np.ones(2), np.ones(2), np.ones(int(3 * x)) * x, strict=True))


def a_failed_draw_leaves_the_stream(x):
    rng = np.random.default_rng(1)
    try:
        return rng.normal(0.0, 1.0 - x)
    except ValueError:
        return rng.normal(0.0, x)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    "loss",
    [
        generator_is_closed_by_break,
        generator_is_closed_by_an_error,
        stop_iteration_in_a_generator,
        exit_cancels_a_return,
        property_is_missing,
        scalars_are_not_iterable,
        numbers_that_do_not_fit,
        uneven_records,
        a_failed_draw_leaves_the_stream,
    ],
)
def test_agrees_with_python(loss):
    agrees(stateless(loss), 0.7, 1.3)


def generator_is_still_held(x):
    log = [1.0]
    held = rows(log)
    return x * next(held) * log[0]


def compares_exceptions(x):
    error = ValueError("mine")
    try:
        if x > 0:
            raise error
    except ValueError as caught:
        return x * (2 if caught is error else 3)


def again():
    raise


def raises_again_in_a_helper(x):
    try:
        return math.log(-x)
    except ValueError:
        again()


def divides_by_either_zero(x):
    total = 0.0
    for k in range(int(x)):
        total += np.ones(3)[k]
    return x / total


def asks_scipy_to_raise(x):
    with scipy.special.errstate(singular="raise"):
        return scipy.special.gammaln(x)


def replaces_its_dict(x):
    holder = Sometimes(1.0)
    holder.__dict__ = {"x": x}
    return holder.x


@pytest.mark.parametrize(
    ("loss", "match"),
    [
        (generator_is_still_held, "still held"),
        (compares_exceptions, "one object"),
        (raises_again_in_a_helper, "bare `raise`"),
        (divides_by_either_zero, "divides by zero"),
        (asks_scipy_to_raise, "floating-point"),
        (replaces_its_dict, "__dict__"),
    ],
)
def test_is_refused(loss, match):
    refused(stateless(loss), match)


def test_an_error_in_an_exit_has_its_context():
    def loss(x):
        with LateFailure([x]):
            return [x][int(x)]

    with pytest.raises(ValueError, match="late") as caught:
        adlab.grad(loss)(1.5)
    assert type(caught.value.__context__) is IndexError


def test_an_error_in_a_handler_has_its_context():
    def loss(x):
        try:
            return math.sqrt(-x)
        except ValueError:
            return x * [0.5][int(x)]

    with pytest.raises(IndexError) as caught:
        adlab.grad(loss)(1.5)
    assert type(caught.value.__context__) is ValueError
