import numpy as np
import pytest
from checker import check, check_raises, normal, sweep

import adlab

A, B, V = normal(3, 4), normal(3, 4, seed=1), normal(7)
PICKS = np.array([0, 2, 1, 2])
CASES = {
    "where": (lambda a, b: (np.where(a > 0, a, b[0]), np.where(a, 1, b), np.where(a > 0, 1, 0), np.where(a > 0)), A, B),
    "clip": (lambda a, b: (np.clip(a, -0.5, 0.5), a.clip(min=b), np.clip(a, None, b[0]), a.clip(0, 1, out=b)), A, B),
    "round": (lambda a: (np.round(a), a.round(2), np.around(50 * a, -1), np.fix(3 * a)), A),
    "select": (lambda a, b: np.select([a > 0.5, a > 0, b[0] > 0], [a * a, b, 2.0], -b), A, B),
    "choose": (lambda a, k: (np.choose(k, a), k.choose([a, 1.0, -a[0]]), np.choose(k - 4, a, mode="wrap")), A, PICKS),
    "piecewise": (lambda a: np.piecewise(a, [a < -0.5, a > 0.5], [np.sin, lambda x: x * x, 3.0]), A),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


def test_numbers():
    def choose(x, n):
        rounded = np.round(x, n), np.round(n * 57, -1)
        return np.where(x > 0, x, 0), np.clip(x, 0, 1), rounded, np.piecewise(x, [x < 0, x >= 0], [0, np.exp])

    check(choose, 0.37, 1)


def test_clipping_bytes_to_wider_bounds():
    check(lambda s, u: (s, np.clip(u, -1, 300), u.clip(1, 2.5)), 1.0, PICKS.astype(np.uint8))


def test_the_branch_not_taken_poisons_nothing():
    gradient = adlab.grad(lambda x: np.where(x > 0, np.sqrt(x), 0).sum())(np.array([-1.0, 0.0, 4.0]))
    np.testing.assert_array_equal(gradient, [0, 0, 0.25])


def test_a_choice_out_of_range_raises():
    check_raises(ValueError, lambda a, k: np.choose(k + 1, a), A, PICKS)
