"""Ops that AD cannot see into: calls back into Python, and bare LAPACK or FFT calls."""

from __future__ import annotations

import copy

from adlab.ad.activity import Activity
from adlab.ad.diagnostics import Path, Why
from adlab.ad.replay import BOOKMARK
from adlab.ir.core import Op
from adlab.ir.errors import CompileError
from adlab.ir.types import is_reference


def refuse_opaque(op: Op, activity: Activity) -> None:
    """A new buffer that becomes active only later needs no derivative from the op, just a shadow."""
    if op.attrs.get("call") is BOOKMARK:  # It seems active only because it was on a tape.
        return
    varied = [arg for arg in op.args if activity.is_varied(arg)]
    outputs = op.args if op.name != "host" else (*op.results, *(op.args[k] for k in op.attrs["call"].overwrites))
    if not (varied and any(map(activity.is_active, outputs))):
        return
    template = (
        op.attrs["call"].refusal
        if op.name == "host"
        else CompileError(f"`{op.name}` has no derivative", at=op.site.span)
    )
    error = copy.copy(template)
    if name := activity.chain_from_input(varied[0])[0].name:
        error.notes.append(Why(Path(name), error.at, "it"))
    raise error


def mark_host(op: Op, activity: Activity) -> dict[str, list[int]]:
    """The attribute that forbids Python to write to active arrays, at this order of derivative or an earlier one."""
    if op.name != "host":
        return {}
    active = {k for k, arg in enumerate(op.args) if is_reference(arg.type) and activity.is_active(arg)}
    return {"active": sorted(active.union(op.attrs.get("active", ())))}
