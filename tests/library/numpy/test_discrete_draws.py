"""A count's distribution moves with its parameters, but a sample has no slope, so that derivative is refused."""

import random

import numpy as np
import pytest
from checker import check
from scipy import stats

import adlab


def jumps(rate):
    return np.random.default_rng(0).poisson(rate, 10)


@pytest.mark.parametrize(
    ("program", "name"),
    [
        (lambda p: p * np.random.default_rng(0).binomial(10, p, 100).mean(), "binomial"),
        (lambda p: p * jumps(2 * p).mean(), "poisson"),
        (lambda p: 1.0 * np.random.geometric(p=p * np.ones(3)).sum(), "geometric"),
        (lambda p: p * np.random.RandomState(0).multinomial(5, [p, 1 - p])[0], "multinomial"),
        (lambda p: p * stats.poisson.rvs(p, size=3).sum(), "poisson"),
        (lambda p: p * stats.bernoulli(p).rvs(3).sum(), "bernoulli"),
        (lambda p: p * np.random.default_rng(0).choice(2, 9, p=[p, 1 - p]).mean(), "choice"),
        (lambda p: np.random.choice(p * np.arange(2), p=np.array([p, 1 - p])), "choice"),
        (lambda p: p * sum(random.choices([0, 1], weights=[p, 1], k=9)), "choices"),
        (lambda p: random.Random(0).choices([p, 2 * p], cum_weights=(p, 1.0))[0], "choices"),
    ],
)
def test_the_rate_is_not_dropped(program, name):
    with pytest.raises(adlab.CompileError, match=f"(?s){name}.*stop_gradient.*likelihood"):
        adlab.grad(program)(0.5)


@pytest.mark.parametrize("transform", [lambda f: adlab.jvp(f, (0.5,), (1.0,)), lambda f: adlab.jacobian(f)(0.5)])
def test_nor_in_the_other_transforms(transform):
    with pytest.raises(adlab.CompileError, match="poisson"):
        transform(lambda p: p * jumps(p))


def test_a_refusal_names_the_draw_that_caused_it():
    def f(p):
        rng = np.random.default_rng(1)
        shocks = rng.standard_normal(1000)
        return p[1] * np.mean(shocks * rng.poisson(p[0], 1000))

    with pytest.raises(adlab.CompileError) as refusal:
        adlab.grad(f)(np.array([2.0, 3.0]))
    assert "poisson" in str(refusal.value) and "standard_normal" not in str(refusal.value)


def test_a_rate_that_is_data_draws_as_python_does():
    def f(x, rates):
        rng = np.random.default_rng(0)
        return x * (rng.poisson(rates).sum() + rng.binomial(9, rates[0]) + stats.poisson.rvs(rates[1], random_state=1))

    rates = np.array([0.4, 30.0])
    assert adlab.grad(f)(1.0, rates) == f(1.0, rates)


def test_a_likelihood_ratio_gives_the_slope_of_the_mean():
    def second_moment(rate):
        counts = np.random.default_rng(0).poisson(adlab.stop_gradient(rate), 200_000)
        logp = counts * np.log(rate) - rate
        return np.mean(counts**2 * np.exp(logp - adlab.stop_gradient(logp)))

    assert adlab.grad(second_moment)(2.0) == pytest.approx(1 + 2 * 2.0, rel=0.03)


def test_items_are_chosen_by_weights_that_are_data():
    def f(x, weights):
        rng, table = random.Random(3), {"a": weights[0], "bb": 2}
        names = rng.choices(list(table), table.values(), k=5) + rng.choices(["a", "bb"])
        picked = rng.choices(x, weights, k=4), rng.choices([x[0], x[1]], cum_weights=[1, 3], k=len(x))
        return picked, x[0] * len("".join(names)), rng.choices(x, adlab.stop_gradient(x))

    check(f, np.array([0.5, 1.0, 2.0]), np.array([3.0, 1.0, 2.0]), wrt=(0,))
