"""Where the installed NumPy and SciPy differ in what they compute."""

import numpy as np
import scipy

EIG_GIVES_REALS = bool(np.lib.NumpyVersion(np.__version__) < "2.5.0")
"""Whether `eig` makes its results real where it can."""

STORES_ONE_ELEMENT_ARRAYS = bool(np.lib.NumpyVersion(np.__version__) < "2.4.0")
"""Whether `a[0] = np.ones(1)` is allowed for a vector."""

IS_SCIPY_1_18 = bool(np.lib.NumpyVersion(scipy.__version__) >= "1.18.0")
