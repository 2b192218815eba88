"""Finds what a call into Python shares with compiled code, and where the numbers that it is given go."""
