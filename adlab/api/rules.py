"""`custom_vjp`, `custom_jvp` and `stop_gradient`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from adlab.api.trees import copy_tree
from adlab.transforms.custom_rules import CustomRule, detached
from adlab.values.registry import implements

T = TypeVar("T")


class custom_vjp(CustomRule):
    """Gives a function its own reverse rule, as in JAX. Neither needs to be code that adlab can compile."""

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` returns `(value, residuals)`. `bwd(*nondiff_args, residuals, cotangent)` returns a
        tuple with a cotangent, or None, for each of the other arguments. Keyword-only arguments are constants,
        which `fwd` gets by name, and `bwd` too if it asks for them."""
        self.rule = fwd, bwd


class custom_jvp(CustomRule):
    """Gives a function its own forward rule, as in JAX. Reverse mode uses its transpose."""

    is_forward = True

    def defjvp(self, rule: Callable[..., T]) -> Callable[..., T]:
        """`rule(*nondiff_args, primals, tangents)` returns `(value, tangent)`. It works as a decorator.
        Keyword-only arguments are constants, which `rule` gets by name."""
        self.rule = (rule,)
        return rule


def stop_gradient(value: T) -> T:
    """A copy of a number, an array or a structure of them, through which no derivative flows."""
    return copy_tree(value)


implements(stop_gradient)(detached)
