"""The typed, structured IR that every stage of the compiler reads and writes."""

from adlab.ir import ops  # noqa: F401  An `Op` looks its declaration up by name.
