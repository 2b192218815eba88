"""Ops that AD cannot see into: calls back into Python, and bare LAPACK."""

from __future__ import annotations

from adlab.ad.activity import Activity
from adlab.ir.core import Op
from adlab.ir.errors import CompileError
from adlab.ir.types import is_reference


def refuse_opaque(op: Op, activity: Activity) -> None:
    """A new buffer that becomes active only later needs no derivative from the op, just a shadow."""
    varied = [arg for arg in op.args if activity.is_varied(arg)]
    if not (varied and any(map(activity.is_active, op.args if op.name == "lapack" else op.results))):
        return
    template = (
        op.attrs["call"].refusal if op.name == "host" else CompileError("LAPACK has no derivative", at=op.site.span)
    )
    error = CompileError(template.problem, at=template.at, hint=template.hint, notes=template.notes)
    error.callers += template.callers
    if name := activity.chain_from_input(varied[0])[0].name:
        error.notes.append(f"it needs a derivative because it depends on `{name}`")
    raise error


def mark_host(op: Op, activity: Activity) -> dict[str, list[int]]:
    """The attribute that forbids Python to write to active arrays, at this order of derivative or an earlier one."""
    if op.name != "host":
        return {}
    active = {k for k, arg in enumerate(op.args) if is_reference(arg.type) and activity.is_active(arg)}
    return {"active": sorted(active.union(op.attrs.get("active", ())))}
