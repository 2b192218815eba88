"""NumPy's functions that compute: ufuncs, reductions, products, sorting and statistics."""
