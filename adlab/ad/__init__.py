"""Reverse-mode differentiation of IR functions, after Enzyme's model. Start at `differentiate.py`."""
