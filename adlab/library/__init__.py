"""Python's builtins, `math`, NumPy and SciPy, written in Python that the front end compiles.

Importing a module registers what it implements; see `adlab.frontend.registry`. `core.py` lists
the few primitives that the rest is written on.
"""

from adlab.frontend import registry
from adlab.library import (  # noqa: F401
    attribute_views,
    builtin_functions,
    caching,
    choosing,
    cmath_functions,
    collection_types,
    comparisons,
    complex_kernels,
    containers,
    contractions,
    conversions,
    copying,
    creation,
    dicts,
    differences,
    exceptions,
    extrema,
    fft,
    gathering,
    grids,
    histograms,
    indexing,
    iterators,
    itertools_functions,
    joining,
    kernels,
    linalg,
    mapping,
    math_functions,
    matrices,
    moments,
    nan_reductions,
    operators,
    padding,
    polynomials,
    precision,
    predicates,
    products,
    quantiles,
    rearranging,
    reductions,
    rounding,
    scans,
    searching,
    series,
    set_operations,
    sets,
    shapes,
    signals,
    sorting,
    standard_library,
    ufunc_methods,
    views,
    zipping,
)

registry.load_with("pandas", "adlab.library.pandas_columns")
registry.load_with("scipy.special", "adlab.library.special")
registry.load_with("scipy.fft", "adlab.library.scipy_fft")
registry.load_with("scipy.stats", "adlab.library.distributions")
registry.load_with("numpy.random", "adlab.library.random_draws")
registry.load_with("random", "adlab.library.random_draws")
registry.load_with("scipy.sparse", "adlab.library.scipy_sparse")
registry.load_with("scipy.signal", "adlab.library.scipy_signal")
registry.load_with("scipy.integrate", "adlab.library.scipy_integrate")
registry.load_with("scipy.spatial.distance", "adlab.library.scipy_distance")
