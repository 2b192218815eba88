"""Iterators, large integers and the small helpers of Python's own library, each against CPython."""

import abc
import array
import collections
import copy
import dataclasses
import itertools
import math
import operator
import statistics
import sys

import numpy as np
import pytest
from checker import check, check_raises, normal

import adlab

X = normal(7)
Pair = collections.namedtuple("Pair", "left right")


def first_then_the_rest(x):
    items = iter(x)
    total = next(items)
    for item in items:
        total = total * item + 1
        if item > 0:
            break
    return total, list(items), next(items, 2.5)


def in_twos(x):
    items = iter(x)
    return [a * b for a, b in zip(items, items)], list(items)


def zip_takes_one_too_many(x):
    items = iter(x)
    return [a * k for a, k in zip(items, range(2))], [k * a for k, a in zip((k for k in range(2)), items)], list(items)


def neighbours(x):
    behind, ahead = itertools.tee(value**2 for value in x)
    next(ahead)
    return [a * b for a, b in zip(behind, ahead)]


def reversed_is_used_up(x):
    backwards = reversed(x)
    return next(backwards), sum(backwards), list(backwards)


def slices_of_an_iterator(x):
    items = iter(x)
    return list(itertools.islice(items, 2)), list(itertools.islice(items, 1, 3)), list(items)


def numbered(x):
    items = iter(x)
    for k, item in enumerate(items):
        if k == 2:
            return item * next(items), [a * b for a, b in itertools.pairwise(items)]


def until_a_positive(x):
    items = iter(np.sort(x))
    return list(itertools.takewhile(lambda item: item < 0, items)), list(map(np.sin, items))


def unpacked(x):
    items = iter(x)
    next(items)
    first, *rest = items
    return first * sum(rest), list(items)


def list_edits(x):
    items = list(x)
    del items[::3]
    items *= 2
    return items, items.index(items[1], 2), len(x) in range(1, 20, 3), 3.0 in range(len(x))


def rotating(x):
    ring = collections.deque(x[:5], maxlen=5)
    ring.rotate(2)
    kept = ring.copy()
    ring.extendleft(x[5:] ** 2)
    ring += [x[0]]
    ring.reverse()
    return np.array(ring) * np.array(kept), x[:5] * ring, ring == kept, isinstance(ring, collections.deque)


@dataclasses.dataclass
class Spring:
    stiffness: float
    ends: Pair

    def force(self, stretch):
        return self.stiffness * stretch

    def __copy__(self):
        return Spring(2 * self.stiffness, self.ends)

    def __round__(self):
        return self.stiffness / 2


@dataclasses.dataclass
class Chain:
    springs: list


def records(x):
    chain = Chain([Spring(x[0], Pair._make(x[1:3])), Spring(x[3], Pair(x[4], x[5]))])
    spring = chain.springs[0]
    return (
        dataclasses.asdict(chain)["springs"][1]["ends"].right,
        dataclasses.astuple(chain),
        operator.attrgetter("stiffness", "ends.left")(spring),
        operator.methodcaller("force", stretch=x[6])(spring),
        copy.copy(spring).stiffness * round(spring) * sys.float_info.radix,
    )


def binary_digits(x):
    return [np.dot([int(digit) for digit in format(k, "03b")], x[:3]) for k in range(len(x))]


def returned_from_a_loop(x):
    for k, item in enumerate(x):
        if k == 2:
            return item, [a * b for a, b in itertools.pairwise(x)]


def plain_array(x):
    return x[:3] * array.array("d", [1.0, 2.0, 3.0]), x.flags["C_CONTIGUOUS"]


@pytest.mark.parametrize(
    "program",
    [
        *(first_then_the_rest, in_twos, zip_takes_one_too_many, neighbours, reversed_is_used_up),
        *(slices_of_an_iterator, numbered, until_a_positive, unpacked, list_edits, rotating, records, plain_array),
        *(binary_digits, returned_from_a_loop),
    ],
)
def test_like_cpython(program):
    check(program, X)


@pytest.mark.parametrize(
    "term",
    [
        lambda x, k: x**k / math.factorial(k),
        lambda x, k: (-1) ** k * x ** (2 * k) / (2**k * math.factorial(k) * math.factorial(k + 1)),
        lambda x, k: math.comb(80, k) * x**k * (1 - x) ** (80 - k),
        lambda x, k: x * math.log(math.perm(90, k)) + x / 3**k,
        lambda x, k: np.array([x, 1.0]) / math.sqrt(math.factorial(k)),
    ],
    ids=["exp", "bessel", "binomial", "log", "array"],
)
def test_integers_past_64_bits_that_become_floats(term):
    check(lambda x, n: [term(x, k) for k in range(n)], 0.4, 60)


def test_counts_stay_exact_integers_while_they_fit():
    check(lambda x, n: (x * (math.factorial(n) % 1_000_003), math.comb(3 * n, n) * 2 + 1, 3**n // 7), 0.4, 20)


def test_a_power_of_integers_is_an_integer():
    def grid(x, n):
        points = np.linspace(0, x, 2**n + 1)
        return points[2 ** (n - 1)] * sum(range(pow(2, n))), 3 ** (7 * n + 3) % 1_000_003, pow(-7, 99 * n, 1009)

    check(grid, 0.4, 5)


def test_a_negative_power_is_a_float_and_earlier_writes_are_made_once():
    def scaled(x, counter, n):
        counter += 1
        step = 2**n
        return x * step

    compiled, counter = adlab.grad(scaled), np.zeros(1)
    assert [compiled(1.0, counter, n) for n in (3, -2, 3)] == [8.0, 0.25, 8.0]
    assert counter == 3


@pytest.mark.long
def test_a_negative_power_in_threads_and_checkpoints():
    def in_threads(x):
        total = 0.0
        for k in adlab.prange(len(x)):
            step = 2 ** (3 - k)
            total += x[k] * step
        return total

    def in_stretches(x):
        total = 0.0
        for k in adlab.checkpointed(range(len(x))):
            step = 2 ** (3 - k)
            total += x[k] * step
        return total

    for program in in_threads, in_stretches:
        assert adlab.grad(program)(X) == pytest.approx(2.0 ** (3 - np.arange(7)))


def test_an_integer_too_large_for_a_float_raises():
    check_raises(OverflowError, lambda x, n: x / math.factorial(n), 0.4, 171)


def test_a_large_integer_that_is_kept_raises():
    with pytest.raises(OverflowError):
        adlab.jit(lambda n: math.factorial(n) // 3)(25)


class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: np.zeros(3, 3) + x[0],
        lambda x: np.array(1.0, 2.0) * x[0],
        lambda x: np.sum(x, x),
        lambda x: np.sum(x, axis="rows"),
        lambda x: round(x),
        lambda x: next([x]),
        lambda x: isinstance(x, np.array),
        lambda x: (Shape(), x),
    ],
)
def test_a_mistake_raises_what_python_raises(mistake):
    check_raises(TypeError, mistake, X)


def reshaped_in_place(x):
    x.shape = (7, 1)
    return x.sum()


@pytest.mark.parametrize(
    ("program", "hint"),
    [
        (reshaped_in_place, r"a = a.reshape"),
        (lambda x: sum(statistics.NormalDist(x[0]).quantiles()), "NormalDist.quantiles"),
        (lambda x: sum(collections.deque(x) * 2), "write it out with a loop"),
    ],
)
def test_refusals_say_what_to_write(program, hint):
    with pytest.raises(adlab.CompileError, match=hint):
        adlab.grad(program)(X.copy())
