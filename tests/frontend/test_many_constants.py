"""A helper that is called with very many constants."""

import numpy as np
from checker import check, normal

import adlab
from adlab.support import limits

PLACES = tuple(range(48))


def test_it_is_not_compiled_for_each(monkeypatch):
    def shifted(x, k):
        return np.sum(x[k % 5 :]) * k

    def f(x):
        return sum(shifted(x, 10 * j + k) for j in PLACES[:20] for k in PLACES[:10])

    monkeypatch.setattr(limits, "MOST_STEPS", 10_000)
    assert adlab.jit(f)(np.ones(6)) == f(np.ones(6))


def test_it_keeps_the_constants_that_it_or_its_caller_needs():
    def along(x, k):
        return np.sum(np.sum(x, k % 2) ** 2)

    def name(k):
        return "ab"[k % 2]

    check(lambda x: sum(along(x, k) * {"a": 1, "b": 2}[name(k)] for k in PLACES[:36]), normal(2, 3))
