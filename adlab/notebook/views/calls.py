"""The call graph of the user's functions: which were compiled, why, and in how long, and which were reused."""

from __future__ import annotations

from adlab.notebook.views.diagram import Node
from adlab.notebook.views.drawing import lay_out_to_fit
from adlab.notebook.views.links import Data
from adlab.pipeline.report import CompileReport, FunctionReport

_SHORTEST_TIME = 0.0005
_LONGEST_LABEL = 32


def describe_calls(report: CompileReport) -> Data:
    """A function's position in the report is its item, which links its node to its row."""
    nodes = {function.name: _node(k, function) for k, function in enumerate(report.functions)}
    edges = {(nodes[f.name], nodes[callee]): False for f in report.functions for callee in f.calls}
    rest = report.seconds - sum(function.seconds for function in report.functions)
    return {
        "graph": lay_out_to_fit(list(nodes.values()), edges),
        "functions": [_describe(function, report) for function in report.functions],
        "rest": _in_time(rest),
    }


def _node(number: int, function: FunctionReport) -> Node:
    name, look = _short(function.name), _look(function)
    label = name if len(name) <= _LONGEST_LABEL else f"…{name[1 - _LONGEST_LABEL :]}"
    caption = _in_time(function.seconds) if function.reason else ""
    return Node(str(number), "", label, caption, look, [number], "op" if caption else "result")


def _describe(function: FunctionReport, report: CompileReport) -> Data:
    name, time, machine = _short(function.name), _in_time(function.seconds), _in_time(function.machine_code_seconds)
    if function.reason:
        note = f"`{name}` was compiled because {function.reason}."
        note += f" That took {time}{f', with {machine} for its machine code' if machine else ''}." if time else ""
    else:
        note = f"`{name}` was reused: it was neither typed nor differentiated again."
        note += f" Its machine code took {machine}, to make again or to link to what changed." if machine else ""
    return {
        "qualname": function.name,
        "name": name,
        "look": _look(function),
        "reason": function.reason,
        "time": time,
        "machine": machine,
        "seconds": function.seconds,
        "share": function.seconds / report.seconds if report.seconds else 0,
        "note": note,
    }


def _look(function: FunctionReport) -> str:
    return "compiled" if function.reason else "reused"


def _short(qualname: str) -> str:
    return qualname.replace(".<locals>", "")


def _in_time(seconds: float) -> str:
    return "" if seconds < _SHORTEST_TIME else f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"
