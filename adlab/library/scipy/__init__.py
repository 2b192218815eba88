"""SciPy. Each part is loaded when the user imports the original."""
