"""Values that stay in native memory after the call that made them, for later calls to use in place."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from adlab.backend.native import idle_contexts
from adlab.backend.runtime import MOST_POOLED_BYTES, ListHeader
from adlab.backend.slots import TapeHandle
from adlab.ir.types import Type, is_reference, size_in_bytes


class Kept(AbstractContextManager["Kept"]):
    """A tape that holds one value of each of `types`. The call's whole pool lives for as long as this does.

    Python `objects` go beside it, since compiled code knows them by numbers that last only for one call.
    A call that uses the values must be inside a `with`, since reference counts are not atomic.
    """

    def __init__(self, types: Sequence[Type], tape: TapeHandle, *objects: Any) -> None:
        self._tape, self._objects = tape, objects
        self._lock, self._is_lent = threading.Lock(), False
        self.was_dropped = False
        """Whether a call has failed while it had the values."""
        tape.context.holders += 1
        _retain(tape.block)
        weakref.finalize(self, _free, types, tape).atexit = False

    def __enter__(self) -> Kept:
        self._lock.acquire()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.was_dropped |= self._is_lent and failure is not None
        self._is_lent = False
        self._lock.release()

    def lend(self) -> list[Any]:
        """The tape, with a reference for the borrower, and then the objects."""
        self._is_lent = True
        _retain(self._tape.block)
        return [self._tape.block, *self._objects]

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            "a pullback holds native memory, so it cannot be pickled or copied: call `vjp` where it is needed"
        )


def _retain(block: int) -> None:
    ListHeader.from_address(block).block[0] += 1


def _free(types: Sequence[Type], tape: TapeHandle) -> None:
    context, header = tape.context, ListHeader.from_address(tape.block)
    if context.holders == 1:  # Or else the call that made it is still running.
        position = header.base
        for type_ in types:
            if is_reference(type_):
                context.release(ctypes.c_size_t.from_address(position).value)
            position += size_in_bytes(type_)
        context.release(tape.block)
        is_small = context.pooled_bytes + context.spare_bytes <= MOST_POOLED_BYTES
        if context.live_bytes == 0 and is_small and len(idle_contexts) < 2:  # One for `vjp`, one for its pullback.
            idle_contexts.append(context)
            return
    context.free_all()
