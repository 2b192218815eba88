"""A call is one op, but takes long to type, so the limit on a program's size counts it as several."""

import itertools

import pytest

import adlab
from adlab.support import limits


def scaled(x, first, second):
    return x if first is None or second is None else first * second * x


def every_pair(x, values):
    for first, second in itertools.product(values, repeat=2):
        x = scaled(x, first, second)
    return x


def test_many_calls_are_refused_and_a_few_are_not(monkeypatch):
    monkeypatch.setattr(limits, "MOST_STEPS", 8000)
    assert adlab.grad(every_pair)(1.0, (None, 2.0)) == 4.0
    with pytest.raises(adlab.CompileError, match="too large"):
        adlab.grad(every_pair)(1.0, (None,) * 30)
