"""Values that compiled code has no type for, or that would take too long to compile, stay in Python."""

import io
import sys

import numpy as np
import pytest
from agreement import sourceless

import adlab

halves = sourceless("def halves(n): return tuple(k / 2 for k in range(n))")["halves"]


def test_a_long_tuple_from_python():
    def program(x):
        weights = halves(20_000)
        return x**2 * (weights[3] + len(weights) + np.array(weights).sum())

    assert adlab.value_and_grad(program)(2.0) == pytest.approx((program(2.0), program(2.0)))


def test_an_array_of_strings_of_any_length():
    def program(x):
        return x * len(np.unique(np.array(["a", "bc", "a"], "T")))

    assert adlab.grad(program)(1.0) == 2.0


def test_bytes_repeated_a_run_time_number_of_times():
    assert adlab.jit(lambda n: b"ab" * (n + 1))(2) == b"ababab"


def test_the_annotations_of_a_local_function():
    def read():
        def typed(t: int): ...

        return typed.__annotations__

    assert adlab.jit(lambda: read())() == read()


class Reading(np.float64):
    def __neg__(self):
        return 7.0


def test_a_subclass_of_a_numpy_number_keeps_its_methods():
    assert adlab.jit(lambda reading: -reading)(Reading(1.0)) == 7.0


def test_the_addresses_of_a_copy_are_refused():
    with pytest.raises(adlab.CompileError, match="only a copy"):
        adlab.jit(lambda n: np.lib.array_utils.byte_bounds(np.arange(n)[::2]))(8)


def test_a_subscript_of_a_class():
    assert adlab.jit(lambda: dict[str, float])() == dict[str, float]
    with pytest.raises(TypeError, match="not subscriptable"):
        adlab.jit(lambda: float[0])()


def printed(x, stream):
    old = getattr(sys, stream)
    setattr(sys, stream, io.StringIO())
    try:
        print(x)
        return getattr(sys, stream).getvalue()
    finally:
        setattr(sys, stream, old)


def test_an_assignment_in_another_package_is_refused():
    with pytest.raises(adlab.CompileError, match="attribute of a `module`"):
        adlab.jit(printed)(1.5, "stdout")
