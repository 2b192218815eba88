"""What surrounds any run of the compiler: the lock, the progress line, and the report of a fault of adlab's own."""

from __future__ import annotations

import gc
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from adlab.ir.core import Op, Site
from adlab.ir.errors import CompileError
from adlab.ir.source import Span
from adlab.support import disk, settings
from adlab.support.compile_log import COMPILE_LOG, CompileLog
from adlab.support.interrupts import CriticalSection
from adlab.support.progress import showing_progress

_COMPILER_FRAMES = 5000
_MANY_OBJECTS = 20_000
_STAGES = {
    "adlab.frontend": "typed",
    "adlab.library": "typed",
    "adlab.values": "typed",
    "adlab.ad.activity": "activity",
    "adlab.ad.tape": "tape",
    "adlab.ad.shadows": "augmented",
    "adlab.ad.forward": "tangent",
    "adlab.ad": "reverse",
    "adlab.backend": "llvm",
    "adlab.boundary.native": "llvm",
    "adlab.boundary.entry_point": "llvm",
    "adlab.pipeline.machine_code": "llvm",
    "adlab.pipeline.primal": "typed",
}


def compiling(compile_log: CompileLog | None = None) -> AbstractContextManager[object]:
    compile_log = compile_log or CompileLog()
    return CriticalSection(showing_progress(compile_log), _session(compile_log))


@contextmanager
def _session(compile_log: CompileLog) -> Iterator[None]:
    """The compiler recurses deeply, and makes many small objects but frees few, so collecting only costs time."""
    settings.require_usable()
    disk.warn_if_unusable()
    collecting, limit, start = gc.isenabled(), sys.getrecursionlimit(), time.perf_counter()
    token, tracer = COMPILE_LOG.set(compile_log), None if settings.verifies() else sys.gettrace()
    try:
        if tracer:  # A debugger or a coverage tool would make compiling several times as slow.
            sys.settrace(None)
        gc.disable()
        sys.setrecursionlimit(max(limit, _COMPILER_FRAMES))
        yield
    except RecursionError:
        raise CompileError("this code nests too deeply to compile", hint="split it into functions") from None
    except (CompileError, MemoryError):
        raise
    except Exception as fault:
        raise _own_fault(fault) from fault
    finally:
        if sys.getrecursionlimit() == _COMPILER_FRAMES:  # Or else another thread has set it meanwhile.
            sys.setrecursionlimit(limit)
        COMPILE_LOG.reset(token)
        compile_log.seconds += time.perf_counter() - start
        if collecting:
            if gc.get_count()[0] > _MANY_OBJECTS:
                gc.collect(1)  # Left alone, Python would look through them twice on their way to old age.
            gc.enable()
        if tracer:
            sys.settrace(tracer)


def _own_fault(fault: Exception) -> CompileError:
    """The stage and the user's line are read off the frames that the fault came through, so no pass need note them."""
    stage, at, where = "typed", None, ""
    for frame, line in traceback.walk_tb(fault.__traceback__):
        module = str(frame.f_globals.get("__name__"))
        stage = next((name for prefix, name in _STAGES.items() if module.startswith(prefix)), stage)
        if module.startswith("adlab."):
            at, where = next(filter(None, map(_span_of, frame.f_locals.values())), at), f"{module}, line {line}"
    detail = str(fault).strip().partition("\n")[0][:120]
    return CompileError(
        f"adlab has a fault of its own in the `{stage}` stage; your code is not to blame",
        at=vars(fault).get("at") or at,
        notes=[f"{type(fault).__name__} in {where}: {detail}"],
        hint="please report it. Until it is fixed, try writing this line in another way",
    )


def _span_of(local: object) -> Span | None:
    """Of an op, of the op that a builder's owner is at, or of the start of a function."""
    if not type(local).__module__.startswith("adlab."):
        return None
    site = local.site if isinstance(local, Op) else getattr(getattr(local, "b", None), "site", None)
    if isinstance(site, Site):
        return site.span
    ops = getattr(getattr(local, "body", None), "ops", ())
    return next(filter(None, (op.site.span for op in ops)), None)
