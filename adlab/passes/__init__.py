"""Analyses of the IR, and IR-to-IR optimisations. Each pass returns a new function."""
