"""`functools.cache` must remember as in Python, and yet tell equal floats with different derivatives apart."""

import functools

import numpy as np
import pytest
from checker import check

import adlab

TWINS = np.array([0.7, 0.7])
CALLS = [0]


def remembers_constants(x):
    calls = [0]

    @functools.cache
    def weight(t, kind="plain"):
        calls[0] += 1
        return t * x[0] * len(kind)

    return (weight(0.5) + weight(0.5) + weight(1.5, kind="a") + weight(1.5, kind="a") + weight(2)) * calls[0]


def equal_floats(x):
    @functools.cache
    def wave(t):
        return np.sin(t), t * np.ones(2)

    return wave(x[0]), wave(x[1]), wave(0.7)


def recombining_tree(x):
    @functools.lru_cache(maxsize=None)  # noqa: UP033
    def price(steps, spot):
        return spot**2 if steps == 0 else 0.4 * price(steps - 1, 2 * spot) + 0.6 * price(steps - 1, spot / 2)

    return price(len(x) + 2, x[0])


def effects_without_repeats(x):
    calls = 0

    @functools.lru_cache
    def square(t):
        nonlocal calls
        calls += 1
        return t * t

    return square(x[0]) * square(2 * x[1]) * calls


def forgets_the_least_recent(x):
    seen = []

    @functools.lru_cache(maxsize=2)
    def note(k):
        seen.append(k)
        return x[k % 2] * len(seen)

    total = 0.0
    for k in np.array([0, 1, 0, 2, 0, 1, 2, 2, 3, 1, 0]):
        total += note(int(k))
    note.cache_clear()
    return total * note(0)


@functools.cache
def cube(t):
    return t**3


@pytest.mark.parametrize(
    "program",
    [
        remembers_constants,
        recombining_tree,
        effects_without_repeats,
        forgets_the_least_recent,
        lambda x: cube(x[0]) * cube(x[0]),
    ],
)
def test_like_cpython(program):
    check(program, TWINS)


def test_equal_floats_keep_their_own_derivatives():
    check(equal_floats, TWINS)


def counts_repeats(x):
    calls = np.zeros(1)

    @functools.cache
    def total(n, t):
        calls[0] += 1
        return t if n == 0 else total(n - 1, t) + total(n - 1, t)

    return total(len(x), x[0]) * calls[0]


def reads_what_changes(x):
    scale = 1.0
    scaled = functools.cache(lambda t: scale * t)
    first = scaled(x[0])
    scale = 2.0
    return first + scaled(x[0])


@functools.cache
def counted(t):
    CALLS[0] += 1
    return t * t


@pytest.mark.parametrize("program", [counts_repeats, reads_what_changes, lambda x: counted(x[0])])
def test_a_call_that_could_be_told_from_pythons_is_refused(program):
    with pytest.raises(adlab.CompileError, match="cached function"):
        adlab.grad(program)(TWINS)
