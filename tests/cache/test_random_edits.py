"""Random sequences of edits. After each, a gradient that has lived through them all must agree with plain Python, with
a build from nothing, and with Python's own traceback."""

import os
import random

import numpy as np
import pytest
from cells import Notebook, lines_of

import adlab

SEEDS = range(*map(int, os.environ.get("ADLAB_EDIT_SEEDS", "0:12").split(":")))
EDITS_EACH = 10
X = np.array([0.3, -0.7, 1.1])

# Each definition has a few versions. Any choice of them is a program, though not always one that runs.
VERSIONS = {
    "leaf": [
        "def leaf(t):\n    return 2.0 * t",
        "def leaf(t):\n    return t * t",
        "def leaf(t):\n    return np.sin(t) * SCALE",
        "def leaf(t):\n    return 1.5",
        "def leaf(t):\n    return int(t > 0)",
        "def leaf(t):\n    return np.array([t, t * t])",
        "def leaf(t, power=2):\n    return t**power",
        "def leaf(t, power=3):\n    return t**power",
        "def leaf(value, *, shift=0.5):\n    return np.tanh(value + shift) + TABLE[1]",
        "def leaf(t):\n    total = 0.0\n    for k in range(COUNT):\n        total += t / (k + 1)\n    return total",
        "def leaf(t):\n    return t if t < 0.17 else t * leaf(t - 0.5)",
        "def leaf(t, missing):\n    return t",
        "leaf = lambda t: np.cos(t)",
        "leaf = 0\ndel leaf",
    ],
    "fill": [
        "def fill(out, x):\n    for i in range(len(x)):\n        out[i] = np.sum(leaf(x[i]))",
        "def fill(out, x):\n    out[:] = x * x",
        "def fill(out, x):\n    out[:] = x\n    x[0] *= 0.5",
        "def fill(out, x):\n    out[:] = 1.0",
        "def fill(out, x):\n    out[:] = apply(np.sin, x) + np.sum(apply(leaf, x[0]))",
        "def fill(out, x):\n    for k, v in enumerate(pieces(x)):\n        out[k] = v",
        "def fill(out, x):\n    out[:] = adlab.checkpoint(apply)(shifted, x)",
    ],
    "pick": [
        "def pick(x, i):\n    return x[i]",
        "def pick(x, i):\n    y = x * x\n    return y[i]",
        "def pick(x, i):\n    if i > 2:\n        raise IndexError('too far')\n    return np.exp(x[i])",
        "def pick(x, i):\n    return x[i] * len(str(abs(i)))",
    ],
    "apply": ["def apply(f, v):\n    return f(v)", "def apply(f, v):\n    return f(0.5 * v) + v"],
    "pieces": [
        "def pieces(x):\n    for v in x:\n        yield v * v",
        "def pieces(x):\n    for v in x:\n        yield v + np.sum(leaf(v))",
        "def pieces(x):\n    return [3.0 * v for v in x]",
    ],
    "shifted": [
        f"def make(by):\n    def inner(t):\n        return {body}\n    return inner\nshifted = make({by})"
        for body, by in [("t + by", 1.0), ("t + by", 2), ("t * np.sum(by)", "np.ones(2)"), ("np.sin(t * by)", 0.5)]
    ],
    "cell": [f"shifted.__closure__[0].cell_contents = {value}" for value in (0.25, 3, "np.float32(1.5)")],
    "default": ["globals().get('leaf', fill).__defaults__ = (4,)"],
    "SCALE": [f"SCALE = {value}" for value in (1.5, -0.5, 2, "np.float32(0.5)", "np.array([1.0, 2.0])")],
    "TABLE": [f"TABLE = {value}" for value in ("np.array([1.0, 2.0])", "[3.0, 4.0]", "{1: 0.5}", "(0, 7)")],
    "COUNT": ["COUNT = 2", "COUNT = 3"],
    "Spring": [
        f"class Spring:\n    rest = {rest}\n    def __init__(self, k):\n        self.k = k\n{methods}"
        for rest in (0.1, 1)
        for methods in (
            "    def energy(self, t):\n        return self.k * (t - self.rest) ** 2",
            "    def energy(self, t):\n        return self.k * np.sum(leaf(t))",
            "    @property\n    def soft(self):\n        return self.k / 2\n"
            "    def energy(self, t):\n        return self.soft * t",
            "    @property\n    def soft(self):\n        return self.k * self.k\n"
            "    def energy(self, t):\n        return self.soft * t",
        )
    ],
    "method": ["Spring.energy = lambda self, t: self.k * t**3", "Spring.rest = 0.4"],
    "middle": [
        "def middle(x, i):\n    out = np.zeros(3)\n    fill(out, x)\n    return np.sum(out * x) + pick(out, i)",
        "def middle(x, i):\n    out = np.empty(3)\n    for _ in range(2):\n        fill(out, x)\n        x = out + x\n"
        "    return np.sum(x) * pick(x, i)",
    ],
}
PATCHES = {"cell", "default", "method"}
LOSS = "def loss(x, i):\n    x = x.copy()\n    return middle(x, i) + Spring(x[0]).energy(x[1]) + shifted(x[2])"


def laid_out(cell, rng):
    """The same code, at other lines and columns."""
    lines = [line + "  # a note" * (rng.random() < 0.3) for line in cell.replace("    ", "\t").split("\n")]
    text = "\n" * rng.randrange(3) + "".join(line + "\n" * rng.choice([1, 1, 2]) for line in lines)
    return text.replace("\t", " " * rng.choice([2, 4]))


def outcome(function, *args):
    try:
        return function(*args), None
    except (TypeError, NameError, IndexError, ValueError) as error:
        return None, error


def central_difference(loss):
    return [(loss(X + step, 1) - loss(X - step, 1)) / 2e-6 for step in 1e-6 * np.eye(3)]


def check(gradient, notebook, history):
    expected, error = outcome(notebook.loss, X, 1)
    got, raised = outcome(gradient, X, 1)
    if error is not None or np.ndim(expected):
        assert type(raised) is (TypeError if error is None else type(error))
        return
    assert raised is None
    fresh = adlab.value_and_grad(Notebook(*history).loss)
    anew = fresh(X, 1)
    assert not fresh.last_compile.reused
    np.testing.assert_allclose(got[0], expected, rtol=1e-6)
    np.testing.assert_allclose(got[1], anew[1], rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(got[1], central_difference(notebook.loss), rtol=1e-5, atol=1e-6)
    assert lines_of(outcome(gradient, X, 5)[1]) == lines_of(outcome(notebook.loss, X, 5)[1]) != []


@pytest.mark.parametrize("seed", SEEDS)
def test_edits(seed):
    rng = random.Random(seed)
    chosen = {name: [rng.choice(versions[:3])] for name, versions in VERSIONS.items() if name not in PATCHES}
    history = [*(cells[0] for cells in chosen.values()), LOSS]
    notebook = Notebook(*history)
    gradient = adlab.value_and_grad(notebook.loss)
    check(gradient, notebook, history)
    for _ in range(EDITS_EACH):
        name = rng.choice([*VERSIONS, "leaf", "leaf", "leaf", "fill", "pick"])
        earlier, kind = chosen.setdefault(name, []), rng.random()
        if kind < 0.15 and len(earlier) > 1:
            cell = earlier[-2]  # An edit undone.
        elif kind < 0.3 and earlier:
            cell = earlier[-1]  # Only moved.
        else:
            cell = rng.choice(VERSIONS[name])
        earlier.append(cell)
        history.append(laid_out(cell, rng))
        print(history[-1])
        notebook.run(history[-1])
        if rng.random() < 0.3:
            notebook.run(laid_out(LOSS, rng))
            gradient = adlab.value_and_grad(notebook.loss)
        check(gradient, notebook, history)
