"""The conformance programs at far tails, which must pass, and at repeated eigenvalues, which may raise instead."""

import contextlib
import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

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
