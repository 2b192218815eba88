"""`scipy.linalg`. The `overwrite_*` options only permit a write; `inputs.overwriting` makes it where it is plain."""

from adlab.library.linalg.scipy import banded, decompositions, exponential, functions, solvers, structured  # noqa: F401
