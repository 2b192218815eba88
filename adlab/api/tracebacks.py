"""Takes adlab's own frames out of the tracebacks of errors that are the user's."""

from __future__ import annotations

from types import TracebackType

from adlab.ir.errors import CompileError

_RAISERS = (
    "adlab.api",
    "adlab.transforms",
    *(f"adlab.boundary.{name}" for name in ("native", "gradients", "host_log")),
    *(f"adlab.pipeline.{name}" for name in ("versions", "running", "failures", "fast_dispatch")),
    "adlab.support.settings",
)


def users_frames(error: BaseException) -> TracebackType | None:
    """The traceback without adlab's frames, unless the fault is adlab's and they are what a report needs."""
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    modules = [str(entry.tb_frame.f_globals.get("__name__")) for entry in entries]
    is_own = [module.partition(".")[0] in ("adlab", "contextlib") for module in modules]
    raised_on_purpose = isinstance(error, CompileError | KeyboardInterrupt) or modules[-1].startswith(_RAISERS)
    if not (raised_on_purpose or ("adlab.boundary.native" in modules and not is_own[-1])):
        return error.__traceback__
    kept = None
    for entry, own in reversed(list(zip(entries, is_own, strict=True))):
        if not own and "adlab.frontend.specialise" not in modules:
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return kept
