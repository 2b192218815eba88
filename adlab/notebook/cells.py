"""Notebook cells as source: their labels, their line numbers, and their tracebacks."""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any

from adlab.ir.errors import show_place
from adlab.ir.source import CELL_LABELS, Source, Span
from adlab.notebook.hints import hint_for

_PACKAGE = Path(__file__).parents[1]


class CellLabeller:
    """An IPython AST transformer that changes nothing. It runs once a cell has its file name, before its code."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def visit(self, tree: Any = None) -> Any:
        numbers = getattr(self._shell.compile, "_filename_map", {})
        CELL_LABELS.update({filename: f"cell {number}" for filename, number in numbers.items()})
        return tree


def running_shell() -> Any:
    """The IPython shell, if this process has one. Asking does not import IPython."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython() if get_ipython else None


def label_cells(shell: Any) -> None:
    if shell is not None and not any(isinstance(step, CellLabeller) for step in shell.ast_transformers):
        shell.ast_transformers.append(CellLabeller(shell))
        shell.ast_transformers[-1].visit()


def parse_cell(shell: Any, body: str) -> tuple[ast.Module, str]:
    """The tree and the file name of the part of the running cell that a magic was given.

    Its lines keep the numbers that they have in the whole cell, and `linecache` can find them.
    """
    running = shell.displayhook.exec_result
    whole, code = running.info.raw_cell if running else "", body.strip()
    start = whole.rfind(code) if code else -1
    lines_before = whole.count("\n", 0, start) if start >= 0 else 1 + _blank_lines(body)
    text = "\n" * lines_before + shell.transform_cell(body)
    number = (running and running.execution_count) or shell.execution_count
    filename = shell.compile.cache(text, number, raw_code=text)
    CELL_LABELS[filename] = f"cell {number}"
    return shell.transform_ast(shell.compile.ast_parse(text, filename)), filename


def _blank_lines(text: str) -> int:
    return text.count("\n", 0, len(text) - len(text.lstrip()))


def span_in_cell(node: ast.expr, filename: str) -> Span:
    line = linecache.getline(filename, node.lineno).rstrip("\n")
    end = node.end_col_offset if node.end_lineno == node.lineno else None
    start, stop = (len(line.encode()[:offset].decode()) for offset in (node.col_offset, end))
    return Span(Source("the example call", filename, node.lineno, (line,)), 0, start, 0, stop)


@contextmanager
def only_user_frames(shell: Any, example: Span | None = None) -> Iterator[None]:
    """An error that passes through shows the user's frames alone. If it has none, it is the example's fault."""
    try:
        yield
    except Exception as error:
        if not hasattr(error, "_render_traceback_") and not isinstance(error, SyntaxError):
            lines = _rendered(shell, error, example) + [f"hint: {hint}" for hint in [hint_for(error)] if hint]
            error._render_traceback_ = lambda: lines  # type: ignore[attr-defined]
        raise


def _rendered(shell: Any, error: Exception, example: Span | None) -> list[str]:
    if frames := _user_frames(error.__traceback__):
        return list(shell.InteractiveTB.structured_traceback(type(error), error, frames, tb_offset=0))
    return [f"{type(error).__name__}: {error}", *show_place(example)]


def _user_frames(traceback: TracebackType | None) -> TracebackType | None:
    entries = []
    while traceback is not None:
        filename = traceback.tb_frame.f_code.co_filename
        if not (Path(filename).is_relative_to(_PACKAGE) or filename.endswith("contextlib.py")):
            entries.append(traceback)
        traceback = traceback.tb_next
    kept = None
    for entry in reversed(entries):
        kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return kept
