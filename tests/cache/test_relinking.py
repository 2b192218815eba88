"""A function that is only linked to a new callee looks, to any pass, like one that was compiled with it."""

import gc
import weakref

import pytest
from cells import Notebook

import adlab
from adlab.cache.relinking import earlier, original, relinked
from adlab.interpreter.machine import Machine
from adlab.ir.parser import parse
from adlab.passes.inline import inline
from adlab.passes.simplify import simplify

TEXT = """
def caller(x: f64):
    return add(call twice(x), call square(x))

def twice(x: f64):
    return add(x, x)

def square(x: f64):
    return mul(x, x)
"""


def value(function, x):
    machine = Machine(function, [x])
    machine.run()
    return machine.results[0]


def test_every_pass_sees_the_new_callee():
    caller, twice, square = parse(TEXT)
    twin = relinked(caller, {twice: square})
    assert twin.callees() == [square] and original(twin) is caller and "body" not in vars(twin)
    assert [value(made, 3.0) for made in (twin, simplify(twin), inline(twin))] == [18.0] * 3
    assert value(caller, 3.0) == 15.0


def test_what_is_kept_for_a_function_goes_with_it():
    caller, twice, square = parse(TEXT)
    earlier(caller, "kind").append(relinked(caller, {twice: square}))
    gone = weakref.ref(caller)
    del caller
    gc.collect()
    assert gone() is None


def test_a_helper_stores_an_argument_that_its_caller_does_not_pass_to_its_reverse():
    notebook = Notebook("def drag(v):\n    return 0.5 * v\n\ndef power(v):\n    return drag(v) * v")
    gradient = adlab.grad(notebook.power)
    assert gradient(3.0) == pytest.approx(3.0)
    notebook.run("def drag(v):\n    return 0.5 * v**2")
    assert gradient(3.0) == pytest.approx(13.5)
    assert set(gradient.last_compile.compiled) == {"drag"}
