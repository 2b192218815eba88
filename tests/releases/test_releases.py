"""What users made with earlier releases: their pickles, and their copies of the course."""

import os
import pickle
import sys
from pathlib import Path

import make_pickles
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from numpy.testing import assert_allclose

import adlab

HERE = Path(__file__).parent
X, W = np.array([0.3, -0.7, 1.1]), np.array([1.0, 2.0, 3.0])
SLOPES, V = 3 * W * (X - 0.5) ** 2, np.arange(5.0)
CASES = {
    "grad": (lambda g: (g(X), g(X, shift=0.0)), [SLOPES, 3 * W * X**2]),
    "value_and_grad": (lambda g: (g(2.0, X)[0][1]["twice"], g(2.0, X)[1][1]), [2 * X, 2 * SLOPES]),
    "jit": (lambda g: g(2.0, 5), 32),
    "hessian": (lambda g: g(X), np.diag(6 * W * (X - 0.5))),
    "hvp": (lambda g: g(X, W), 6 * W * W * (X - 0.5)),
    "jacobian": (lambda g: g(X), np.diag(2 * W * X)),
    "closure": (lambda g: g(0.3), -4 * np.sin(0.3)),
    "checkpoint": (lambda g: g(X), SLOPES),
    "rules": (lambda g: g(5.0), 5 + 3),
    "method": (lambda g: g(X), 2 * (W @ X) * W),
    "holds_unravel": (lambda g: g(V), [0, 6, 12, 18, 1]),
    "unravel": (lambda u: [*u(V)["w"].ravel(), u(V)["b"][0], u(V)["n"], *adlab.jit(u)(V)["i"]], [*V, 3, 0, 1]),
}


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the samples hold bytecode of Python 3.11")
@pytest.mark.parametrize("name", CASES)
def test_a_pickle_of_format_1_loads(name):
    use, expected = CASES[name]
    assert_allclose(use(pickle.loads((HERE / "format_1" / f"{name}.pickle").read_bytes())), expected)


@pytest.mark.parametrize("name", CASES)
def test_the_same_sample_in_todays_format(name):
    (use, expected), stored = CASES[name], pickle.dumps(make_pickles.samples()[name])
    assert_allclose(use(pickle.loads(stored)), expected)
    assert b"adlab.frontend" not in stored and b"adlab.api.pickling" not in stored


def test_a_newer_format_or_another_python_is_refused_plainly():
    stored, python = pickle.dumps(make_pickles.samples()["grad"]), "{}.{}".format(*sys.version_info)
    with pytest.raises(pickle.UnpicklingError, match=r"bytecode of Python 3\.99"):
        pickle.loads(stored.replace(python.encode(), b"3.99"))
    with pytest.raises(pickle.UnpicklingError, match="upgrade adlab"):
        adlab._unpickle(3, "blank", "grad")


def test_a_course_notebook_of_the_first_release_runs():
    notebook = nbformat.read(HERE / "03-activity.ipynb", as_version=4)
    client = NotebookClient(notebook, timeout=600, resources={"metadata": {"path": HERE.parents[1] / "notebooks"}})
    client.execute(env={**os.environ, "PYTHONPATH": str(Path(adlab.__file__).parents[1])})
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("application/vnd.jupyter.widget-view+json" in output.get("data", {}) for output in outputs) >= 2
    assert not [output for output in outputs if output.get("name") == "stderr"]
