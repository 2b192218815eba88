"""What becomes of an error that ends a run: see `frontend/unwinding.py`."""

from __future__ import annotations

from adlab.boundary.frames import add_frames, repeatable_at
from adlab.boundary.host_log import HostLog
from adlab.cache.executable import Traits
from adlab.frontend.unwinding import Raised
from adlab.ir.errors import CompileError, is_catchable, is_read_only_write
from adlab.source.guarded_lines import lines_in_try
from adlab.values.profile import NewType, Profile, Question


class Failures:
    """Those of one call of a compiled function."""

    def __init__(self, profile: Profile, log: HostLog) -> None:
        self._profile, self._log = profile, log
        self.retried: BaseException | None = None
        self.learned: list[Question] = []
        self._errors: list[BaseException] = []

    def will_retry(self, traits: Traits, revision: int, error: BaseException) -> bool:
        """Whether the program should be compiled again, and this time throw where it has just failed.

        `revision` is the profile's when it was compiled. Another call may have met the same error since.
        """
        spans = [] if isinstance(error, NewType) else repeatable_at(error)
        if spans and is_read_only_write(error) and (mirror := self._log.outside.writable_mirror()) is not None:
            raise CompileError(
                "compiled code cannot write to an array that Python returned and still holds",
                at=spans[-1],
                notes=[f"such an array comes from {mirror.refusal.at}"],
                hint="write to a `.copy()` of it, or pass the array itself as an argument",
            ) from None
        is_caught = traits.unwinds and is_catchable(type(error))
        news = self._profile.learn_raises(type(error), spans) if is_caught else []
        for span in spans if news and self._log.is_long else ():  # Be ready for the like further on, without a replay.
            later = (line for line in lines_in_try(span.source) if line > span.line)
            self._profile.guess_raises(type(error), span.source, later)
        is_outdated = is_caught and bool(spans) and revision < self._profile.revision
        if is_outdated or isinstance(error, NewType):
            self.retried = error
            self.learned += news
            self._errors += [error] * is_outdated
        return error is self.retried

    def with_frames(self, raised: Raised) -> BaseException:
        """A throw keeps only its own line, but the run that first met the error has the whole way there."""
        error: BaseException = raised.exception
        for first in self._errors:
            if type(first) is type(error) and raised.at in repeatable_at(first):
                return error.with_traceback(first.__traceback__)
        add_frames(error, filter(None, [raised.at]))
        return error
