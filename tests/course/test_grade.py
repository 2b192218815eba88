"""The exercises' checks, on answers that are neither the stub nor the solution."""

import inspect
import runpy
from math import cos, sin
from pathlib import Path

import numpy as np
import pytest

GRADE = runpy.run_path(str(Path(__file__).parents[2] / "notebooks" / "grade.py"))
CHECKS = {name: check for name, check in GRADE.items() if hasattr(check, "__wrapped__")}


def forgets_the_product_rule(x, n):
    y, y_dot = 1.0, 0.0
    for _ in range(n):
        y, y_dot = sin(x * y), cos(x * y) * y
    return y, y_dot


def recomputes_from_the_start(forward, reverse, start, blocks, length):
    d_x = 1.0
    for step in reversed(range(blocks * length)):
        x = start
        for _ in range(step):
            x = forward(x)
        d_x = reverse(x, d_x)
    return d_x


def smoothed_length(points):
    return np.sum(np.sqrt(np.sum(np.diff(points, axis=0) ** 2, axis=1) + 1e-12))


@pytest.mark.parametrize(
    ("name", "answers", "message"),
    [
        ("central_difference", [lambda f, x, h: (f(x + h) - f(x)) / h], "should be 0.5394"),
        ("central_difference", [lambda f, x, h: None], "Is a `return` missing?"),
        ("central_difference", [lambda f, x, h: 1 / 0], "raised ZeroDivisionError"),
        ("iterate_forward", [forgets_the_product_rule], "n = 2, y_dot"),
        ("modes", [{"a": "reverse", "b": "reverse", "c": "reverse"}], '"b"'),
        ("matvec_reverse", [lambda A, x, d_y: (np.outer(x, d_y), A.T @ d_y)], "has shape (3, 2)"),
        ("active", [{"b", "e", "g"}], "`e`"),
        ("active_variables", [lambda lines, inputs, result: {"x", "v0", "unused"}], "should be constant"),
        ("tangle_gradient", [[3, 9, 1]], "a[2]"),
        ("best_block", [100, 500], "less is possible"),
        ("best_block", [50, 200], "the length is right"),
        ("checkpointed_gradient", [recomputes_from_the_start], "480 will do"),
        ("safe_length", [smoothed_length], "the value is 10.000001"),
    ],
)
def test_a_likely_mistake_is_named(name, answers, message, capsys):
    CHECKS[name](*answers)
    said = capsys.readouterr().out
    assert said.startswith("✗ Not yet: ")
    assert message in said


@pytest.mark.parametrize("nonsense", [None, "text", 3, {}, [], np.zeros(2)], ids=repr)
def test_nonsense_neither_passes_nor_raises(nonsense, capsys):
    for name, check in CHECKS.items():
        check(*[nonsense] * len(inspect.signature(check).parameters))
        assert capsys.readouterr().out.startswith("✗ Not yet: "), name
