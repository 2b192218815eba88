"""Lists, dicts, classes and closures, inside compiled code and across its boundary."""

import collections
import copy
import functools
import heapq
import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
from checker import check, normal

import adlab


@dataclass
class Particle:
    position: float
    speed: float = 0.0
    trail: list = field(default_factory=list)

    def __post_init__(self):
        self.__kicks = 0

    def kick(self, force):
        self.speed += force * self.position
        self.position += self.speed
        self.trail.append(self.position)
        self.__kicks += 1

    @property
    def kicks(self):
        return self.__kicks

    @classmethod
    def at_rest(cls, position):
        return cls(position)

    @staticmethod
    def mass():
        return 2.0


class Dual:
    __slots__ = ("a", "b")

    def __init__(self, a, b):
        self.a, self.b = a, b

    def __mul__(self, other):
        if not isinstance(other, Dual):
            return NotImplemented
        return Dual(self.a * other.a, self.a * other.b + self.b * other.a)

    def __neg__(self):
        return Dual(-self.a, -self.b)

    def __iter__(self):
        yield self.a
        yield self.b


class Point(NamedTuple):
    x: float
    y: float = 1.0

    def norm(self):
        return (self.x**2 + self.y**2) ** 0.5


def object_mutated_in_a_loop(x):
    particle = Particle.at_rest(x[0])
    for force in x:
        particle.kick(force / 9)
    return np.array(particle.trail) * particle.kicks * particle.mass()


def object_replaced_in_a_loop(x):
    total = Dual(1.0, 0.5)
    for v in x:
        total = -(total * Dual(v, 1.0))
    total.a += 1
    return tuple(total)


def one_of_two_objects_is_changed(x):
    left, right = Particle(x[0]), Particle(x[1])
    for v in x:
        (left if v > 0 else right).kick(v / 9)
    return left.position, right.position, len(left.trail)


def many_objects_made_and_changed(x):
    swarm = [Particle(v) for v in x]
    for _ in range(3):
        for k, particle in enumerate(swarm):
            particle.kick(swarm[k - 1].position / 9)
    return [particle.position for particle in swarm]


def list_of_records(x):
    points = [Point(v, v * v) for v in x if v > -1]
    points.sort(key=lambda point: point.y)
    return min(points, key=Point.norm).x, points[-1].y, Point(x[0]).norm()


def list_as_a_stack_and_a_queue(x):
    stack, total = [0], 0.0
    for v in x:
        stack.append(v * stack[-1] + 1)
        if v < 0:
            total += stack.pop() * stack.pop(0)
            stack.insert(0, total)
    return total, stack[1:], stack[::-1]


def table_of_integers_becomes_floats(x):
    table = [[0] * len(x) for _ in range(len(x))]
    for i in range(1, len(x)):
        for j in range(1, len(x)):
            table[i][j] = table[i - 1][j] * x[j] + table[i][j - 1] + x[i]
    return table[-1][-1]


def buckets_that_start_empty(x):
    buckets = [[] for _ in range(len(x))]
    for i in range(len(x)):
        buckets[i % 2].append(x[i:] * 2)
    return sum(np.sum(part**2) for bucket in buckets for part in bucket)


def dict_of_running_values(x):
    state = {"sum": 0, "history": []}
    for v in x:
        state["sum"] += v * state.get("scale", 2)
        state["history"].append(state["sum"] ** 2)
    weights = {f"w{k}": x[k] for k in range(3)}
    return state["history"], sum(weights[f"w{k}"] ** k for k in range(3))


def default_dict_and_deque(x):
    totals, window = collections.defaultdict(float), collections.deque(maxlen=3)
    for v in x:
        totals["all"] += v * v
        window.append(v)
    return totals["all"], sum(window) * window[0]


def starred_lists_of_run_time_length(x):
    times, heights = zip(*[(k, v * v) for k, v in enumerate(x) if v > -1])
    return np.array(times) @ np.array(heights), max(*heights), math.hypot(*heights)


def heap_of_pairs(x):
    heap = []
    for k, v in enumerate(x):
        heapq.heappush(heap, (v * v, "even" if k % 2 else "odd"))
    weights = {"even": x[0], "odd": x[1]}
    return [weights[name] * size for size, name in (heapq.heappop(heap) for _ in range(len(x)))], statistics.stdev(x)


def closures_made_in_a_loop(x):
    terms = [lambda t, k=k: t**k * x[k] for k in range(3)]
    compose = functools.reduce(lambda f, g: lambda t: f(t) + g(t), terms)
    return compose(x[4])


def copies_are_independent(x):
    first = Particle(x[0], trail=[x * 2])
    second = copy.deepcopy(first)
    second.trail[0] *= x
    return first.trail, second.trail


PROGRAMS = [
    v for v in list(globals().values()) if getattr(v, "__module__", None) == __name__ and not isinstance(v, type)
]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_matches_python(program):
    check(program, normal(6))


def test_gradient_has_the_arguments_structure():
    def loss(p):
        return p["point"].x * p["point"].y * p["count"] + p["dual"].a * np.sum(p["arrays"][1] ** 2)

    p = {
        "point": Point(2.0, 3.0),
        "count": 4,
        "name": "a",
        "dual": Dual(5.0, 1.0),
        "arrays": [np.arange(2), np.ones(2)],
    }
    g = adlab.grad(loss)(p)
    assert g["point"] == Point(12.0, 8.0)
    assert (g["count"], g["name"], g["arrays"][0]) == (None, None, None)
    assert (type(g["dual"]), g["dual"].a, g["dual"].b) == (Dual, 2.0, 0.0)
    assert g["arrays"][1].tolist() == [10.0, 10.0]


def test_long_list_of_floats_is_differentiated_and_updated():
    def loss(values, seen):
        seen.append(values[0] * 2)
        return sum(v * v for v in values)

    gradient, seen = adlab.grad(loss), []
    for length in range(20, 50):
        assert gradient([1.5] * length, seen) == [3.0] * length
    assert seen == [3.0] * 30
    assert gradient.last_compile.compiled == ()


def test_fields_are_written_back_once():
    particle, plain = Particle(1.0), Particle(1.0)

    def step(force, p):
        p.kick(force)
        return p.position

    for _ in range(3):
        assert adlab.value_and_grad(step)(0.5, particle) == (step(0.5, copy.deepcopy(plain)), plain.position)
        step(0.5, plain)
    assert vars(particle) == vars(plain)


def test_same_dict_as_argument_and_as_reference():
    reference = {"w": 3.0}

    def loss(p):
        return p["w"] * reference["w"] ** 2

    assert adlab.grad(loss)(reference) == {"w": 9.0}
