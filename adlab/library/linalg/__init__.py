"""`numpy.linalg` and `scipy.linalg`.

Each factorisation is a `primitive` on one matrix, in double precision as in NumPy. Its pullback is
ordinary library code, so it can be differentiated in turn. `matrices.each_matrix` loops over stacks.
"""

from adlab.frontend.registry import load_with
from adlab.library.linalg import cholesky, determinants, eigen, least_squares, norms, qr, singular, solving  # noqa: F401

load_with("scipy.linalg", "adlab.library.linalg.scipy")
