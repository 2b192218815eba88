"""Calls on which a sweep or an upstream test has differed from the original."""

import contextlib
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from checker import check, check_raises, normal
from scipy import special

import adlab


def test_inner_product_of_a_number_and_a_matrix():
    check(lambda a, b: np.inner(a, b), 1.5, normal(3, 3))


def test_variance_of_integers_about_a_given_integer():
    check(lambda a: np.var(a, axis=0, ddof=1, mean=np.int64(2)), np.arange(12).reshape(4, 3) ** 2, gradient=False)


@pytest.mark.parametrize("key", [np.True_, 1 + 0j, np.float32(1), Fraction(1)])
def test_equal_numbers_of_any_type_are_one_key(key):
    check(lambda x, key: dict(enumerate(x))[key], normal(3), key, gradient=False)


def test_a_sequence_is_not_repeated_by_a_numpy_float():
    check_raises(TypeError, lambda x: x * [1.0, 2.0], np.float64(2))


def test_a_number_is_not_sought_in_a_string():
    check_raises(TypeError, lambda n: n in "abc", 1)


def test_log_gamma_at_minus_infinity():
    check(lambda x: special.gammaln(x), np.array([-np.inf, 2.5]), gradient=False)


def test_an_iterator_that_is_returned():
    def singles(items, r):
        return itertools.combinations_with_replacement(items, r)

    with pytest.raises(adlab.CompileError, match="handed back"):
        adlab.jit(singles)([1, 2, 3], 1)


def test_a_vast_tuple_is_refused_before_it_is_made():
    with pytest.raises(adlab.CompileError, match="more than 1,000,000 items"):
        adlab.grad(lambda x: sum((x,) * 2**31))(1.0)


NAN, INF = math.nan, math.inf


def test_remainders_of_nan_in_an_optimised_build(capsys):
    def report(result):
        if not math.isnan(result):
            print(result)  # A program with side effects is optimised from the start.

    def run():
        for value in [NAN, 0.0, -0.0, 2.0, -2.3, -INF, INF]:
            report(math.remainder(NAN, value))
            report(math.remainder(value, NAN))
        for value in [-INF, -2.3, -0.0, 0.0, 2.3, INF]:
            with contextlib.suppress(ValueError):
                math.remainder(INF, value)
            with contextlib.suppress(ValueError):
                math.remainder(value, 0.0)

    adlab.jit(run)()
    assert capsys.readouterr().out == ""
