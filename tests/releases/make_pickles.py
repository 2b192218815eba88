"""Writes sample pickles with whichever adlab is installed: `python make_pickles.py FOLDER`.

Run it for each pickle format, with the release that introduced the format. A sample that exists is never made again.
"""

import builtins
import hashlib
import linecache
import pickle
import sys
from pathlib import Path

import numpy as np

CELL = """
import dataclasses
import functools
import math
from statistics import LinearRegression
import numpy as np
import adlab
from adlab import Active, Const, Duplicated, Reverse, check, checkpointed, prange, stop_gradient, vjp

WEIGHTS = np.array([1.0, 2.0, 3.0])

def cubes(x, shift=0.5):
    "A weighted sum of cubes."
    return np.sum(WEIGHTS * (x - shift) ** 3)

def with_aux(a, x):
    return a * cubes(x), {"twice": 2 * x}

@adlab.jit
def power(x, n):
    return x * power(x, n - 1) if n else 1.0

def scaled_by(gain):
    return lambda x: gain * math.sin(x)

@adlab.custom_vjp
def halved_slope(x):
    return x * x

halved_slope.defvjp(lambda x: (x * x, x), lambda x, g: (g * x,))

@adlab.custom_jvp
def tripled_slope(x):
    return x

@tripled_slope.defjvp
def tripled_rule(primals, tangents):
    return primals[0], 3 * tangents[0]

def both_rules(x):
    return halved_slope(x) + tripled_slope(x)

class Model:
    def __init__(self, w):
        self.w = w

    def predict(self, x):
        return self.w @ x

    def loss(self, x):
        return self.predict(x) ** 2

TREE = {"w": np.ones((2, 2), np.float32), "b": (1.0, "label", None), "n": 3, "i": np.arange(2)}
_, unravel = adlab.ravel_pytree(TREE)

def of_vector(v):
    tree = unravel(v)
    return np.sum(tree["w"][tree["i"]] ** 2) * tree["n"] + tree["b"][0]

def annotated(x):
    shadow = np.zeros(3)
    by_shift = adlab.autodiff(Reverse, cubes, Const(x), Active(0.5))[1]
    adlab.autodiff(Reverse, cubes, Duplicated(x, shadow))
    return shadow, by_shift

def scheduled(x):
    total = 0.0
    for i in prange(3):
        total += x[i] * stop_gradient(x[i])
    for _ in checkpointed(range(4)):
        total = 2 * total
    return total

def pulled_back(x):
    return vjp(cubes, x)[1](2.0)[0]

def checked(x):
    return bool(check(cubes, x))

@dataclasses.dataclass(repr=False)
class Layer:
    weights: object
    line: LinearRegression
    gains: list

@dataclasses.dataclass(frozen=True, repr=False)
class Settings:
    rate: float
    actions: tuple

shared = [np.float32(1), 2.0]
ACTIONS = scaled_by(2), Model(3).predict, functools.partial(max, 1), range(3), slice(2)
RECORDS = Layer(np.ones(2, np.float32), LinearRegression(1.0, np.ones(1)), shared), shared, Settings(0.1, ACTIONS)
_, unravel_records = adlab.ravel_pytree(RECORDS)

def of_records(v):
    layer, gains, settings = unravel_records(v)
    rate = settings.actions[0](settings.rate)
    return np.sum(layer.weights**2) + layer.line.slope * layer.line[1][0] + gains[0] * layer.gains[1] + rate

SAMPLES = {
    "grad": adlab.grad(cubes),
    "value_and_grad": adlab.value_and_grad(with_aux, argnums=(0, 1), has_aux=True),
    "jit": power,
    "hessian": adlab.hessian(cubes),
    "hvp": adlab.hvp(cubes),
    "jacobian": adlab.jacobian(lambda x: WEIGHTS * x * x),
    "closure": adlab.grad(adlab.grad(scaled_by(4.0))),
    "checkpoint": adlab.grad(adlab.checkpoint(cubes)),
    "rules": adlab.grad(both_rules),
    "method": adlab.grad(Model(WEIGHTS).loss),
    "holds_unravel": adlab.grad(of_vector),
    "unravel": unravel,
    "annotations": adlab.jit(annotated),
    "schedules": adlab.grad(scheduled),
    "vjp": adlab.jit(pulled_back),
    "check": adlab.jit(checked),
    "holds_records": adlab.grad(of_records),
    "decorator": adlab.grad(argnums=1),
    "public_names": {name: getattr(adlab, name) for name in adlab.__all__},
}
"""


def samples():
    """As from a notebook's cell, so that they hold no path."""
    name = f"<ipython-input-3-{hashlib.sha1(CELL.encode()).hexdigest()[:12]}>"
    namespace = {"__name__": "__main__", "__builtins__": builtins}
    linecache.cache[name] = (len(CELL), None, CELL.splitlines(keepends=True), name)
    exec(compile(CELL, name, "exec"), namespace)
    return namespace["SAMPLES"]


if __name__ == "__main__":
    del __file__  # The methods of a dataclass would take it along.
    made = samples()
    made["holds_records"](np.ones(7))  # Format 1 stores more of a closure once it has been compiled.
    for name, sample in made.items():
        if not (path := Path(sys.argv[1], f"{name}.pickle")).exists():
            path.write_bytes(pickle.dumps(sample))
