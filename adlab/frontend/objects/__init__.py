"""Classes and their instances, by the rules of Python's data model."""
