"""IR-to-IR transformations. Each pass returns a new function, and leaves its input as it was."""
