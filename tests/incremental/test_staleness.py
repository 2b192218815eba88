"""Edits that reach compiled code by other ways than a global or a function's body."""

import numpy as np
import pytest
from cells import Notebook

import adlab

X = np.array([0.3, -0.7])
IMPORTS = "import collections, dataclasses, enum, functools\nfrom typing import NamedTuple"


def check(first, factor, *edits):
    """After each cell, the first gradient and a new one agree with differences of the plain function."""
    notebook = Notebook(IMPORTS, first, f"def loss(x):\n    return x[0] * x[1] * {factor}")
    gradient, seen = adlab.grad(notebook.loss), []
    for edit in ("", *edits):
        notebook.run(edit)
        seen.append([(notebook.loss(X + step) - notebook.loss(X - step)) / 2e-6 for step in 1e-6 * np.eye(2)])
        for compiled in (gradient, gradient, gradient, adlab.grad(notebook.loss)):  # The third takes the shortcut.
            np.testing.assert_allclose(compiled(X), seen[-1], rtol=1e-6)
    assert not np.allclose(seen[-2], seen[-1])


@pytest.mark.parametrize(
    ("cell", "factor"),
    [
        ("class Pair(collections.namedtuple('Pair', 'a')):\n    k = np.float32(2.0)", "float(Pair(x[0]).k)"),
        ("Pair = collections.namedtuple('Pair', 'a b')\nPair.__new__.__defaults__ = (2.0,)", "Pair(x[0]).b"),
    ],
)
def test_a_cell_runs_again_with_another_number(cell, factor):
    check(cell, factor, cell.replace("2.0", "3.0"))


@pytest.mark.parametrize("edited", "fg")
def test_two_calls_that_shared_a_reverse_pass_part_ways(edited):
    cell = "f = lambda c: c + 1\ng = lambda c: c + 2\ndef scaled(h, t):\n    return np.sin(t) * h(2.0)\n"
    both = "def both(x):\n    return scaled(f, x[0]) + scaled(g, x[1])"
    check(cell + both, "both(x)", both.replace("+", "-"), f"{edited} = lambda c: 7")
