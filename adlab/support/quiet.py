"""Silences a function that adlab runs many times over. Python's own redirections break if two threads overlap."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

from adlab.support.locks import compiler_lock

_quiet_threads: list[int] = []
_redirections = ExitStack()


class _Output:
    """Stands in for `sys.stdout`, and lets the other threads go on printing."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if self._stream is not None and threading.get_ident() not in _quiet_threads:
            self._stream.write(text)
        return len(text)


@contextmanager
def quietly() -> Iterator[None]:
    """Drops this thread's printing, and all warnings. The first thread in redirects, and the last one out undoes it."""
    with compiler_lock():  # A compile changes the warning filters too.
        if not _quiet_threads:
            _redirections.enter_context(warnings.catch_warnings(action="ignore"))
            _redirections.enter_context(redirect_stdout(_Output(sys.stdout)))
        _quiet_threads.append(threading.get_ident())
    try:
        yield
    finally:
        with compiler_lock():
            _quiet_threads.remove(threading.get_ident())
            if not _quiet_threads:
                _redirections.close()
