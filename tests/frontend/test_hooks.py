"""Python's and NumPy's hooks are followed, in their own order."""

import abc
import dataclasses
import operator

import numpy as np
import pytest

import adlab


class Positive:
    def __set_name__(self, owner, name):
        self.field = "_" + name

    def __get__(self, instance, owner=None):
        return 2.0 if instance is None else np.exp(getattr(instance, self.field))

    def __set__(self, instance, value):
        setattr(instance, self.field, value)


class AtLeastOne:
    def __set_name__(self, owner, name):
        self.name = name

    def __set__(self, instance, value):
        instance.__dict__[self.name] = max(value, 1.0)


class Spring:
    rate, stiffness = Positive(), AtLeastOne()

    def __init__(self, value):
        self.rate = self.stiffness = value


@dataclasses.dataclass
class Decay:
    rate: float = Positive()


class Base:
    def __init__(self, value):
        self.value = value

    def __add__(self, other):
        return self.value + other.value if self.value < 1 else NotImplemented


class Derived(Base):
    def __radd__(self, other):
        return self.value * other.value


class Other:
    def __init__(self, value):
        self.value = value

    def __radd__(self, other):
        return self.value - other.value**2


class Scaled(Other):
    def __array__(self, dtype=None, copy=None):
        return np.array([self.value])

    def __array_function__(self, function, types, args, kwargs):
        return 5 * self.value

    def __array_ufunc__(self, ufunc, method, *inputs):
        return ufunc(*[3 * item.value if isinstance(item, Scaled) else item for item in inputs])


@dataclasses.dataclass
class Shape:
    size: float


class Disc(Shape):
    pass


LOSSES = {
    "descriptors": lambda x: Spring(x).rate * Spring(x).stiffness * Spring.rate,
    "descriptor as a field": lambda x: Decay(x).rate * x,
    "subclass first": lambda x: Base(x) + Derived(3 * x),
    "declined at run time": lambda x: Base(x) + Other(3 * x),
    "array function": lambda x: np.sum(Scaled(x)) * x,
    "array ufunc": lambda x: np.sin(Scaled(x)) + (np.ones(2) + Scaled(x)).sum(),
    "dataclass and subclass": lambda x: x * (2.0 if Disc(1.0) == Shape(1.0) else 3.0),
    "sign of negative zero": lambda x: x * np.arctan2(np.sign(-0.0 * x), -1.0),
}


@pytest.mark.parametrize("name", LOSSES)
def test_agrees_with_python(name):
    loss = LOSSES[name]
    compiled = adlab.value_and_grad(loss)
    for x in (0.7, 1.3):
        assert compiled(x) == pytest.approx((loss(x), (loss(x + 1e-6) - loss(x - 1e-6)) / 2e-6))


class Doubled(Other):
    def __getattribute__(self, name):
        return 2 * object.__getattribute__(self, name) if name == "value" else object.__getattribute__(self, name)


def test_getattribute_is_left_to_python():
    assert adlab.grad(lambda x, held: x * held.value)(1.0, Doubled(3.0)) == 6.0
    with pytest.raises(adlab.CompileError, match="Doubled"):
        adlab.grad(lambda x: Doubled(x).value)(1.0)


@pytest.mark.parametrize("compare", [operator.lt, operator.ge, operator.eq])
def test_integers_of_unlike_types_compare_exactly(compare):
    compiled = adlab.jit(lambda a, b: (compare(a, b), compare(b, a), compare(a, 256)))
    large = np.array([3, 2**64 - 1], np.uint64)
    for a, b in [(np.array([255, 0], np.uint8), 256), (large, -1), (large, np.array([-1, -1])), (large, 3)]:
        np.testing.assert_array_equal(compiled(a, b), (compare(a, b), compare(b, a), compare(a, 256)))


def test_a_python_integer_must_fit_the_array():
    add = adlab.jit(lambda a, k: a + k)
    assert add(np.array([1], np.uint8), 255) == 0
    with pytest.raises(OverflowError, match="300 out of bounds for uint8"):
        add(np.array([1], np.uint8), 300)


@dataclasses.dataclass
class Field:
    values: np.ndarray

    def __array__(self, dtype=None, copy=None):
        return self.values.copy() if copy else self.values


@pytest.mark.parametrize("convert", [np.asarray, np.array])
def test_the_array_of_a_hook_is_shared_unless_a_copy_is_asked_for(convert):
    def f(x):
        field = Field(x * 2)
        convert(field)[0] = x[1] * 5
        return field.values.sum()

    x = np.array([1.0, 3.0])
    value, slope = adlab.value_and_grad(f)(x)
    assert [value, *slope] == pytest.approx([f(x), *(f(x + step) - f(x) for step in np.eye(2))])


def test_a_refusal_names_the_hook_that_is_not_followed():
    class Old:
        def __init__(self, value):
            self.value = value

        def __div__(self, other): ...

    with pytest.raises(adlab.CompileError, match="__div__"):
        adlab.grad(lambda x: Old(x).value)(1.0)
    with pytest.raises(TypeError, match="__div__"):
        adlab.grad(lambda old: old.value)(Old(1.0))


def test_the_left_operand_is_asked_first_unless_the_right_truly_inherits():
    class Left(abc.ABC):  # noqa: B024
        def __eq__(self, other):
            return True

    @Left.register
    class Right:
        def __eq__(self, other):
            return False

        def __ne__(self, other):
            return True

    def f():
        return Left() == Right(), Left() != Right(), Right() != Left()

    assert adlab.jit(f)() == f()
