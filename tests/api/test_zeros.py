"""A gradient that is zero everywhere is explained at its line, and one that is only zero here is not."""

import linecache
import math
from dataclasses import dataclass

import numpy as np
import pytest

import adlab
from adlab.api.zeros import describe_zeros, silent_zeros
from adlab.notebook.views.recording import record

X, TABLE = np.array([0.3, 1.7, 2.2]), np.array([5.0, 7.0, 11.0])


def zeros_of(function, *args, argnums=0):
    recording = record(adlab.grad(function, argnums), args, {}, on_copies=True)
    return silent_zeros(function, recording.version, recording.wrt)


def square(x):
    return x * x


def level(x):
    return int(x)


def through_helpers(x):
    return square(float(level(square(x))))


def integer_array(x):
    out = np.array([0, 0, 0])
    for i in range(3):
        out[i] = x[i] * 10
    return out.sum() * 1.0


def fill(out, x):
    out[:] = x


def filled_by_a_helper(x):
    out = np.arange(3)
    fill(out, x)
    return out @ TABLE


def counted(x):
    steps = 0.0
    while x > 1:
        x /= 2
        steps += 1
    return steps


def bisection(a):
    low, high = 0.0, 10.0
    for _ in range(60):
        middle = (low + high) / 2
        if middle * middle < a:
            low = middle
        else:
            high = middle
    return low


def depth(x):
    return 0.0 if x < 1 else 1 + depth(x / 2)


def kept(x):
    big = []
    for value in x:
        if value > 1:
            big.append(value)
    return float(len(big))


@pytest.mark.parametrize(
    ("function", "argument", "through", "text"),
    [
        (lambda x: 2.0 * int(x), 1.5, "a conversion to an integer", "int(x)"),
        (lambda x: 2.0 * round(x), 1.2, "rounding", "round(x)"),
        (lambda x: round(x, 2), 1.2, "rounding", "round(x, 2)"),
        (lambda x: math.floor(x) * 1.0, 1.5, "rounding", "math.floor(x)"),
        (lambda x: np.sum(np.ceil(x * 2)), X, "rounding", "np.ceil(x * 2)"),
        (lambda x: x // 2, 1.5, "a step function", "x // 2"),
        (lambda x: np.sign(x).sum(), X, "a step function", "np.sign(x)"),
        (lambda x: x.astype(int).sum() * 1.0, X, "a conversion to an integer", "x.astype(int)"),
        (lambda x: 1.0 * int(np.max(x)), X, "a conversion to an integer", "int(np.max(x))"),
        (lambda x: TABLE[int(x)], 1.5, "a conversion to an integer", "int(x)"),
        (lambda x: np.mean(x > 1), X, "a comparison", "x > 1"),
        (lambda x: np.where(x > 1, 1.0, 2.0).sum(), X, "a comparison", "x > 1"),
        (lambda x: TABLE[x > 1].sum(), X, "a comparison", "x > 1"),
        (lambda x: TABLE[np.argmax(x)], X, "a comparison", "np.argmax(x)"),
        (lambda x: adlab.stop_gradient(x) ** 2, 1.5, "`stop_gradient`", "adlab.stop_gradient(x)"),
        (through_helpers, 1.5, "a conversion to an integer", "int(x)"),
        (integer_array, X, "a store into an integer array", "out[i]"),
        (filled_by_a_helper, X, "a store into an integer array", "out[:]"),
        (counted, 9.0, "a comparison", "x > 1"),
        (bisection, 2.0, "a comparison", "middle * middle < a"),
        (depth, 9.0, "a comparison", "x < 1"),
        (kept, X, "a comparison", "value > 1"),
    ],
)
def test_points_at_where_the_derivative_is_lost(function, argument, through, text):
    assert not np.any(adlab.grad(function)(argument))
    (zero,) = zeros_of(function, argument)
    (reason,) = zero.reasons
    assert (reason.through, reason.at.text) == (through, text)
    assert text in linecache.getline(__file__, reason.at.file_line)


def test_the_message_has_the_chain_of_calls():
    lines = describe_zeros(zeros_of(through_helpers, 1.5)).splitlines()
    assert lines[0] == "the gradient by `x` is zero: the result depends on it only through a conversion to an integer"
    assert lines[2:4] == ["    return int(x)", "           ^^^^^^"]
    assert lines[4].endswith(f"line {through_helpers.__code__.co_firstlineno + 1}, in through_helpers")


def test_a_helper_shared_by_two_inputs_is_blamed_only_for_the_one_that_it_cuts():
    def loss(a, b):
        return level(b) + float(round(square(a))) + square(b)

    (zero,) = zeros_of(loss, 1.2, 2.5, argnums=(0, 1))
    assert zero.inputs == ("a",) and [reason.at.text for reason in zero.reasons] == ["round(square(a))"]


def replaced(x):
    x = 2.0
    return x * x


def forgotten(x):
    y = np.sin(x)  # noqa: F841
    return len(x) * 2.0


@pytest.mark.parametrize(
    ("function", "text", "hint"),
    [(lambda x: X.sum(), "x", "never read"), (replaced, "x = 2.0", "replaces"), (forgotten, "return len", "reaches")],
)
def test_an_input_that_is_not_used(function, text, hint):
    (zero,) = zeros_of(function, X)
    assert "does not depend on it" in repr(zero)
    assert zero.reasons[0].at.text.startswith(text) and hint in zero.reasons[0].hint


@dataclass
class Layer:
    weight: np.ndarray
    bias: float


def test_each_leaf_is_named_as_the_user_would_write_it():
    def loss(scale, p):
        return scale * p["layers"][0].weight.sum() + int(p["width"]) + p["layers"][1].bias

    parameters = {"name": "net", "count": 2, "width": 3.5, "layers": [Layer(X, 1.0), Layer(X.copy(), 2.0)]}
    assert [zero.inputs for zero in zeros_of(loss, 2.0, parameters, argnums=(1, 0))] == [
        ("p['width']",),
        ("p['layers'][0].bias", "p['layers'][1].weight"),
    ]


def after_a_call_that_has_not_run(x, n):
    return len(str(n).encode().hex()) * x if n > 5 else 1.0


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (lambda x: x * x, (0.0,)),
        (lambda x: max(x, 0.0), (-1.0,)),
        (lambda x: x if x > 0 else 0.0, (-1.0,)),
        (lambda x, w: w * x, (1.0, 0.0)),
        (lambda x, n: sum(x for _ in range(n)) * 1.0, (1.0, 0)),
        (lambda x: x - int(x), (1.5,)),
        (after_a_call_that_has_not_run, (1.0, 0)),
    ],
)
def test_no_false_alarms(function, args):
    assert zeros_of(function, *args) == []
