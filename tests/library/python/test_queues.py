"""Taking from a container's ends must cost a constant, and agree with CPython."""

import collections
import math

import numpy as np
import pytest
from checker import Checker, check, check_raises, normal

import adlab


def from_a_deque(x, n):
    queue, t = collections.deque([x * i for i in range(n)]), 0.0
    while queue:
        t = math.sin(t + queue.popleft())
    return t


def onto_the_left(x, n):
    queue = collections.deque()
    for i in range(n):
        queue.appendleft(x * i)
        queue.rotate(i % 3 - 1)
    return math.sin(queue[0]) * queue[-1]


def sliding_window(x, n):
    window = collections.deque([x], maxlen=n // 2)
    for _ in range(n):
        window.append(math.sin(window[0] + window[-1]))
    return window[-1]


def from_a_list(x, n):
    queue, t = [], 0.0
    for i in range(n):
        queue.insert(0, x * i)
    while queue:
        t = math.sin(t + queue.pop(0))
    return t


def from_a_dict(x, n):
    held, t = collections.OrderedDict((i, x * i) for i in range(n)), 0.0
    for i in range(0, n, 2):
        t = math.sin(t + held.pop(i))
        held.move_to_end(i + 1)
    while held:
        t = math.sin(t + held.popitem(last=False)[1])
    return t


def from_a_set(x, n):
    waiting, t = set(range(n)), 0.0
    while waiting:
        t = math.sin(t + x * waiting.pop())
    return t


@pytest.mark.parametrize("program", [from_a_deque, onto_the_left, sliding_window, from_a_list, from_a_dict, from_a_set])
def test_the_tape_grows_linearly(program):
    small, large = (adlab.explain(program, 0.7, n).tape_bytes for n in (2000, 8000))
    assert large < 6 * small
    check(program, 0.07, 22)


def replay_on_a_deque(x, actions, most):
    held, total = collections.deque(maxlen=most), 0.0
    for k in range(len(x)):
        action = actions[k]
        if action < 3:
            held.append(x[k])
        elif action < 6:
            held.appendleft(x[k] ** 2)
        elif action < 8 and held:
            total += x[k] * held.popleft()
        elif action == 8 and held:
            total += x[k] * held.pop()
        elif action == 9:
            held.rotate(k % 7 - 3)
        elif action == 10 and held:
            held[k % len(held)] *= held[-1 - k % len(held)]
        elif k % 3 == 0:
            held.reverse()
        elif k % 3 == 1 and held:
            held.remove(held[len(held) // 2])
        elif k % 5 == 0:
            held.clear()
    return total, list(held)


@pytest.mark.long
def test_random_operations_on_a_deque():
    checker = Checker(replay_on_a_deque, (0,))
    for seed in range(12):
        count = 3 + 25 * seed
        checker((normal(count), np.random.default_rng(seed).integers(0, 12, count), (3, 1000)[seed % 2]))


def test_a_set_gives_up_its_least_integer_first():
    def order(keys, later):
        waiting, taken = set(keys), []
        for key in later:
            taken.append(waiting.pop())
            waiting.add(key)
            waiting.discard(key + 1)
        return taken

    keys, later = np.random.default_rng(0).integers(0, 300, (2, 60))
    waiting, want = set(keys), []
    for key in later:
        want.append(min(waiting))
        waiting = (waiting - {want[-1], key + 1}) | {key}
    assert adlab.jit(order)(keys, later) == want


@pytest.mark.long
def test_deques_in_a_table_and_in_a_checkpointed_loop():
    def lots(x):
        held, total = collections.defaultdict(collections.deque), 0.0
        for k in range(len(x)):
            held[k % 2].append(x[k])
            if k % 3 == 2:
                total += held[k % 2].popleft() * x[k]
        return total

    def delayed(x):
        past = collections.deque([x[0], x[1], x[2]], maxlen=3)
        for _ in adlab.checkpointed(range(20)):
            past.append(np.sin(past[0]) * past[-1] + x[3])
        return past[-1]

    check(lots, normal(12))
    check(delayed, normal(4))


@pytest.mark.parametrize("take", [lambda q: q.pop(), lambda q: q.popleft(), lambda q: q[-1]])
def test_an_emptied_deque_has_nothing_to_give(take):
    def drain(x):
        queue = collections.deque(x)
        for _ in x:
            queue.popleft()
        return take(queue)

    check_raises(IndexError, drain, normal(3))
