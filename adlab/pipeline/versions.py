"""The programs of one compiled function: find the one that fits a call, or else load or compile one, and run it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from adlab.ad.tape import TapePolicy
from adlab.boundary.arguments import Arguments, Call, Returns
from adlab.boundary.from_python import Change, Place
from adlab.boundary.gradients import GradientLayout, require_differentiable
from adlab.boundary.host_log import HostLog
from adlab.boundary.strictness import require_lenient_caller
from adlab.cache.executable import Executable, NeedsStages
from adlab.cache.program_cache import load_program
from adlab.cache.typed_call import TypedCall
from adlab.ir.errors import CompileError
from adlab.ir.source import Span
from adlab.pipeline.diagnosis import try_harder, with_other_problems
from adlab.pipeline.failures import Failures
from adlab.pipeline.program import Program
from adlab.pipeline.report import CompileReport
from adlab.pipeline.running import Outcome, run
from adlab.pipeline.session import compiling
from adlab.pipeline.sizes import Sizes
from adlab.pipeline.typing_stage import is_familiar, type_call
from adlab.pipeline.version import Version
from adlab.support.compile_log import CompileLog
from adlab.support.locks import compiler_lock
from adlab.values.profile import REACHED, NewType, Profile, Question, is_among, unsettled

_MOST_PROGRAMS = 64
_MOST_RESTARTS = 500
_MOST_FUTILE = 8
"""Restarts in a row after which the program did not even ask for what they had learned."""
_MOST_REPEATS, _MOST_REPEATED_STEPS = 10, 20_000
"""For restarts from lines that have caused one before. A call is refused once it has passed both."""


@dataclass(frozen=True)
class Evaluation:
    version: Version
    outcome: Outcome
    log: HostLog
    plan: Sizes | None
    """Those of the tuned build that ran, if one did."""


class Versions:
    def __init__(self, returns: Returns, policy: TapePolicy = TapePolicy.AUTO) -> None:
        """The program cache holds only programs with the usual `policy`."""
        self.returns, self.policy = returns, policy
        self._known: list[Version] = []
        self._profile = Profile()

    def evaluate(
        self,
        call: Call,
        report: Callable[[CompileReport], None],
        adapt: Callable[[Arguments], Arguments] | None = None,
    ) -> Evaluation:
        """`adapt` is for the explorer: it sees the arguments before each run, and the program has all its stages."""
        require_lenient_caller()
        log = HostLog()
        try:
            return self._evaluate(call, report, adapt, log)
        except BaseException as error:
            if isinstance(error, CompileError):  # The next call may not take the branch that was refused.
                self._profile.forget(question for question in self._profile.answered() if question[1] is REACHED)
            log.outside.leave_managers(error)
            raise
        finally:
            self._profile.forget_samples()

    def _evaluate(
        self,
        call: Call,
        report: Callable[[CompileReport], None],
        adapt: Callable[[Arguments], Arguments] | None,
        log: HostLog,
    ) -> Evaluation:
        compile_log, with_stages, failures = CompileLog(), adapt is not None, Failures(self._profile, log)
        before_failing, futile, learned = self._known, 0, list[Question]()
        lines, repeats = set[Span | None](), list[int]()
        may_tune, replaced = adapt is None, None
        for restarts in itertools.count():
            steps = compile_log.size
            version, arguments = self.prepare(call, compile_log, with_stages)
            if replaced is not None:
                version.succeed(replaced)
            program, traits = version.executable, version.executable.traits
            _refuse_shared_attributes(arguments.objects, traits.assigned)
            made = program.call.specialisation
            given = made.arguments, made.captures, arguments, traits.assigned, traits.written, traits.changes_lists
            log.outside.begin(traits.is_gradient or traits.stages_functions, *given)
            before_failing = before_failing if failures.learned else self._known
            try:
                will_retry = partial(failures.will_retry, traits, version.revision)
                runner = partial(run, log=log, compile_log=compile_log, will_retry=will_retry)
                if may_tune:
                    outcome, plan = version.run_best(call, arguments, runner, compile_log)
                else:
                    outcome, plan = runner(program, adapt(arguments) if adapt else arguments), None
                if (raised := outcome.raised) is not None:
                    break
                if self.policy is TapePolicy.AUTO:
                    version.store(call, plan, compile_log)
                return Evaluation(version, outcome, log, plan)
            except BaseException as signal:
                if isinstance(signal, CompileError) and arguments.packed:  # Unrolled, it may not be refused.
                    self._profile.may_pack = False
                elif not (
                    isinstance(signal, NeedsStages)
                    or signal is failures.retried
                    or (log.is_out_of_step and self._profile.drop_hints())  # A wrong guess may be why.
                ):
                    raise
                log.rewind()
                replaced = version if isinstance(signal, NeedsStages) else None
                with compiler_lock():
                    is_first = version in self._known  # Threads that meet the same news must count it once.
                    self._known = [other for other in self._known if other is not version]
                    if is_first and isinstance(signal, NewType):
                        futile = 0 if _depends_on(program, learned) else futile + 1
                        repeats += [compile_log.size - steps] * (signal.refusal.at in lines)
                        lines.add(signal.refusal.at)
                        is_costly = len(repeats) > _MOST_REPEATS and sum(repeats) > _MOST_REPEATED_STEPS
                        if restarts > _MOST_RESTARTS or futile > _MOST_FUTILE or is_costly:
                            raise unsettled(signal.refusal.at) from None
                        learned = list(signal.answers)
                        self._profile.learn(signal)
                with_stages = True
            finally:
                report(CompileReport.of(traits.call_graph, compile_log) if compile_log.seconds else version.all_reused)
        if failures.learned:  # Nothing caught it, so the next call should not pay for being ready to.
            self._profile.forget(failures.learned)
            self._known = before_failing
        assert raised is not None
        raise failures.with_frames(raised)

    def prepare(self, call: Call, compile_log: CompileLog, with_stages: bool) -> tuple[Version, Arguments]:
        for version in (known := self._known):
            is_enough = not with_stages or isinstance(version.executable, Program)
            is_enough &= version.layout.selections == call.selections
            if is_enough and (arguments := version.executable.call.match(call)) is not None:
                return version, arguments
        for position, template in zip(call.wrt, Arguments(call, ()).template.parts, strict=False):
            require_differentiable(template, call, position)
        with compiling(compile_log):
            if is_current := self._known is known:  # Or else another thread may have compiled it meanwhile.
                is_compiled = with_stages or self.policy is not TapePolicy.AUTO or is_familiar(call, self.returns)
                loaded = None if is_compiled else load_program(call, self.returns)
                version = Version(loaded, _layout(call, loaded.call), self.returns) if loaded else self._compile(call)
                self._known = [version, *known[: _MOST_PROGRAMS - 1]]
        if not is_current:
            return self.prepare(call, compile_log, with_stages)
        arguments = version.executable.call.match(call)
        assert arguments is not None
        return version, arguments

    def _compile(self, call: Call) -> Version:
        revision = self._profile.revision
        try:
            typed = type_call(call, self.returns, self._profile)
            if not try_harder(call, self.returns, self._profile):
                layout = _layout(call, typed)
                wrt, arguments = None if self.returns is Returns.ANYTHING else layout.positions, typed.match(call)
                assert arguments is not None
                return Version(Program(typed, wrt, arguments.leaves, self.policy), layout, self.returns, revision)
        except CompileError as error:
            if not (try_harder(call, self.returns, self._profile, error) or self._profile.drop_hints()):
                raise with_other_problems(error, call, self.returns, self._profile) from None
        return self._compile(call)


def _depends_on(program: Executable, questions: Sequence[Question]) -> bool:
    parts = program.call.specialisation.reachable()
    return is_among(questions, (question for part in parts for question in part.dependencies.answers))


def _layout(call: Call, typed: TypedCall) -> GradientLayout:
    return GradientLayout(Arguments(call, typed.pins).template.parts[: len(call.wrt)], call.selections)


def _refuse_shared_attributes(objects: Sequence[object], assigned: Sequence[Change]) -> None:
    """An object and its `__dict__` dissolve separately, so a write to one would not be seen in the other."""
    written = {id(objects[at[0]]) for at in assigned if not isinstance(at, Place)}
    dicts = {id(obj) for obj in objects if type(obj) is dict} if written else ()
    for obj in objects if dicts else ():
        if type(obj).__dictoffset__ and id(vars(obj)) in dicts and written & {id(obj), id(vars(obj))}:
            problem = f"this function changes a `{type(obj).__name__}` that it is also given as a dict"
            raise CompileError(problem, hint="pass only the object, and call `vars` inside the function")
