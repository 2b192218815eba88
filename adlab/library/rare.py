"""Branches that most programs never take, and that would cost them compile time or a wider type.

A program that has one copies the arrays that it writes at each call, so that it can start again.
"""

from __future__ import annotations

from typing import Any

from adlab.frontend.host import can_rule_out
from adlab.library.core import Cx, is_known
from adlab.values.registry import intrinsic


@intrinsic
def _is_ruled_out(cx: Cx, condition: Any) -> bool:
    return can_rule_out(cx, cx.ir(condition))


def rarely(condition: Any) -> Any:
    """The condition, but known to be false until a run finds it true. The program is then compiled again."""
    return condition if is_known(condition) or not _is_ruled_out(condition) else False
