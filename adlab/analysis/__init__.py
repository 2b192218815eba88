"""What can be known of the IR without changing it: aliasing, effects, linear subscripts and independent loops."""
