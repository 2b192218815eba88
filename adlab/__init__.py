"""adlab: an automatic-differentiation compiler for ordinary Python and NumPy that hides nothing."""

from adlab.api.compiled import grad, jit, value_and_grad
from adlab.ir.errors import CompileError

__all__ = ["CompileError", "grad", "jit", "value_and_grad"]
