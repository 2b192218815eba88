"""Each hook of Python's data model, and of NumPy's and `copy`'s protocols, is followed as in CPython or is refused."""

import abc
import collections
import copy
import dataclasses
import enum
import functools
import math
import operator
import typing

import numpy as np
import pytest

import adlab


class Box:
    def __init__(self, value):
        self.value = value


def having(base=Box, **hooks):
    return type("Hooked", (base,), hooks)


def times(factor):
    return lambda self, *_: factor * self.value


def set_doubled(self, name, value):
    object.__setattr__(self, name, 2 * value)


def always_two(self, name):
    return 2.0 if name == "value" else object.__getattribute__(self, name)


def triple(self, *_):
    self.value *= 3


def iterate(self):
    yield self.value
    yield 2 * self.value


def item_of_three(self, k):
    if k >= 3:
        raise IndexError(k)
    return (k + 1) * self.value


def count_down(self):
    if self.value < 0:
        raise StopIteration
    self.value -= 0.5
    return self.value


def after(action):
    def use(box):
        action(box)
        return box.value

    return use


def delete_item(box):
    del box[0]


def delete_attribute(box):
    del box.other


def managed(box):
    with box as entered:
        result = entered * box.value
    return result + box.value


def by_position(box):
    match box:
        case Paired(first):
            return 3 * first
    return box.value


def by_missing_name(box):
    match box:
        case Box(other=found):
            return found
    return 2 * box.value


def as_sequence(box):
    match box:
        case [first, second]:
            return first * second
    return box.value


def dropped(box):
    log = [1.0]
    type(box)(log)
    return log[0] * box.value


def note_death(self):
    if isinstance(self.value, list):
        self.value[0] = 5.0


class Paired(Box):
    __match_args__ = ("value",)


class Pair(Box, typing.Sequence):
    __len__, __getitem__ = lambda self: 2, lambda self, k: self.value * (2.0, 3.0)[k]


class Deleting:
    __get__, __delete__ = lambda self, box, owner: 1.0, lambda self, box: triple(box)


class Picky(type):
    def __instancecheck__(cls, instance):
        return instance.value > 1

    def __subclasscheck__(cls, other):
        return other is int


class Large(metaclass=Picky):
    pass


class Doubling(type):
    def __call__(cls, value):
        return super().__call__(2 * value)


class Indexed(type):
    __getitem__, __len__, __contains__ = lambda cls, k: 3.0 * k, lambda cls: 0, lambda cls, item: True
    __mul__, __eq__, __hash__ = lambda cls, other: 7 * other, lambda cls, other: True, type.__hash__
    __getattr__ = lambda cls, name: 4.0 if name == "absent" else type.__getattribute__(cls, name)


class Sized(abc.ABC):  # noqa: B024
    @classmethod
    def __subclasshook__(cls, other):
        return issubclass(other, Box)


class Level(enum.Enum):
    LOW, HIGH = 1, 2

    @classmethod
    def _missing_(cls, value):
        return cls.HIGH


class Registering(Box):
    def __init_subclass__(cls, gain):
        cls.gain = gain


class Registered(Registering, gain=3.0):
    pass


class Defaulting(dict):
    def __init__(self, value):
        self["value"] = value

    def __missing__(self, key):
        return 3 * self["value"]


@dataclasses.dataclass(order=True)
class Ordered:
    value: float
    label: int = dataclasses.field(default=0, compare=False)


@functools.total_ordering
class Ranked(Box):
    __lt__, __eq__ = lambda self, other: self.value > other.value, lambda self, other: self.value == other.value


def choose(test):
    return lambda box: box.value * (2.0 if test(box) else 3.0)


def value_of(make):
    return lambda box: make(box).value


BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and xor or".split()
IS_LARGE = lambda self, *_: self.value > 1
TWO = lambda self, *_: 2
STEPS = np.arange(1.0, 5.0)

FOLLOWED = {
    **{
        f"__{n}__": (having(**{f"__{n}__": times(3)}), lambda b, n=n: getattr(operator, f"__{n}__")(b, 2))
        for n in BINARY
    },
    **{
        f"__r{n}__": (having(**{f"__r{n}__": times(3)}), lambda b, n=n: getattr(operator, f"__{n}__")(2, b))
        for n in BINARY
    },
    **{
        f"__i{n}__": (having(**{f"__i{n}__": times(3)}), lambda b, n=n: getattr(operator, f"i{n}")(b, 2))
        for n in BINARY
    },
    **{f"__{n}__": (having(**{f"__{n}__": times(3)}), getattr(operator, n)) for n in ("neg", "pos", "abs", "invert")},
    **{
        f"__{n}__": (having(**{f"__{n}__": times(3)}), lambda b, n=n: getattr(operator, n)(b, 2))
        for n in ("lt", "le", "eq", "ne", "gt", "ge")
    },
    **{f"__{n}__": (having(**{f"__{n}__": times(3)}), getattr(math, n)) for n in ("floor", "ceil", "trunc")},
    "mirrored __lt__": (having(__lt__=times(3)), lambda b: 2 > b),  # noqa: SIM300
    "__ne__ from __eq__": (having(__eq__=IS_LARGE), choose(lambda b: b != 2)),
    "__eq__ in a search": (having(__eq__=IS_LARGE), choose(lambda b: b in [1, 2])),
    "__lt__ in a sort": (Ranked, lambda b: sorted([b, Ranked(1.0)])[0].value),
    "total_ordering": (Ranked, choose(lambda b: b >= Ranked(1.0))),
    "ordered dataclass": (Ordered, choose(lambda b: b < Ordered(1.0, 5))),
    "__divmod__": (having(__divmod__=times(3), __floordiv__=times(1), __mod__=times(1)), lambda b: divmod(b, 2)),
    "__rdivmod__": (having(__rdivmod__=times(3)), lambda b: divmod(2, b)),
    "__pow__ with a modulus": (having(__pow__=times(3)), lambda b: pow(b, 2, 5)),
    "__round__": (having(__round__=times(3)), lambda b: round(b) + round(b, 2)),
    "__bool__": (having(__bool__=IS_LARGE), choose(lambda b: b)),
    "__len__ as truth": (having(__len__=lambda self: int(self.value)), choose(lambda b: b)),
    "__float__": (having(__float__=times(3)), float),
    "__float__ in math": (having(__float__=times(3)), math.sin),
    "__int__": (having(__int__=TWO), lambda b: int(b) * b.value),
    "__complex__": (having(__complex__=lambda self: 1j * self.value), lambda b: complex(b).imag),
    "__index__": (having(__index__=TWO), lambda b: (STEPS[b] + [1, 2, 3][b] + sum(range(b)) + float(b)) * b.value),
    "__call__": (having(__call__=times(3)), lambda b: b(1)),
    "__getitem__": (having(__getitem__=times(3)), lambda b: b[1] + b[1:2]),
    "__setitem__": (having(__setitem__=triple), after(lambda b: operator.setitem(b, 0, 1))),
    "__delitem__": (having(__delitem__=triple), after(delete_item)),
    "__contains__": (having(__contains__=IS_LARGE), choose(lambda b: 1 in b)),
    "__iter__": (having(__iter__=iterate), sum),
    "__iter__ in a search": (having(__iter__=iterate), choose(lambda b: 1.4 in b)),
    "__next__": (having(__iter__=lambda self: self, __next__=count_down), sum),
    "__getitem__ as a loop": (having(__getitem__=item_of_three), sum),
    "__getitem__ past __len__": (having(__getitem__=item_of_three, __len__=TWO), sum),
    "__reversed__": (having(__reversed__=iterate), lambda b: next(reversed(b))),
    "__length_hint__": (having(__iter__=iterate, __length_hint__=TWO), lambda b: list(b)[1]),
    "__getattr__": (having(__getattr__=times(3)), lambda b: b.other),
    "__setattr__": (having(__setattr__=set_doubled), lambda b: b.value),
    "__enter__ and __exit__": (having(__enter__=times(3), __exit__=triple), managed),
    "a sequence pattern on a deque": (Box, lambda b: as_sequence(collections.deque([b.value, 2.0]))),
    "a sequence pattern on a range": (Box, lambda b: as_sequence(range(2, 4)) * b.value),
    "a scalar times a sequence": (
        having(__len__=TWO, __getitem__=lambda self, k: (self.value, 1.0)[k], __rmul__=times(7)),
        lambda b: np.sum(np.float64(2) * b),
    ),
    "__match_args__": (Paired, by_position),
    "a pattern that names no attribute": (Box, by_missing_name),
    "__copy__": (having(__copy__=times(3)), copy.copy),
    "__deepcopy__": (having(__deepcopy__=times(3)), copy.deepcopy),
    "__init_subclass__": (Registered, lambda b: b.gain * b.value),
    "__subclasshook__": (Box, choose(lambda b: isinstance(b, Sized))),
    "__subclasscheck__": (Box, choose(lambda b: issubclass(int, Large))),
    "_missing_": (Box, lambda b: Level(7).value * b.value),
    "__array__": (having(__array__=lambda self, dtype=None, copy=None: self.value * STEPS), np.sum),
    "__array_ufunc__ = None": (having(__array_ufunc__=None, __rmul__=times(3)), lambda b: STEPS * b),
    "__array_priority__": (having(__array_priority__=100, __rmul__=times(3)), lambda b: STEPS * b),
    "__hash__ = None": (having(__hash__=None), choose(lambda b: isinstance(b, typing.Hashable))),
    "a static operator": (having(__neg__=staticmethod(lambda: 3.0)), lambda b: -b * b.value),
    "__class_getitem__": (having(__class_getitem__=classmethod(TWO)), lambda b: type(b)[int] * b.value),
}
FOLLOWED_OR_REFUSED = {
    "a partial operator": (having(__neg__=functools.partialmethod(times(3), 1)), operator.neg),
    "a sequence pattern": (Pair, as_sequence),
    "__float__ in a store": (having(__float__=times(3)), lambda b: np.array([b, 1.0], float).sum()),
    "__new__": (having(__new__=lambda cls, value: Box(3 * value)), lambda b: b.value),
    "__del__": (having(__del__=note_death), dropped),
    "__getattribute__": (
        having(__getattribute__=always_two),
        lambda b: b.value,
    ),
    "__delattr__": (having(__delattr__=triple), after(delete_attribute)),
    "__delete__": (having(other=Deleting()), after(delete_attribute)),
    "__dir__": (having(__dir__=lambda self: ["a"]), lambda b: len(dir(b)) * b.value),
    "__class__": (having(__class__=property(lambda self: int)), choose(lambda b: isinstance(b, int))),
    "__repr__": (having(__repr__=lambda self: "ab"), lambda b: len(repr(b)) * b.value),
    "__str__": (having(__str__=lambda self: triple(self) or "ab"), after(str)),
    "__format__": (having(__format__=lambda self, spec: triple(self) or spec), after(lambda b: f"{b:abc}")),
    "__bytes__": (having(__bytes__=lambda self: b"ab"), lambda b: len(bytes(b)) * b.value),
    "__hash__": (having(__hash__=TWO), lambda b: hash(b) * b.value),
    "__hash__ of a key": (having(__hash__=TWO, __eq__=lambda *_: True), lambda b: {b: b.value}.get(type(b)(0.0), 1.0)),
    "__hash__ in a set": (having(__hash__=TWO, __eq__=lambda *_: True), lambda b: len({b, type(b)(0.0)}) * b.value),
    "__missing__": (Defaulting, lambda b: b["other"]),
    "__iter__ = None": (having(__iter__=None, __getitem__=item_of_three, __len__=TWO), sum),
    "__contains__ = None": (having(__iter__=iterate, __contains__=None), choose(lambda b: 1.4 in b)),
    "__bool__ = None": (having(__bool__=None), choose(lambda b: b)),
    "__bool__ of a number": (having(__bool__=TWO), choose(lambda b: b)),
    "a negative __len__": (having(__len__=lambda self: -1), lambda b: len(b) * b.value),
    "__float__ of an integer": (having(__float__=TWO), lambda b: float(b) * b.value),
    "__init__ with a result": (having(__init__=lambda self, value: value), lambda b: 1.0),
    "__slots__": (type("Slim", (), {"__slots__": ("other",), "__init__": Box.__init__}), lambda b: b.value),
    "__instancecheck__": (Box, choose(lambda b: isinstance(b, Large))),
    "a metaclass's __call__": (Doubling("Made", (Box,), {}), lambda b: b.value),
    "a metaclass's __getitem__": (Indexed("Made", (Box,), {}), lambda b: type(b)[2] * b.value),
    "a metaclass's __len__": (Indexed("Made", (Box,), {}), choose(type)),
    "a metaclass's __contains__": (Indexed("Made", (Box,), {}), choose(lambda b: b.value in type(b))),
    "a metaclass's __mul__": (Indexed("Made", (Box,), {}), lambda b: type(b) * b.value),
    "a metaclass's __eq__": (Indexed("Made", (Box,), {}), choose(lambda b: type(b) == b.value)),  # noqa: E721
    "a metaclass's __getattr__": (Indexed("Made", (Box,), {}), lambda b: type(b).absent * b.value),
    "__reduce__": (having(__reduce__=lambda self: (Box, (3 * self.value,))), value_of(copy.copy)),
    "__reduce_ex__": (having(__reduce_ex__=lambda self, _: (Box, (3 * self.value,))), value_of(copy.deepcopy)),
    "__getstate__": (having(__getstate__=lambda self: {"value": 3 * self.value}), value_of(copy.copy)),
    "__setstate__": (having(__setstate__=lambda s, d: vars(s).update(value=3 * d["value"])), value_of(copy.deepcopy)),
    "__array_interface__": (having(__array_interface__=STEPS.__array_interface__), lambda b: np.sum(b) * b.value),
    "__array_wrap__": (
        having(__array__=lambda self, *_, **__: self.value * STEPS, __array_wrap__=times(3)),
        lambda b: np.sum(np.sin(b)),
    ),
    "a method that NumPy defers to": (
        having(__array__=lambda self, *_, **__: self.value * STEPS, sum=lambda self, **_: 3 * self.value),
        np.sum,
    ),
    "a method that a ufunc calls": (having(sin=times(3)), np.sin),
    "__array_ufunc__ in a reduction": (
        having(__array__=lambda self, *_, **__: self.value * STEPS, __array_ufunc__=lambda self, *_, **__: self.value),
        np.add.reduce,
    ),
    "an array times an object": (having(__rmul__=lambda self, other: self.value), lambda b: np.sum(STEPS * b)),
    "an unknown hook": (having(__sizeof__=TWO), lambda b: b.__sizeof__() * b.value),
}


def compare(cls, use):
    def loss(x):
        return use(cls(x))

    compiled = adlab.value_and_grad(loss)
    for x in (0.7, 1.3):
        try:
            want = loss(x), (loss(x + 1e-9) - loss(x)) / 1e-9
        except (TypeError, ValueError, AttributeError) as error:
            with pytest.raises(type(error)):
                compiled(x)
        else:
            value, slope = compiled(x)
            assert value == pytest.approx(want[0])
            assert abs(want[1]) > 1e6 or slope == pytest.approx(want[1], abs=1e-4)


@pytest.mark.parametrize("hook", FOLLOWED)
def test_followed(hook):
    compare(*FOLLOWED[hook])


@pytest.mark.parametrize("hook", FOLLOWED_OR_REFUSED)
def test_followed_or_refused(hook):
    try:
        compare(*FOLLOWED_OR_REFUSED[hook])
    except adlab.CompileError as refusal:
        assert "fault of its own" not in str(refusal)
