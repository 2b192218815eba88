"""The files that a call into Python opens, however it comes by their names, and whether it starts a process."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

_STARTS = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork"})


@dataclass
class Audit:
    opened: dict[str, bool] = field(default_factory=dict)
    """Each file's path, and whether it may be written."""
    starts_process: bool = False


_audit: ContextVar[Audit | None] = ContextVar("audit", default=None)


@contextmanager
def auditing(audit: Audit) -> Iterator[None]:
    _install_hook()
    token = _audit.set(audit)
    try:
        yield
    finally:
        _audit.reset(token)


@functools.cache
def _install_hook() -> None:
    """It cannot be removed, so a process gets it only when it is first needed."""
    sys.addaudithook(_hook)


def _hook(event: str, args: tuple[Any, ...]) -> None:
    if event == "open" and (audit := _audit.get()) is not None and not isinstance(args[0], int):
        path = os.path.abspath(os.fsdecode(args[0]))
        audit.opened[path] = audit.opened.get(path, False) or bool(args[2] & (os.O_WRONLY | os.O_RDWR))
    elif event == "os.rename" and (audit := _audit.get()) is not None:
        source, target = (os.path.abspath(os.fsdecode(name)) for name in args[:2])
        audit.opened |= {source: audit.opened.get(source, False), target: True}
    elif event in _STARTS and (audit := _audit.get()) is not None:
        audit.starts_process = True
