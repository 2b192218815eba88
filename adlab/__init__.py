"""adlab: an automatic-differentiation compiler for ordinary Python and NumPy that hides nothing."""

from typing import TYPE_CHECKING, Any

from adlab.api.compiled import grad, jit, value_and_grad
from adlab.api.transforms import hessian, hvp, jacobian, jvp, vjp
from adlab.ir.errors import CompileError
from adlab.notebook import cells as _cells

if TYPE_CHECKING:
    from adlab.notebook.explanation import Explanation, explain

__all__ = ["CompileError", "Explanation", "explain", "grad", "hessian", "hvp", "jacobian", "jit", "jvp", "value_and_grad", "vjp"]

_cells.label_cells(_cells.running_shell())


def __getattr__(name: str) -> Any:
    """The explorer needs Graphviz, which a plain gradient should not wait for."""
    if name not in ("Explanation", "explain"):
        raise AttributeError(f"module 'adlab' has no attribute {name!r}")
    from adlab.notebook import explanation

    return getattr(explanation, name)


def __dir__() -> list[str]:
    return [*__all__, "load_ipython_extension"]


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext adlab` calls."""
    from adlab.notebook.magics import GradMagics

    _cells.label_cells(shell)
    shell.register_magics(GradMagics)
