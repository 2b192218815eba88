"""Branches, loops and jumps, and variables whose kind changes along the way."""

import itertools
import math

import numpy as np
import pytest
from checker import check, check_raises, normal

import adlab


def best_starts_as_none(x):
    best = None
    for v in x:
        if best is None or v * v > best:
            best = v * v
    return best


def scalar_then_array(x):
    total = 0
    for k in range(len(x)):
        total += x * k
    return np.sum(total * total)


def integer_array_then_floats(x):
    state = np.array([1, 0])
    for v in x:
        state = state * v + 1
    return state


def function_chosen_at_run_time(x):
    total = 0.0
    for v in x:
        f = math.sin if v > 0 else math.exp
        total += f(v)
    return total


def mode_string_changes(x):
    mode, total = "up", 0.0
    for v in x:
        if mode == "up":
            total += v * v
            mode = "down" if v > 0 else mode
        else:
            total *= v
            mode = "up"
    return total


def choice_made_before_the_loop_changes_in_it(x):
    mode = "up" if x[0] > 9 else "down"
    for v in x:
        mode = "up" if v < 9 else "down"
    return x * 2 if mode == "up" else x


def assigned_only_inside_the_loop(x):
    for v in x:
        if v > 0:
            last = v * v
    return last


def while_with_else_and_continue(x):
    k, total = -1, 0.0
    while (k := k + 1) < len(x):
        if x[k] < 0:
            continue
        if x[k] > 10:
            break
        total = total * x[k] + 1
    else:
        total *= 2
    return total


def return_inside_a_while_inside_a_for(x):
    for v in x:
        y = abs(v) + 0.1
        while y < 3:
            y = y * 1.7 + v * v
            if 2.2 < y < 2.9:
                return y * v
    return x[0]


def steps_of_every_sign(x):
    total = 0.0
    for step in (2, -3, len(x) - 4, 3 - len(x)):
        for i in range(0 if step > 0 else len(x) - 1, len(x) if step > 0 else -1, step):
            total = total * 0.9 + x[i] * i
    return total


def static_loop_indexes_unlike_things(x):
    parts = (x, 2.0, x[:2], x[0])
    total = 0.0
    for k in range(4):
        total += np.sum(parts[k] ** 2)
    return total


def short_circuits_guard_an_index(x):
    i = 0
    while i < len(x) and not (x[i] > 5 or x[i] != x[i]):
        i += 1
    return x[i - 1] * ((x[0] > 0 and x[1]) or x[2])


def break_out_of_a_generator(x):
    def powers(v):
        value = 1.0
        while True:
            yield value
            value *= v

    total = 0.0
    for k, term in enumerate(powers(x[0] / 9)):
        if k > 6:
            break
        total += term
    return total + next(v for v in x if v < 0)


def break_in_an_unrolled_loop(x):
    total = 1.0
    for scale, limit in ((1.0, 9.0), (2.0, -9.0), (3.0, 9.0)):
        total *= scale * x[1]
        if total > limit:
            break
    return total


def matching(x):
    total = 0.0
    for k, v in enumerate(x):
        match (k % 3, v > 0):
            case (0, True):
                total += v * v
            case (1 | 2, _) if v < 1:
                total *= v
            case _:
                total -= v
    return total


def iterator_tools(x):
    pairs = sum(a * b for a, b in itertools.pairwise(x))
    running = list(itertools.accumulate(x, lambda a, b: a * b + 1))
    grid = sum(x[i] * j for i, j in itertools.product(range(2), range(len(x))))
    return pairs + running[-1] + grid + max(zip(x, x[::-1]))[1] + sorted(x, key=abs, reverse=True)[1]


def endless_generators_run_in_step(x):
    def states():
        state = x * 1
        while True:
            yield state
            state *= np.cos(x)

    weighted = sum(w * state[0] for w, state in zip(x, states()))
    signs = sum(sign * v * v for sign, v in zip(itertools.cycle((1, -1)), x))
    both = sum(a[0] * b[1] for a, b in zip(states(), itertools.islice(map(np.copy, states()), 3)))
    return weighted + signs + both + next(b for a, b in itertools.pairwise(itertools.count(x[0], x[1] ** 2)) if b > 3)


def stencil_with_branches(x):
    out = np.zeros(len(x))
    for i in range(2, len(x) - 1):
        out[i] = x[i - 2] * x[i + 1]
        if x[i] > 0:
            out[i] += x[i - 1] * x[0]
    for i in range(len(x) - 2, 0, -1):
        out[i] = out[i + 1] * out[i - 1] + x[i] * x[i - 1]
    return out


def merge_sort_by_recursion(x):
    if len(x) == 1:
        return x * 2
    left, right = merge_sort_by_recursion(x[: len(x) // 2]), merge_sort_by_recursion(x[len(x) // 2 :])
    out = np.empty(len(x))
    out[: len(left)], out[len(left) :] = left * right[0], right
    return out


PROGRAMS = [value for value in list(globals().values()) if getattr(value, "__module__", None) == __name__]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_matches_python(program):
    check(program, normal(7))


def test_zero_trips_keep_the_first_kind():
    assert adlab.jit(scalar_then_array)(normal(0)) == 0


def test_variable_that_was_never_assigned():
    check_raises(UnboundLocalError, assigned_only_inside_the_loop, -np.ones(3))


def test_compensated_sum_is_not_optimised_away():
    def kahan(x):
        total = lost = 0.0
        for v in x:
            term = v - lost
            new = total + term
            lost = (new - total) - term
            total = new
        return total

    x = np.array([1.0, *[1e-17] * 1000])
    assert adlab.value_and_grad(kahan)(x)[0] == kahan(x) > 1


LATEST = 0.0


def test_a_comprehension_assigns_a_declared_global():
    def f(x):
        global LATEST
        squares = [[(LATEST := x * k) ** 2 for k in range(n)] for n in (2, 4)]
        return squares[0][1] + LATEST

    assert adlab.value_and_grad(f)(2.0) == (10.0, 7.0)
    assert LATEST == 6.0
