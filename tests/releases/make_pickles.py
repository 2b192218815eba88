"""Writes sample pickles with whichever adlab is installed: `python make_pickles.py FOLDER`.

Run it once for each pickle format, with the release that introduced the format. The samples are never made again.
"""

import linecache
import pickle
import sys
from pathlib import Path

CELL = """
import math
import numpy as np
import adlab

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
}
"""


def samples():
    """As from a notebook's cell, so that they hold no path."""
    name, namespace = "<ipython-input-3-5a3b1e5f0c2d>", {"__name__": "__main__"}
    linecache.cache[name] = (len(CELL), None, CELL.splitlines(keepends=True), name)
    exec(compile(CELL, name, "exec"), namespace)
    return namespace["SAMPLES"]


if __name__ == "__main__":
    for name, sample in samples().items():
        Path(sys.argv[1], f"{name}.pickle").write_bytes(pickle.dumps(sample))
