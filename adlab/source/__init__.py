"""From a Python function to the syntax tree that it really runs, and what can be read off that tree."""
