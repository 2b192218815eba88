"""A `class` statement inside a compiled function."""

import dataclasses
import typing

import pytest
from checker import check

import adlab


class Base:
    def scale(self):
        return 2.0


def test_derivatives_pass_through_local_classes():
    def energy(x, power):
        class Pair(typing.NamedTuple):
            a: float
            b: float = 3.0

        @dataclasses.dataclass(frozen=True)
        class Spring(Base):
            k: float

            @property
            def doubled(self):
                return Spring(self.k * super().scale())

            def at(self, u):
                return Pair(self.k * u**power)

        return sum(Spring(x).doubled.at(x))

    check(energy, 1.5, 2)


def test_a_local_class_follows_a_patch_of_its_base(monkeypatch):
    def scaled(x):
        class Model(Base):
            pass

        return x * Model().scale()

    gradient = adlab.grad(scaled)
    assert gradient(1.0) == 2.0
    monkeypatch.setattr(Base, "scale", lambda self: 5.0)
    assert gradient(1.0) == 5.0


def captures_a_float(x):
    class Model:
        def value(self):
            return x

    return Model().value()


def captures_too_early(x):
    k = 1

    class Model:
        def value(self):
            return k

    k = 2
    return x * Model().value()


def counts_instances(x):
    class Model:
        count = 0

        def __init__(self):
            Model.count += 1

    return x * Model().count


def shares_a_list(x):
    class Model:
        seen = []

    Model.seen.append(x)
    return sum(Model.seen)


@pytest.mark.parametrize("function", [captures_a_float, captures_too_early, counts_instances, shares_a_list])
def test_a_class_that_differs_from_call_to_call_is_refused(function):
    with pytest.raises(adlab.CompileError, match="class definition"):
        adlab.grad(function)(1.0)


def test_two_calls_do_not_show_one_class():
    def make():
        @dataclasses.dataclass
        class Empty:
            pass

        return Empty()

    assert adlab.jit(lambda: type(make()) is type(make()))() is False
