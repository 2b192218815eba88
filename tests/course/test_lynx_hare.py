"""The front-page notebook, run in a real kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
# From SciPy alone: `solve_ivp` (DOP853, tolerance 1e-10) under BFGS with finite differences.
REFERENCE = {"alpha": 0.5402, "beta": 0.02717, "gamma": 0.7964, "delta": 0.02369}
REFERENCE |= {"u(1900)": 34.60, "v(1900)": 5.845, "loss": 2.0187}


def test_fit_matches_the_reference():
    notebook = nbformat.read(NOTEBOOKS / "lynx-hare.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": NOTEBOOKS}}).execute()
    *_, report, plot = (cell.outputs for cell in notebook.cells if cell.cell_type == "code")
    printed = dict(line.split() for line in "".join(output.text for output in report).splitlines())
    assert {name: float(value) for name, value in printed.items()} == pytest.approx(REFERENCE, rel=3e-4)
    assert "image/png" in plot[0].data
