"""One line that says what a slow compile is doing, in a notebook or on a terminal."""

from __future__ import annotations

import contextvars
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from adlab.support.compile_log import CompileLog

QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_UPDATES = 0.5
_INTERRUPTED = "KeyboardInterrupt: adlab stopped compiling. The next run will reuse what it had finished."

Show = Callable[[str], None]
"""Replaces the line. The empty string removes it."""


@contextmanager
def showing_progress(compile_log: CompileLog) -> Iterator[None]:
    """From a thread, because one call into LLVM may take seconds."""
    show = compile_log.show = compile_log.show or _in_notebook() or _on_terminal()
    if show is None:
        yield
        return
    finished, start = threading.Event(), time.perf_counter() - compile_log.seconds

    def watch() -> None:
        if not finished.wait(max(QUIET_SECONDS - compile_log.seconds, 0.1)):
            show(_line(compile_log, time.perf_counter() - start))
            while not finished.wait(_SECONDS_BETWEEN_UPDATES):
                show(_line(compile_log, time.perf_counter() - start))
            show("")

    watcher = threading.Thread(target=contextvars.copy_context().run, args=[watch], name="adlab progress", daemon=True)
    watcher.start()
    try:
        yield
    except KeyboardInterrupt as stop:  # IPython would print a hundred lines of the compiler's frames.
        stop._render_traceback_ = lambda: [_INTERRUPTED]  # type: ignore[attr-defined]
        raise
    finally:
        finished.set()
        watcher.join()


def _line(compile_log: CompileLog, seconds: float) -> str:
    doing = [f": {task.step.value} {task.qualname}".rstrip() for task in compile_log.running[-1:] if task.qualname]
    return f"adlab is compiling{''.join(doing)} ({seconds:.0f} s)"


def _in_notebook() -> Show | None:
    ipython = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        return None
    display, name = sys.modules["IPython.display"].display, f"adlab-progress-{time.time_ns()}"
    shown: list[str] = []

    def show(line: str) -> None:
        display({"text/plain": line}, raw=True, display_id=name, update=bool(shown))
        shown.append(line)

    return show


def _on_terminal() -> Show | None:
    def show(line: str) -> None:
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    with suppress(AttributeError, ValueError):  # There may be no stream, or a closed one.
        return show if sys.stderr.isatty() else None
    return None
