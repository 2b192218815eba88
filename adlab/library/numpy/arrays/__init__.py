"""NumPy's functions that make arrays, view them and move their elements."""
