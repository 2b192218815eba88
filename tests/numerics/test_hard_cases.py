"""The conformance programs at far tails, which must pass, and at repeated eigenvalues, which may raise instead."""

import contextlib
import importlib
import math
import sys
from pathlib import Path

import numpy as np
import pytest

import adlab

FOLDER = Path(__file__).parents[1] / "conformance"
sys.path.insert(0, str(FOLDER))
run = importlib.import_module("run")
run.load(FOLDER / "numerics")
# Taken out, since other tests run whatever is registered.
CASES = {name: run.REGISTRY.pop(name) for name in list(run.REGISTRY) if name.startswith(("extremes.", "degenerate."))}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_plain_python(name):
    with contextlib.suppress(*[np.linalg.LinAlgError] * name.startswith("degenerate.")):
        run.check(CASES[name], "adlab")


@pytest.mark.parametrize("length", [lambda u: math.dist(u, (0, 0, 0)), lambda u: math.hypot(u[0], u[1], u[2])])
def test_the_square_of_a_distance_is_curved_at_zero(length):
    np.testing.assert_allclose(adlab.hessian(lambda u: length(u) ** 2)(np.zeros(3)), 2 * np.eye(3))
    for size in (1e-200, 1.0, 1e200):
        value, slope = adlab.value_and_grad(length)(size * np.array([3.0, 4.0, 12.0]))
        np.testing.assert_allclose([value / size, *slope], [13, 3 / 13, 4 / 13, 12 / 13])
