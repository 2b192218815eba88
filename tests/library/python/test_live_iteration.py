"""Containers that change while a loop runs over them, against CPython."""

import collections
import itertools

import numpy as np
import pytest
from checker import check, check_raises, normal

import adlab

X = normal(4)
KEYS = np.array([7, 2, 9, 4])


def named(x):
    return {"a": x[0], "b": x[1], "c": x[2]}, "c", "new"


def table(x):
    return dict(zip(KEYS, x)), KEYS[3], KEYS[0] + 1


def defaulting(x):
    return collections.defaultdict(float, zip(KEYS, x)), KEYS[3], KEYS[0] + 1


def queue(x):
    items = collections.deque(x)
    items.popleft()
    return items, -1, None


WALKS = (
    lambda d: d.values(),
    lambda d: (value for _, value in d.items()),
    lambda d: (value for value, _ in zip(d.values(), X)),
    lambda d: (value for _, value in enumerate(d.values())),
    lambda d: iter(d.values()),
)


@pytest.mark.parametrize("make", [named, table, defaulting])
def test_a_value_changed_while_looping_is_seen(make):
    def flow(x, walk):
        held, last, _ = make(x)
        total = 0.0
        for value in walk(held):
            held[last] += value * x[3]
            total += value**2
        return total

    check(lambda x: [flow(x, walk) for walk in WALKS], X)


def flows_downstream(x):
    flow = {"a": x[0], "b": 2.0, "c": 1.0}
    downstream = {"a": "b", "b": "c"}
    for name, value in flow.items():
        if name in downstream:
            flow[downstream[name]] += value * x[0]
    return flow["c"]


def flows_upstream(x):
    held, total = named(x)[0], 0.0
    for value in reversed(held.values()):
        held["a"] *= value
        total += value
    return total


def kept_views(x):
    held = table(x)[0]
    values, items, cursor = held.values(), held.items(), iter(held.values())
    held[KEYS[0]] = x[1] * x[2]
    first = next(cursor)
    del held[KEYS[1]]
    held[KEYS[1] + 1] = x[3] ** 2
    return first, list(values), list(items)


def removes_one_and_leaves(x):
    held = named(x)[0]
    for key, value in held.items():
        if value == max(x[:3]):
            del held[key]
            break
    return held.get("a", 1.0) * held.get("b", 2.0) * held.get("c", 3.0)


def deque_items_change(x):
    items, total = queue(x)[0], 0.0
    for a, b in zip(items, reversed(items)):
        items[-1] *= a
        items[0] += b
        total += a * b
    return total


def fixed_list_grows_under_zip(x):
    items, total = [x[0]], 0.0
    for item, weight in zip(items, (x[1], x[2], x[3])):
        total += item * weight
        if len(items) < 5:
            items.append(item * weight)
    return total


def list_shrinks_under_zip(x):
    items, total = [x[0], x[1], x[2], x[3]], 0.0
    for weight, item in zip((1.0, 2.0, 3.0, 4.0), items):
        total += item * weight * items.pop()
    return total


def list_shrinks_under_reversed(x):
    items, total = list(x), 0.0
    for item in reversed(items):
        total += item * items.pop() * items.pop()
    return total


def list_items_change(x):
    items, total = list(x), 0.0
    for k, (a, b) in enumerate(zip(items, reversed(items))):
        items[(k + 1) % 4] *= a
        total += a * b
    return total


def breadth_first(x):
    items, total = list(x), 0.0
    for k, item in enumerate(items):
        if k < 6:
            items.append(item * x[1])
        total += item
    return total


def drop_last(items):
    items.pop()


def list_shrinks_under_its_loop(x):
    items, others, total = list(x), list(x), 0.0
    for item in items:
        items.remove(item)
        total += item**2
    for item in others:
        drop_last(others)
        total *= item
    return total, items


def tee_keeps_what_it_read(x):
    items = x.copy()
    ahead, behind = itertools.tee(items)
    first = next(ahead)
    items *= x[1]
    return first, list(behind), list(ahead)


def spent_iterator(x):
    items = [x[0]]
    cursor = iter(items)
    total = sum(cursor)
    items.append(x[1])
    return total + next(cursor, 0.0)


def itertools_keep_what_they_read(x):
    items, total = x.copy(), 0.0
    for a, b in itertools.chain(itertools.combinations(items, 2), itertools.pairwise(items)):
        items *= 0.9
        total += a * b
    for a in itertools.islice(itertools.cycle(items), 7):
        items *= 0.9
        total += a
    return total


def extended_in_step(x):
    products, more, ring = [x[0]], [x[0]], collections.deque([x[1]])
    products.extend(products[-1] * w for w in x)
    more += (more[-1] * w for w in (x[1], x[2]))
    ring.extendleft(ring[0] * w for w in x)
    ring += ring
    products.extend(products)
    return products, more, list(ring)


def lists_give_way_to_arrays(x):
    total = same = [0.0, 0.0]
    scaled, shifted, ring = [1.0, 2.0], [1.0, 2.0], collections.deque([1.0, 2.0])
    for row in x.reshape(2, 2):
        total += row
    scaled *= x[:2]
    shifted += x[0]
    ring += x[2:]
    return total, same, scaled, shifted, ring


@pytest.mark.parametrize(
    "program",
    [
        *(flows_downstream, flows_upstream, kept_views, removes_one_and_leaves, deque_items_change),
        *(fixed_list_grows_under_zip, list_shrinks_under_zip, list_shrinks_under_reversed, list_items_change),
        *(breadth_first, list_shrinks_under_its_loop, tee_keeps_what_it_read, spent_iterator),
        *(itertools_keep_what_they_read, extended_in_step, lists_give_way_to_arrays),
    ],
)
def test_like_cpython(program):
    check(program, X)


@pytest.mark.parametrize("make", [named, table])
@pytest.mark.parametrize("walk", [lambda d: d.items(), lambda d: zip(d, X), reversed, iter])
def test_a_dict_that_changes_size_raises(make, walk):
    def grow(x):
        held, _, new = make(x)
        for _ in walk(held):
            if x[0] != 0:
                held[new] = x[0]
        return x

    check_raises(RuntimeError, grow, X)


def set_shrinks(x):
    held = set(KEYS)
    for key, _ in zip(held, x):
        held.discard(key)


def deque_turns(x):
    items = queue(x)[0]
    for item in items:
        items.append(item * items.popleft())


@pytest.mark.parametrize("program", [set_shrinks, deque_turns])
def test_a_set_or_a_deque_that_changes_raises(program):
    check_raises(RuntimeError, program, X)


def keys_swapped(x):
    held = table(x)[0]
    for key in held:
        held[key + 100] = held.pop(key)
    return x[0]


def list_grows_under_zip(x):
    items = list(x[:2])
    for item, weight in zip(items, x):
        items.append(item * weight)
    return sum(items)


def changes_under_groupby(x):
    items, total = [1.0 + x[0] ** 2, -1.0, x[1]], 0.0
    for _, group in itertools.groupby(items, lambda item: item > 0):
        total += sum(group)
        items[-1] *= 2
    return total


@pytest.mark.parametrize("program", [keys_swapped, list_grows_under_zip, changes_under_groupby])
def test_the_rest_is_refused(program):
    with pytest.raises(adlab.CompileError, match=r"while|ahead of its loop"):
        adlab.grad(program)(X)
