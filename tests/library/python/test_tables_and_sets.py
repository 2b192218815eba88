"""Dicts and sets whose keys are known only at run time."""

import collections
import copy
import itertools
import json

import numpy as np
import pytest
from checker import Checker, check, check_raises, normal

import adlab

X = normal(12)
LABELS = np.array([3, -1, 3, 700, 0, -1, 3, 2**40, 0, 5, 5, 3])


def group_sums(x, labels):
    sums = {}
    for value, label in zip(x, labels):
        sums[label] = sums.get(label, 0.0) + value
    return [key * total**2 for key, total in sums.items() if key < 1000], len(sums)


def group_lists(x, labels):
    groups = collections.defaultdict(list)
    for value, label in zip(x, labels):
        groups[label].append(value)
    return [max(group) * len(group) for group in groups.values()]


def group_by_default(x, labels):
    groups = {}
    for value, label in zip(x, labels):
        groups.setdefault(int(label), []).append(value)
    return [sum(groups[key]) ** 2 for key in sorted(groups)]


def sparse_entries(x, labels):
    entries = collections.defaultdict(float)
    for k in range(len(x) - 1):
        entries[labels[k] % 4, labels[k + 1] % 3] += x[k] * x[k + 1]
    return [value * (i - j) for (i, j), value in entries.items()]


def weighted_votes(x, labels):
    votes = collections.Counter()
    for value, label in zip(x, labels):
        votes[label] += value**2
    return votes.most_common(2), votes.total(), 1.0 * votes[99]


def memoised(x, labels):
    memo = {}

    def term(n):
        if n < 2:
            return x[n]
        if n not in memo:
            memo[n] = np.sin(term(n - 1)) + x[n % 12] * term(n - 2)
        return memo[n]

    return term(len(labels) * 3)


def comprehended(x, labels):
    last = {label: value for label, value in zip(labels, x) if value > -1}
    return [value * value for value in last.values()], list(last)


def bins_by_value(x, labels):
    bins = {}
    for value in x:
        key = int(np.floor(value * 2))
        if key in bins:
            bins[key] *= value
        else:
            bins[key] = value
    return list(bins.items())


def aliased_and_copied(x, labels):
    first = {0: x[0]}
    same, other, deep = first, first.copy(), copy.deepcopy(first)
    for value, label in zip(x, labels):
        same[label] = value * first.get(label, 2.0)
    return list(first.values()), list(other.values()), list(deep.values()), first == same, first == other


def holds_arrays(x, labels):
    rows = {}
    for k, label in enumerate(labels):
        if label not in rows:
            rows[label] = np.zeros(2)
        rows[label] += x[k] * x[:2]
    return [np.prod(row) for row in rows.values()]


def beside_named_parameters(x, labels):
    parameters = {"scale": x[0], "weights": x[1:4]}
    seen = {}
    for k, label in enumerate(labels):
        seen[label] = x[k] * parameters["scale"]
    return sum(seen.values()) * parameters["weights"]


def visited(x, labels):
    seen, total = set(), 0.0
    for value, label in zip(x, labels):
        if label not in seen:
            seen.add(label)
            total += value**2
    return total, len(seen)


def set_algebra(x, labels):
    low, odd = {k for k in range(len(x)) if x[k] < 0}, {int(label) % 12 for label in labels}
    return [x[k] ** 2 for k in (low & odd) | {11}], low <= odd, low.isdisjoint(odd)


def shared_keys(x, labels):
    first, second = dict(zip(labels[:6], x[:6])), dict(zip(labels[6:], x[6:]))
    return sum(first[key] * second[key] for key in first.keys() & second.keys()), list((first | second).values())


def float_keys(x, labels):
    found = {}
    for value, label in zip(x, labels):
        found[label / 4096] = value
    return found[0], found[-0.0], found[3 / 4096], 1 in found


PROGRAMS = [
    *(group_sums, group_lists, group_by_default, sparse_entries, weighted_votes, memoised, comprehended),
    *(bins_by_value, aliased_and_copied, holds_arrays, beside_named_parameters, visited, set_algebra, shared_keys),
    float_keys,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_keys_from_data(program):
    checker = Checker(program, (0,))
    checker((X, LABELS))
    checker((X[::-1] + 0.1, np.roll(LABELS, 5)))


def replay_on_a_dict(x, actions, keys):
    held, total = {}, 0.0
    for k in range(len(x)):
        action, key = actions[k], keys[k]
        if action < 5:
            held[key] = x[k] + 0.5 * held.get(key, 1.0) * x[k - 1]
        elif action == 5:
            total += held.pop(key, 0.25) * x[k]
        elif action == 6 and key in held:
            del held[key]
        elif action == 7 and held:
            total += held.popitem()[1] ** 2
        elif action == 8:
            total += held.setdefault(key, x[k]) * len(held)
        elif key % 50 == 0:
            held.clear()
    return total, list(held.items())


def replay_on_a_set(x, actions, keys):
    held, total = set(), 0.0
    for k in range(len(x)):
        action, key = actions[k], keys[k]
        if action < 5:
            held.add(key)
        elif action == 5:
            held.discard(key)
        elif action == 6:
            held ^= {key, key + 1}
        elif action == 7:
            held -= {key, -key}
        total += x[k] * len(held) * (keys[k - 1] + 1 in held)
    return total, sorted(held)


@pytest.mark.long
@pytest.mark.parametrize("replay", [replay_on_a_dict, replay_on_a_set])
def test_random_operations(replay):
    checker = Checker(replay, (0,))
    for seed in range(12):
        rng, count = np.random.default_rng(seed), 3 + 25 * seed
        keys = rng.integers(-count // 4, count // 4 + 1, count) * 2 ** (seed % 3 * 20)
        checker((normal(count), rng.integers(0, 10, count), keys))


def test_a_missing_key_raises():
    def look_up(x, labels):
        return dict(zip(labels, x))[labels[0] + 1]

    def remove(x, labels):
        set(labels).remove(labels[0] + 1)
        return x

    check_raises(KeyError, look_up, X, LABELS)
    check_raises(KeyError, remove, X, LABELS)


@pytest.mark.parametrize("make", [set, dict.fromkeys])
def test_growing_while_looped_over_raises(make):
    def grow(x, labels):
        held = make(labels)
        for key in held:
            held |= make([key + 1_000_003])
        return x

    check_raises(RuntimeError, grow, X, LABELS)


def test_python_gets_the_real_thing():
    def summarise(x, labels):
        counts, seen = {}, set()
        for label in labels:
            counts[int(label)] = counts.get(int(label), 0) + 1
            seen.add(int(label) % 2)
        return x[0] * len(json.dumps(counts)), (counts, seen, isinstance(counts, dict), type(seen) is set)

    gradient, extra = adlab.grad(summarise, has_aux=True)(X, LABELS)
    assert extra == summarise(X, LABELS)[1] and type(extra[0]) is dict and type(extra[1]) is set
    assert gradient[0] * X[0] == pytest.approx(summarise(X, LABELS)[0])


def test_a_table_in_forward_mode():
    def sums(x):
        found = {}
        for k in range(len(x)):
            found[LABELS[k] % 2] = found.get(LABELS[k] % 2, 0.0) + x[k]
        return np.array([found[0], found[1]])

    assert adlab.jacobian(sums)(X) == pytest.approx(np.array([1 - LABELS % 2, LABELS % 2]))


def test_a_table_is_refused_as_the_result_of_a_transform():
    def squares(x):
        return {x[k] // 1: x[k] ** 2 for k in range(len(x))}

    with pytest.raises(adlab.CompileError, match="strings for keys"):
        adlab.jvp(squares, (X,), (X,))


def test_an_argument_that_gains_keys():
    def remember(x, cache, labels):
        for value, label in zip(x, labels):
            cache[label] = value
        return sum(cache.values())

    with pytest.raises(adlab.CompileError, match="key"):
        adlab.grad(remember)(X, {3: 1.0}, LABELS)


def test_views_are_live_and_order_can_change():
    def rearrange(x):
        named = collections.OrderedDict(a=x[0], b=x[1], c=x[2])
        values = named.values()
        named["d"] = x[3] ** 2
        named.move_to_end("a")
        named.move_to_end("c", last=False)
        return list(values), list(reversed(named)), named.popitem(last=False)[1], dict(zip("uv", x[:2])) == {"u": x[0]}

    check(rearrange, X)


def test_groups_of_a_sorted_list():
    def runs(x, labels):
        pairs = sorted(zip(labels, x), key=lambda pair: pair[0])
        return [sum(value for _, value in run) ** 2 for _, run in itertools.groupby(pairs, lambda pair: pair[0])]

    check(runs, X, LABELS)
