"""Python's values as the front end knows them while compiling, and the registry of what it can call."""
