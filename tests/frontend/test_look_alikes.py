"""Things that look alike but are two, and things that look different but are one."""

from types import SimpleNamespace

import numpy as np
import pytest
from checker import check

import adlab


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_a_branch_keeps_the_types_of_equal_keys(sign):
    def program(x):
        table = {4: x[0]} if x[0] > 0 else {4.0: x[1]}
        return table[4] ** 2, table

    x = sign * np.array([0.5, 2.0])
    assert list(map(type, adlab.jit(program)(x)[1])) == list(map(type, program(x)[1]))
    check(lambda x: program(x)[0], x)


def test_a_loop_over_the_dict_that_a_branch_chose():
    def program(x):
        table = {4: x[0], 7: 1.0} if x[0] > 0 else {5: x[1], 7: 2.0} if x[1] > -3 else {4.0: x[1], 7: 2.0}
        return sum(key * value**2 for key, value in table.items())

    for sign in (1.0, -1.0, -2.0):
        check(program, sign * np.array([0.5, 2.0]))


def writes_the_object(x, model, entries):
    model.gain = 3 * x
    return x * entries["gain"]


def writes_the_dict(x, model, entries):
    entries["gain"] = 3 * x
    return x * model.gain


@pytest.mark.parametrize("program", [writes_the_object, writes_the_dict])
def test_a_write_to_an_object_that_is_also_given_as_its_dict_is_refused(program):
    model, gradient = SimpleNamespace(gain=1.0), adlab.grad(program)
    assert gradient(2.0, SimpleNamespace(gain=1.0), {"gain": 1.0}) == 1.0
    with pytest.raises(adlab.CompileError, match="vars"):
        gradient(2.0, model, vars(model))


def test_both_may_be_read():
    model = SimpleNamespace(gain=3.0)
    assert adlab.grad(lambda x, obj, entries: x * obj.gain * entries["gain"])(2.0, model, vars(model)) == 9.0
