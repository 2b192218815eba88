"""Every version of a loop that the optimiser makes, and each way of doing without tape, against plain Python."""

import math

import numpy as np
import pytest
from checker import Checker, check, normal, sweep

import adlab


def pairs_at_once(a, b):
    return np.sum(np.exp(-np.sum((a[:, None] - b[None]) ** 2, axis=2)))


def pairs_in_turn(a, b):
    total = 0.0
    for i in range(len(a)):
        for j in range(len(b)):
            gap = a[i] - b[j]
            total += np.sum(gap * gap * gap) * gap[-1]
    return total


@pytest.mark.parametrize("function", [pairs_at_once, pairs_in_turn])
def test_points_of_every_width(function):
    checker = Checker(function, (0, 1))
    for ours, theirs in [(1, 1), (2, 2), (3, 3), (4, 4), (3, 1), (1, 2)]:
        checker((normal(19, ours), normal(11, theirs, seed=1)), True)
    checker((normal(19, 6)[:, ::2], normal(3, 11).T), True)


def test_an_unrolled_loop_still_checks_its_subscripts():
    def corner(a):
        total = 0.0
        for i in range(len(a)):
            for k in range(3):
                total += a[i, k] * a[i, 2 - k]
        return total

    check(corner, normal(9, 3))
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        adlab.grad(corner)(normal(9, 2))


def test_a_shadow_is_cleared_when_its_first_loop_broadcasts_it():
    def weighted(a, w, b):
        return np.sum(np.sin(a @ w * b))

    checker = Checker(weighted, (0, 1, 2))
    for rows, columns in [(5, 4), (1, 4), (5, 1), (1, 1), (5, 4)]:
        checker((normal(rows, 3), normal(3, columns), normal(5, 4)), True)


def swing(pushes):
    angle, cost = 0.1, 0.0
    for push in pushes:
        angle += push - math.sin(angle)
        cost += (angle - 1) ** 2
    return cost


def test_a_trip_uses_what_the_next_one_stored():
    sweep(swing, normal(7))
    assert adlab.explain(swing, normal(1000)).tape_bytes <= 8 * 1000 + 8


def test_nested_loops_that_end_early_hand_values_back():
    def settle(x):
        level, cost = x[0], 0.0
        for step in x:
            for k in range(5):
                level = math.cos(level) * step
                cost += level * level
                if k > 2 * abs(step):
                    break
            cost += level**3
        return cost

    check(settle, normal(9))


def test_an_exponential_is_reloaded_unless_its_array_is_overwritten():
    def kept(x):
        e = np.exp(x)
        return np.sum(e * e[::-1])

    def overwritten(x):
        e = np.exp(x)
        e *= e[::-1].copy()
        return np.sum(e * e[::-1])

    check(kept, normal(9))
    check(overwritten, normal(9))
    assert adlab.explain(kept, normal(1000)).tape_bytes < 1.1 * 8 * 1000
