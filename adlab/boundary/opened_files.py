"""The files that a call into Python opens, however it comes by their names."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_opened: ContextVar[dict[str, bool] | None] = ContextVar("opened", default=None)


@contextmanager
def noting_files(opened: dict[str, bool]) -> Iterator[None]:
    """Fills `opened` with each file's path, and whether it may be written."""
    _install_hook()
    token = _opened.set(opened)
    try:
        yield
    finally:
        _opened.reset(token)


@functools.cache
def _install_hook() -> None:
    """It cannot be removed, so a process gets it only when it is first needed."""
    sys.addaudithook(_hook)


def _hook(event: str, args: tuple[Any, ...]) -> None:
    if event == "open" and (opened := _opened.get()) is not None and not isinstance(args[0], int):
        path = os.path.abspath(os.fsdecode(args[0]))
        opened[path] = opened.get(path, False) or bool(args[2] & (os.O_WRONLY | os.O_RDWR))
