"""The boundary with CPython: objects going in and out, calls into native code, and calls back into Python."""
