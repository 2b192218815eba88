"""Small programs, each of which once showed a fault."""
