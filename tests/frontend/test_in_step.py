"""Generators that Python runs in step give Python's result, or are refused."""

import itertools
import operator

import numpy as np
import pytest

import adlab

X = np.array([0.7, -1.3, 2.1])
GAIN = 1.0


def scaled(values, factor):
    for value in values:
        yield factor * value


def halving(x):
    while x > 0.1:
        x /= 2
        yield x


def naturals():
    k = 0
    while True:
        k += 1
        yield k


def independent(x):
    out = np.zeros(3)
    for k, (a, b) in enumerate(zip(scaled(x, 2.0), scaled(x[::-1], x[0]))):
        out[k] = a * b
    return out.sum()


def of_unknown_length(x):
    return sum(a * b for a, b in zip(halving(x[0]), halving(x[2])))


def draws_one_too_many(x):
    drawn = []

    def noted():
        for value in x:
            drawn.append(value)
            yield value

    return sum(a * b for a, b in zip(noted(), [1.0, 2.0])) * len(drawn)


def loop_writes_an_array(x):
    x, total = x.copy(), 0.0
    for a, b in zip(scaled(x, 2.0), scaled(x, 3.0)):
        total += a * b
        x *= 2
    return total


def loop_writes_a_variable(x):
    total = 1.0
    for a, b in zip((v for v in x), (total * v for v in x)):
        total += a * b
    return total


def loop_writes_a_global(x):
    global GAIN
    GAIN, total = 1.0, 0.0
    for a, b in zip((v for v in x), (GAIN * v for v in x)):
        total += a * b
        GAIN += 1
    return total


def generator_writes(x):
    seen = []

    def noted():
        for value in x:
            seen.append(value)
            yield value

    return sum(a * b * len(seen) for a, b in zip(scaled(x, 2.0), noted()))


def generator_draws(x):
    rng = np.random.default_rng(0)
    return sum(a * b * rng.normal() for a, b in zip(scaled(x, 2.0), (v * rng.normal() for v in x)))


def raises_too_late(x):
    return sum(a * b for a, b in zip(scaled(x[:2], 2.0), (x[k] for k in range(9))))


def endless_second(x):
    return sum(a * k for a, k in zip(scaled(x, 2.0), naturals()))


def endless_unawares(x):
    return sum(a * k for a, k in zip(scaled(x, 2.0), (k for k in naturals())))


def copies_of_a_generator(x):
    x = x.copy()
    first, _ = itertools.tee(scaled(x, 2.0))
    x *= 2
    return sum(first)


def copies_from_a_helper(x):
    def copies(y):
        return itertools.tee(scaled(y, 2.0))

    x = x.copy()
    first, _ = copies(x)
    x *= 2
    return sum(first)


def padded(x):
    x, total = x.copy(), 0.0
    for a, b in itertools.zip_longest(scaled(x, 2.0), [1.0], fillvalue=3.0):
        total += a * b
        x *= 2
    return total


def stepping(u, shown):
    u = u.copy()
    for _ in range(len(u)):
        u += 0.1 * np.sin(u)
        yield shown(u)


def yields_copies(x):
    total = np.zeros(3)
    for a, b in zip(stepping(x, np.copy), stepping(2 * x, np.copy)):
        total += a * b
    return total.sum()


def yields_fresh_things(x):
    def states(u):
        for k in range(len(u)):
            u = u * 0.5
            u[0] = k
            yield {"u": u, "k": k}

    return sum(a["u"] @ b["u"] * b["k"] for a, b in zip(states(x), states(2 * x)))


def yields_its_buffer(x):
    return sum(a @ b for a, b in zip(stepping(x, np.copy), stepping(2 * x, lambda u: u[::-1])))


def yields_its_dict(x):
    def states():
        state = {"t": 0.0}
        for value in x:
            state["t"] += value
            yield state

    return sum(a * b["t"] for a, b in zip(scaled(x, 2.0), states()))


def yields_its_list(x):
    def histories():
        history = []
        for value in x:
            history.append(value)
            yield history

    return sum(a * sum(b) for a, b in zip(scaled(x, 2.0), histories()))


def changes_the_last_item(x):
    def states():
        last = None
        for value in x:
            new = value * x
            if last is not None:
                last *= 2
            yield new
            last = new

    return sum(a * b[0] for a, b in zip(scaled(x, 2.0), states()))


def compare(f):
    value, slope = adlab.value_and_grad(f)(X)
    assert value == pytest.approx(f(X))
    assert slope == pytest.approx([(f(X + step) - f(X - step)) / 2e-6 for step in 1e-6 * np.eye(3)], abs=1e-6)


@pytest.mark.parametrize(
    "f", [independent, of_unknown_length, draws_one_too_many, endless_second, yields_copies, yields_fresh_things]
)
def test_compiled(f):
    compare(f)


@pytest.mark.parametrize(
    "f",
    [
        *(loop_writes_an_array, loop_writes_a_variable, loop_writes_a_global, generator_writes, generator_draws),
        *(raises_too_late, endless_unawares, copies_of_a_generator, copies_from_a_helper, padded),
        *(yields_its_buffer, yields_its_dict, yields_its_list, changes_the_last_item),
    ],
)
def test_refused(f):
    with pytest.raises(adlab.CompileError, match="ahead of its loop"):
        compare(f)


def test_an_endless_generator_is_not_run_to_its_end_for_python():
    def states(u):
        u = u.copy()
        while True:
            yield u
            u *= 0.5

    with pytest.raises(adlab.CompileError, match="iterator"):
        compare(lambda x: sum(a @ b for a, b in zip(states(x), itertools.islice(states(x), 3))))


def test_python_runs_those_that_need_no_derivative():
    def draws(rng):
        for _ in range(3):
            yield rng.normal()

    def f(x):
        rng = np.random.default_rng(0)
        return sum(a * b for a, b in zip(draws(rng), draws(rng))) * x[0]

    compare(f)


@pytest.mark.parametrize("relation", [operator.eq, operator.lt, operator.ge])
def test_an_integer_is_not_rounded_to_compare_it(relation):
    both_ways = adlab.jit(lambda n, x: (relation(n, x), relation(x, n)))
    for n, x in itertools.product([3, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63)], [3.0, np.nan, 2.0**53, 2.0**63]):
        for y in (x, -x):
            assert both_ways(n, y) == (relation(n, y), relation(y, n))
