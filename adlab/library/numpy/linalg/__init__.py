"""`numpy.linalg`, on which `scipy.linalg` is built too.

Each factorisation is a `primitive` on one matrix, in double precision as in NumPy. Its pullback is
ordinary library code, so it can be differentiated in turn. `matrices.each_matrix` loops over stacks.
"""

from adlab.library.numpy.linalg import cholesky, determinants, eigen, least_squares, norms, qr, singular, solving  # noqa: F401
