"""`scipy.linalg`. The `overwrite_*` options only permit a write, and adlab makes none."""

from adlab.library.linalg.scipy import banded, decompositions, exponential, functions, solvers, structured  # noqa: F401
