"""A long list of like tuples is looped over, not unrolled."""

import collections

import numpy as np
import pytest

import adlab

Point = collections.namedtuple("Point", "t y")
TABLE = np.random.default_rng(0).normal(size=(3000, 2))
PAIRS = list(map(tuple, TABLE.tolist()))


def misfit(slope, pairs):
    return sum((slope * t - y) ** 2 for t, y in pairs)


@pytest.mark.parametrize(
    "loss",
    [
        misfit,
        lambda slope, pairs: np.sum((np.array(pairs) @ np.array([slope, -1])) ** 2),
        lambda slope, pairs: misfit(slope, zip(*map(np.array, zip(*pairs)))),
        lambda slope, pairs: misfit(slope, sorted(pairs)),
        lambda slope, pairs: misfit(slope, pairs[:7]) + misfit(slope, pairs[7:]),
    ],
)
@pytest.mark.parametrize("pairs", [PAIRS, [Point(*pair) for pair in PAIRS]], ids=["tuples", "named"])
def test_as_data(loss, pairs):
    (t, y), before = TABLE.T, list(pairs)
    assert adlab.grad(loss)(0.5, pairs) == pytest.approx(2 * (0.5 * t - y) @ t)
    assert pairs == before and type(pairs[0]) is type(before[0])


def test_the_gradient_has_the_tables_structure():
    def loss(rows):
        return sum(k * x * np.sum(v**2) for k, (x, v) in rows)

    rows = [(k, (0.5 * k, TABLE[k])) for k in range(100)]
    for (k, (x, v)), (by_k, (by_x, by_v)) in zip(rows, adlab.grad(loss)(rows), strict=True):
        assert by_k is None and by_x == pytest.approx(k * v @ v) and by_v == pytest.approx(2 * k * x * v)


def test_changes_reach_the_callers_list():
    def extend(x, pairs):
        pairs[3] = (x, x * x)
        pairs.append(pairs[3])
        return pairs[-1][1]

    pairs = PAIRS[:100]
    assert adlab.grad(extend)(3.0, pairs) == 6
    assert pairs == [*PAIRS[:3], (3, 9), *PAIRS[4:100], (3, 9)]


def test_unlike_tuples_still_unroll():
    rows = [("a", 1.0)] * 70 + [(2, 3.0, 4.0)]
    assert adlab.grad(lambda x: sum(x * row[1] for row in rows))(1.0) == 73


@pytest.mark.long
def test_it_can_be_checked_and_explained():
    assert adlab.check(misfit, 0.5, PAIRS[:100], argnums=(0, 1))
    assert "for" in adlab.explain(misfit, 0.5, PAIRS[:100], argnums=(0, 1)).stages["reverse"].text
    assert adlab.jvp(misfit, (0.5, PAIRS), (1.0, None))[1] == pytest.approx(adlab.grad(misfit)(0.5, PAIRS))
