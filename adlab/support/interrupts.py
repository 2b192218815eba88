"""Lets the exception of a signal handler, such as a timeout, come out of the compiler as itself.

A handler runs between any two lines of the main thread. So its exception could be taken for a miss in the cache, for an
error in folded code or for a fault of adlab's, and one raised in a finaliser is dropped. While the compiler runs, each
handler is therefore wrapped: its exception is noted, travels in a form that `except Exception` lets by, and is raised
again on the way out, whatever became of it meanwhile.
"""

from __future__ import annotations

import ctypes
import functools
import os
import signal
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

Handler = Callable[[int, FrameType | None], Any]

_SIGNALS = sorted(map(int, signal.valid_signals()))
_UNINTERRUPTED = (__name__, "llvmlite.", "weakref")
"""An exception in these modules would leave a handler wrapped or LLVM's lock held, or be printed and dropped."""
_sigaction = ctypes.CDLL(None).sigaction if os.name == "posix" else lambda *_: 0
_thread = threading.local()


class _Interruption(BaseException):
    """Unwinds the compiler in place of a handler's exception."""


class Relay:
    """A context for the compiler's work. It does nothing inside another, or on a thread that gets no signals."""

    def __init__(self) -> None:
        self.raised: BaseException | None = None
        self._wrappers: dict[int, tuple[Handler, Handler]] = {}

    def __enter__(self) -> None:
        if _current() is None and threading.current_thread() is threading.main_thread():
            try:
                _thread.relay = self
                for number in _SIGNALS:
                    if callable(handler := signal.getsignal(number)):
                        wrapper = functools.partial(self._handle, handler)
                        self._wrappers[number] = wrapper, handler
                        _install(number, wrapper)
                stop_if_interrupted()
            except BaseException:
                self.__exit__()
                raise

    def __exit__(self, *_: object) -> None:
        try:
            for number, (wrapper, handler) in self._wrappers.items():
                if signal.getsignal(number) is wrapper:  # Or else the handler has put another in its place.
                    _install(number, handler)
        finally:
            if _current() is self:
                _thread.relay = None
            self._wrappers.clear()
        if self.raised is not None:
            raise self.raised from self.raised.__cause__

    def _handle(self, handler: Handler, number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as error:
            if _current() is not self:  # Somebody kept this wrapper, and has put it back.
                raise
            self.raised = error
        modules = (str(caller.f_globals.get("__name__")) for caller, _ in traceback.walk_stack(frame))
        if self.raised is not None and not any(module.startswith(_UNINTERRUPTED) for module in modules):
            stop_if_interrupted()


def stop_if_interrupted() -> None:
    """For an exception that had to wait, or that was dropped. It would otherwise come only when the work is done."""
    if (relay := _current()) is not None and relay.raised is not None:
        raise _Interruption


def _current() -> Relay | None:
    return getattr(_thread, "relay", None)


def _install(number: int, handler: Handler) -> None:
    """Changes Python's handler alone. The system's flags stay, and so does a handler that C code put in front."""
    action = ctypes.create_string_buffer(512)  # More than any system's `struct sigaction`.
    _sigaction(number, None, action)
    signal.signal(number, handler)
    _sigaction(number, action, None)
