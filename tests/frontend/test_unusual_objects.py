"""Exceptions, proxies and imitations, where they leave the common path."""

import collections
import contextlib
import runpy
import weakref
from unittest import mock

import numpy as np
import pytest
from agreement import outcome, sourceless

import adlab


def agrees(program, x):
    assert outcome(adlab.jit(program), x) == outcome(program, x)


def test_a_cause_must_be_an_exception():
    def program(x):
        try:
            raise IndexError from x
        except TypeError as error:
            return str(error)

    agrees(program, 5)


class Impostor(Exception):
    def __new__(cls, *args):
        return object()


def test_an_exception_class_that_makes_something_else():
    def program(x):
        try:
            raise Impostor(x)
        except TypeError:
            return x

    agrees(program, 5)


def test_with_traceback_raises_the_exception_but_hides_the_traceback():
    def program(x):
        try:
            raise ValueError(x).with_traceback(None)
        except ValueError as error:
            return error.args[0] ** 2

    def reads_it(x):
        try:
            raise ValueError(x).with_traceback(None)
        except ValueError as error:
            return error.__traceback__ is None

    assert adlab.grad(program)(3.0) == 6.0
    agrees(lambda x: ValueError().with_traceback(x), 3.0)
    with pytest.raises(adlab.CompileError, match="__traceback__"):
        adlab.jit(reads_it)(3.0)


class Model:
    pass


class Proxy:
    @property
    def __class__(self):
        return Model


MODEL = Model()


@pytest.mark.parametrize("make", [Proxy, lambda: mock.NonCallableMock(spec=Model), lambda: weakref.proxy(MODEL)])
def test_isinstance_believes_a_proxy(make):
    agrees(lambda proxy: (isinstance(proxy, Model), isinstance(proxy, int), proxy.__class__.__name__), make())


def test_a_tuple_is_repeated_by_an_index_that_stays_in_python():
    class Two(Exception):
        def __index__(self):
            return 2

    agrees(lambda count: (1, 2).__mul__(count), Two())


def test_a_missing_attribute_of_a_class_names_the_class():
    agrees(lambda x: Model.weight, 1.0)


def labelled(function):
    function.__dict__["label"] = 4
    return function


def test_a_write_to_the_dict_of_a_function_is_not_lost():
    agrees(lambda x: labelled(lambda: x).label, 1.0)


class Point(collections.namedtuple("Point", "x y", defaults=[0.0])):
    pass


class Swapped(Point):
    @classmethod
    def _make(cls, items):
        return cls(items[1], items[0])


def test_make_of_a_named_tuple():
    agrees(lambda x: (Point._make([x, 2.0]), Swapped._make([x, 2.0])), 1.0)
    agrees(lambda x: Point._make([x]), 1.0)


@pytest.mark.parametrize("cls", [np.poly1d, np.polynomial.Chebyshev])
def test_an_operator_that_a_polynomial_lacks_is_left_to_numpy(cls):
    def program(c):
        p = cls(c)
        return (p**2 / 2)(0.5), p == cls(c), p != cls(c + 1)

    c = np.array([1.0, 2.0, 3.0])
    assert adlab.jit(program)(c) == pytest.approx(program(c))
    with pytest.raises(adlab.CompileError, match=r"`\*\*`"):
        adlab.grad(lambda c: (cls(c) ** 2)(0.5))(c)


class Nameless:
    @property
    def __class__(self):
        raise RuntimeError


def test_an_object_whose_class_raises_is_refused():
    with pytest.raises(adlab.CompileError, match="`__class__` raises"):
        adlab.jit(lambda x: Nameless() is None)(1.0)


def define_gain(x):
    global late_gain
    late_gain = 2 * x


def test_a_callee_defines_a_new_global():
    def program(x):
        define_gain(x)
        return late_gain * x

    assert adlab.grad(program)(3.0) == 12.0
    assert globals().pop("late_gain") == 6.0


@pytest.mark.parametrize("future", ["", "from __future__ import annotations\n"])
def test_exec_has_the_future_imports_of_its_caller(future, tmp_path):
    path = tmp_path / "annotating.py"
    lines = ["def program(x):", "names = {}", "exec('y: int', names)", "return names['__annotations__']['y']"]
    path.write_text(future + "\n    ".join(lines))
    agrees(runpy.run_path(str(path))["program"], 1.0)


def test_a_frozenset_and_the_keys_of_a_dict_make_a_set():
    agrees(lambda x: (type(frozenset("ab") & {"a": x}.keys()), type(frozenset("ab") & {"a"})), 1.0)


def is_unchanged(flags, x):
    now = flags
    if x > 5:
        now = (None, None)
    return now is flags


def test_a_tuple_is_itself_after_a_branch():
    agrees(lambda x: is_unchanged((None, None), x), 1.0)


enter = sourceless("def enter(make): return make().__enter__()")["enter"]


def test_python_calls_a_local_context_manager():
    def program(x):
        @contextlib.contextmanager
        def doubled():
            yield 2 * x

        return enter(doubled)

    agrees(program, 1.5)


@pytest.mark.parametrize("args", [(1, int), (int, int, int), (Model, 1.0)])
def test_super_rejects_what_python_does(args):
    agrees(lambda given: super(*given), args)
