"""Whole programs made from derivatives: a gradient, a JVP or VJP, a Jacobian, and the two halves of split mode."""
