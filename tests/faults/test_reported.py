"""Kinds of trouble that users of other differentiation tools have met. Each must be right, or refused if it says so."""

import numpy as np

import adlab


def agrees(f, want, *rest, may_refuse=True):
    try:
        got = adlab.value_and_grad(f)(0.7, *rest)
    except adlab.CompileError:
        if may_refuse:
            return
        raise
    assert np.allclose(got, want), f"want {want}, got {got}"


class Positive:
    """Stores a logarithm, and reads as its exponential."""

    def __set_name__(self, owner, name):
        self.field = "_" + name

    def __get__(self, instance, owner=None):
        return np.exp(getattr(instance, self.field))

    def __set__(self, instance, value):
        setattr(instance, self.field, value)


class Decay:
    rate = Positive()

    def __init__(self, rate):
        self.rate = rate


def test_descriptor_of_a_new_object():
    def f(x):
        return Decay(x).rate * x

    agrees(f, (0.7 * np.exp(0.7), 1.7 * np.exp(0.7)))


def test_descriptor_of_an_argument_is_assigned_and_read():
    def f(x, model):
        model.rate = x
        return model.rate * x

    agrees(f, (0.7 * np.exp(0.7), 1.7 * np.exp(0.7)), Decay(0.2))


class AtLeastOne:
    def __set_name__(self, owner, name):
        self.name = name

    def __get__(self, instance, owner=None):
        return instance.__dict__[self.name]

    def __set__(self, instance, value):
        instance.__dict__[self.name] = max(value, 1.0)


class Spring:
    stiffness = AtLeastOne()

    def __init__(self, stiffness):
        self.stiffness = stiffness


def test_descriptor_bounds_what_is_assigned():
    def f(x):
        return Spring(x).stiffness * x

    agrees(f, (0.7, 1.0))


class Base:
    def __init__(self, value):
        self.value = value

    def __add__(self, other):
        return self.value + other.value


class Derived(Base):
    def __radd__(self, other):
        return self.value * other.value


def test_a_subclass_has_the_first_say_in_an_operator():
    agrees(lambda x: Base(x) + Derived(3 * x), (1.47, 4.2))


class Scaled:
    def __init__(self, value):
        self.value = value

    def __array__(self, dtype=None, copy=None):
        return np.array([self.value])

    def __array_function__(self, function, types, args, kwargs):
        return 5 * self.value


def test_array_function_comes_before_conversion():
    agrees(lambda x: np.sum(Scaled(x)) * x, (2.45, 7.0))


@adlab.custom_vjp
def wave(x, *, gain=1.0):
    return gain * np.sin(x)


def wave_forward(x, *, gain=1.0):
    return wave(x, gain=gain), gain * np.cos(x)


wave.defvjp(wave_forward, lambda slope, cotangent: (slope * cotangent,))


def test_rule_with_a_keyword_only_constant():
    def f(x):
        return wave(x, gain=3.0)

    agrees(f, (3 * np.sin(0.7), 3 * np.cos(0.7)), may_refuse=False)
