"""`grad` and its kin: Python objects in, Python objects out."""
