"""A function that is only linked to a new callee looks, to any pass, like one that was compiled with it."""

import gc
import weakref

import numpy as np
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


def test_an_edit_does_not_make_a_helper_tape_an_argument_on_every_call():
    caller = "def total(w, n):\n    return sum(term(w, 0.5 * i) for i in range(n))"
    notebook, w = Notebook(f"def term(w, s):\n    return w[0] + s\n\n{caller}"), np.array([2.0, 3.0])
    adlab.grad(notebook.total)(w, 5)
    notebook.run("def term(w, s):\n    return s * sum(v * v for v in w)")
    assert adlab.grad(notebook.total)(w, 5) == pytest.approx(10 * w)
    assert adlab.explain(notebook.total, w, 100).tape_bytes < 100 * 24
