"""Calls back into CPython, for code that adlab cannot compile and that needs no derivative.

The type of such a call's result cannot be known without making the call, and making it early would
repeat its side effects. So the first compile ends the path at the call. When a run gets there it notes
the type in the `Profile` and raises `NewType`; the program is compiled again, and is run again with the
calls that were already made answered from a log. What the call raises, and what it shares with compiled
code (`boundary/shares.py`), are learned in the same way.
"""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from adlab.boundary.callers import HANDLING
from adlab.boundary.python_call import IGNORED as IGNORED
from adlab.boundary.python_call import VARIES, PythonCall
from adlab.boundary.replies import UNCHANGED, Fixed
from adlab.boundary.result_hints import guess_result
from adlab.boundary.shares import EVERY_PATH, INNER_LISTS, SHARED, How, Share
from adlab.boundary.to_python import can_rebuild
from adlab.frontend.installed.peeking import peek, template_of, trace
from adlab.frontend.real_iterators import before_handing_over, is_own_iterator, may_be_endless
from adlab.frontend.unwinding import Raised
from adlab.ir.core import Value
from adlab.ir.errors import CompileError
from adlab.ir.ops import Effect, HostCall
from adlab.ir.types import INT, OBJECT, is_differentiable
from adlab.values.abstract import (
    CONTENT,
    ITEMS,
    Arr,
    Deferred,
    Either,
    Frozen,
    Generator,
    Growable,
    Num,
    Obj,
    Opaque,
    Record,
    Table,
    has_floats,
    ir_values,
    is_inner_list,
    is_static,
    parts_of,
    python_type,
)
from adlab.values.exceptions import Diverged, NeedsUnpacking, Restart
from adlab.values.heap import read
from adlab.values.hooks import why_in_python
from adlab.values.profile import NEEDED, NewType, Question, Topic
from adlab.values.registry import as_seen
from adlab.values.templates import (
    TEXT,
    CallDescriber,
    Fresh,
    Grow,
    Known,
    Parts,
    Template,
    hole_types,
    inner_templates,
    things_in,
)

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

_RARE = Known.of("rare")
_DECLARED = {
    **dict.fromkeys((getattr, operator.getitem, len, np.array), Effect.READS),
    **dict.fromkeys((setattr, operator.setitem), Effect.ANY | Effect.ASSIGNS),
    print: Effect.READS | Effect.ACTS,
}
"""Any other call may do anything. So may one of these, if it turns out to run the user's code."""
_ON_STRINGS = (len, bool, int, float, operator.getitem, operator.contains)
_EFFECTS = {
    How.FREEZES: Effect.FREEZES,
    How.LENDS: Effect.LENDS,
    How.REFILLS: Effect.REFILLS,
    How.WRITES_ARRAY: Effect.WRITES,
    How.WRITES: Effect.WRITES,
}


def call_python(
    cx: Interpreter,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    refusal: CompileError | None = None,
    *,
    expect: Template | None = None,
    effect: Effect | None = None,
    fixed: Fixed | None = None,
) -> Any:
    name, span = name_of(function), cx.b.site.span
    refusal = refusal or CompileError(
        f"adlab cannot differentiate `{name}`",
        hint="write it with arithmetic and the supported NumPy functions, or keep differentiated values out of it",
    )
    refusal.at = refusal.at or span
    classes = [function] if isinstance(function, type) else [arg.cls for arg in args[:1] if isinstance(arg, Opaque)]
    refusal.hint = next(filter(None, map(why_in_python, classes)), refusal.hint)
    before_handing_over(cx, function, args, kwargs)
    args = [_handed_over(cx, arg) if is_own_iterator(arg) else arg for arg in args]
    handling = {HANDLING: cx.handling.exception} if cx.handling and _logs_exception(function, kwargs) else {}
    call = (*_without_repeats(function, args), tuple((kwargs | handling).items()))
    template = CallDescriber().describe(call)
    if any(thing is Table for thing in things_in(template)):
        raise NeedsUnpacking
    if not can_rebuild(template):
        raise refusal
    if expect is None and cx.is_unused_call():
        expect = IGNORED
    refusal.__traceback__ = refusal.__context__ = None  # Their frames hold the user's arrays, and the IR outlives them.
    typing, result, profile = None, expect, cx.specialiser.profile
    found = peek(profile, function, args)
    # A package mostly asks Python for its settings. Knowing them saves compiling all that they switch off.
    fixed = fixed or (Fixed.OPTIONS if span and span.source.is_installed else Fixed.CODE)
    if expect is None:
        typing = span, Parts(tuple, (*inner_templates(template), Known.of(fixed), Known.of(_subject(cx, args))))
        fixed = Fixed.NOTHING if cx.expected((span, VARIES)) else fixed
        guess = functools.partial(_like_others, cx, typing, function, args, kwargs)
        result = cx.expected(typing, lambda: profile.trust(typing, template_of(found, fixed)) or guess())
        result = result or _guessed(cx, function, args, kwargs)
    question = span, Topic(f"shares of {name}")
    effect = _effect_of(function, (*args, *kwargs.values())) if effect is None else effect
    effect |= Effect.WRITES if function is print and "file" in kwargs else Effect.NONE
    is_aside = span is not None and span.source.is_installed and not may_vary(cx, call)
    operands, wants_result = Parts(tuple, (template,)), expect != IGNORED
    plain = PythonCall(name, question, refusal, effect, operands, typing, result, wants_result, fixed, is_aside)
    plain.is_report = function is print or getattr(function, "__module__", None) == "logging"
    given = _emit(cx, plain, call)
    trace(profile, given, found or profile.results_of(typing))
    return given


def _logs_exception(function: Any, kwargs: dict[str, Any]) -> bool:
    home, name = getattr(function, "__module__", None), getattr(function, "__name__", None)
    return home == "logging" and (name == "exception" or "exc_info" in kwargs)


def may_vary(cx: Interpreter, values: tuple[Any, ...]) -> bool:
    """A guess. A package's tables hold floats, but no derivative is taken by a global."""
    floats = (ir for ir in ir_values(values) if ir.type != OBJECT and is_differentiable(ir.type))
    return any(ir not in cx.inputs.of_places for ir in floats)


def _effect_of(function: Any, values: Sequence[Any]) -> Effect:
    """Work on strings is not logged. It may be folded in one compile and not in the next, which fixes fewer."""
    is_pure = getattr(function, "__objclass__", None) is str or any(function is known for known in _ON_STRINGS)
    texts = [value for value in values if isinstance(value, Opaque) and value.cls is str]
    if (
        is_pure
        and texts
        and len(texts) + sum(type(v) in (str, int) or isinstance(v, Num) for v in values) == len(values)
    ):
        return Effect.NONE
    return next((declared for known, declared in _DECLARED.items() if function is known), Effect.ANY)


def _subject(cx: Interpreter, args: Sequence[Any]) -> str:
    """Tells apart the calls that the library makes for one line, as for each of the lists that are given to `zip`."""
    if not (cx.in_library and args and isinstance(args[0], Opaque)):
        return ""
    maker = args[0].ir.op
    return args[0].ir.name or (maker.site.span.text if maker and maker.site.span else "")


def _like_others(
    cx: Interpreter, typing: Question, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Template | None:
    """A loose guess is only for the user's own calls. In a library, a wrong one could compile a great deal in vain."""
    span = typing[0]
    is_direct = not (cx.in_library or span is None or span.source.is_installed or guess_result(function, args, kwargs))
    return cx.specialiser.profile.like_others(typing, loosely=is_direct)


def _guessed(cx: Interpreter, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Template | None:
    """With no type, a call on a branch that is never taken is never refused."""
    guess = guess_result(function, args, kwargs)
    return None if guess and cx.depth and has_floats(tuple(args)) and cx.expected((cx.b.site.span, NEEDED)) else guess


def _without_repeats(function: Any, args: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
    """A function or an exception is made anew for Python, so one that is given twice would arrive as two objects."""
    firsts = tuple(next(k for k, other in enumerate(args) if other is arg) for arg in args)
    repeats = [k for k, first in enumerate(firsts) if first != k and isinstance(args[k], tuple | slice | Record)]
    if not repeats:
        return function, tuple(args)
    return _with_repeats, (function, firsts, *(None if k in repeats else arg for k, arg in enumerate(args)))


def _with_repeats(function: Any, positions: Sequence[int], /, *args: Any, **kwargs: Any) -> Any:
    return function(*(args[k] for k in positions), **kwargs)


def _handed_over(cx: Interpreter, iterator: Any) -> Deferred:
    """Python gets all of its items. Nobody knows how many it takes, so the iterator cannot be used again."""
    if may_be_endless(iterator):
        cx.refuse_if_reached("an iterator that may not end is passed to code that runs in Python", "pass a list")
    mark = cx.heap.mark()
    items, cx.inputs.dependencies.has_handlers = cx.heap.new_list(), True
    extend = cx.get_attribute(items, "extend")
    error = cx.catch(lambda: cx.call(extend, iterator), lambda raised: raised.exception, has_except=True)
    owners = (owner.cls for owner, _ in cx.heap.written_since(mark))
    if any(as_seen(cls) is not Iterator and cls not in (types.CellType, types.FrameType) for cls in owners):
        problem = "a generator that changes state is passed to code that runs in Python"
        cx.refuse_if_reached(problem, "loop over it yourself, or pass a list")
    if isinstance(iterator, Generator):
        cx.heap.write(iterator.started, CONTENT, True)
    elif iterator.born < cx.frame.statement_began:
        problem = "an iterator that has a name is passed to code that runs in Python"
        cx.refuse_if_reached(problem, "pass a list")
    return Deferred(types.GeneratorType, _resumed, (items, error))


def _resumed(items: list[Any], error: BaseException | None) -> Iterator[Any]:
    yield from items
    if error is not None:
        raise error


def settled(cx: Interpreter, text: Deferred) -> Any:
    """The string now, if its ingredients might change before it is needed, or if its failure might go unseen."""
    if not (_can_change(text) or is_static(text.args) or cx.is_unused_call()):
        return text
    return call_python(cx, text.function, text.args, dict(text.keywords), expect=TEXT, effect=Effect.READS)


def _can_change(value: Any) -> bool:
    if isinstance(value, Opaque):
        return value.cls not in (str, bytes, int)
    parts = value.variants if isinstance(value, Either) else parts_of(value) or ()
    return isinstance(value, Obj | Arr) or any(map(_can_change, parts))


def _emit(cx: Interpreter, plain: PythonCall, call: tuple[Any, ...]) -> Any:
    shares: tuple[Share, ...] = cx.expected(plain.question) or () if plain.effect & Effect.READS else ()
    shared = cx.read_place(SHARED).fields if any(share.path for share in shares) else {}
    lent = {share: value for share in shares for value in _lent(cx, share, shared, plain)}
    describer = CallDescriber()
    operands = describer.describe((call, *lent.values()))
    assert isinstance(operands, Parts)
    if not can_rebuild(operands):
        raise plain.refusal
    cx.inputs.dependencies.held.append(operands)
    objects, span = describer.objects, plain.question[0]
    _keep_identities(operands, objects)
    owners = {share: owner for share in shares if (owner := _owner(share, shared, objects)) is not None}
    made = replace(
        plain,
        operands=operands,
        shares=shares,
        lent=tuple(lent),
        assigns={share: t for share in owners if (t := cx.expected((span, (plain.name, share)))) is not None},
        catches=tuple(filter(cx.is_thrown, cx.raised_before())),
        reals={
            objects.index(obj): s.path for s in shares if isinstance(obj := shared.get(s.path), Obj) and obj in objects
        },
        unsynchronised=tuple(k for k, obj in enumerate(objects) if _is_unsynchronised(obj)),
        copied_before=tuple(k for k, obj in enumerate(objects) if obj.frozen),
        inner_lists=tuple(k for k, obj in enumerate(objects) if is_inner_list(obj)),
    )
    for share in shares:
        made.effect |= _EFFECTS.get(share.how, Effect.NONE)
    host = HostCall(
        made.name,
        made,
        made.unpack,
        made.refusal,
        made.effect,
        overwrites=made.overwrites,
        keeps=made.keeps,
        only_read=tuple(made.only_read),
        is_untyped=made.result is None,
    )
    templates = [made.result or IGNORED, *made.assigns.values()]
    result_types = [type_ for template in templates for type_ in hole_types(template)]
    result_types += [INT, OBJECT] if made.catches else []
    results = iter(cx.b.emit("host", cx.flatten(operands, (call, *lent.values())), result_types, call=host).results)
    result, *assigned = (cx.build(template, results) for template in templates)
    for share, value in zip(made.assigns, assigned, strict=True):
        _take_back(cx, owners[share], share.key, value)
    for share in shares:
        if share.how is How.KEEPS_COPY and share.where < len(objects):
            objects[share.where].frozen |= Frozen.BY_PYTHON
        elif share.how is How.KEEPS_INNER_LIST:
            cx.heap.write(cx.read_place(SHARED), INNER_LISTS, None)
    _throw_what_it_raised(cx, made.catches, *results)
    if made.result is None:
        raise Diverged
    return result


def _keep_identities(template: Template, objects: Sequence[Obj]) -> None:
    """A growing list holds copies of its objects, which Python would tell apart from the originals."""
    if isinstance(template, Grow) and isinstance(template.element, Fresh):
        cls: Any = template.element.cls
        originals = (obj for obj in objects if obj.frozen & Frozen.BY_COMPILED_CODE)
        if cls.__eq__ is object.__eq__ and any(obj.cls is cls for obj in originals):
            raise Restart.keeping_objects(cls)
    for part in inner_templates(template):
        _keep_identities(part, objects)


def require_no_inner_list_kept(cx: Interpreter) -> None:
    """Before a change to a list that a growing list holds, which may be the one that Python has a copy of."""

    def refuse() -> None:
        problem = "this changes a list inside a growing list, after Python has kept a copy of such a list"
        cx.refuse_if_reached(problem, "give Python a copy of its own, or keep the numbers in an array")

    if INNER_LISTS in (cx.expected(EVERY_PATH) or ()):
        cx.branch(
            cx.truth(cx.call(operator.is_, cx.read_place(SHARED).fields[INNER_LISTS], None)), refuse, lambda: None
        )


def _lent(cx: Interpreter, share: Share, shared: dict[Any, Any], call: PythonCall) -> Iterator[Any]:
    """The value that a share adds to the operands, if any."""
    found = shared.get(share.path)
    if share.how is How.READS and not share.path:
        yield cx.read_place(share.key)
    elif share.how is How.READS and isinstance(found, Obj):
        yield read((found, share.key))
    elif share.how is How.WRITES_ARRAY and isinstance(found, Growable):
        problem = f"`{call.name}` runs in Python, and writes to the arrays of a long list that compiled code reads"
        raise CompileError(problem, at=call.question[0], hint="stack them into one array")
    elif share.how is How.READS_ARRAY and isinstance(found, Arr):
        like = replace(found.ir.array, writable=False)
        yield Arr(cx.b.view(found.ir, 0, cx.b.shape(found.ir), cx.b.strides(found.ir), like))
    elif share.how in (How.READS_ARRAY, How.WRITES_ARRAY, How.RELAYS) and isinstance(found, Arr | Growable | Opaque):
        yield found


def _owner(share: Share, shared: dict[Any, Any], copied: Sequence[Obj]) -> Any:
    """Of what the call assigns: an object, or the `Place` itself."""
    if share.how is How.ASSIGNS and not share.path:
        return share.key
    owners = {How.ASSIGNS: shared, How.ASSIGNS_IN_COPY: dict(enumerate(copied))}
    owner = owners.get(share.how, {}).get(share.where)
    return owner if isinstance(owner, Obj) and (owner.cls is not list or share.key == ITEMS) else None


def _is_unsynchronised(obj: Obj) -> bool:
    """An imitation reaches Python as another kind of object, and no new list can replace part of a list of lists."""
    items = obj.fields.get(ITEMS) if obj.cls is list else None
    is_nested = isinstance(items, Growable) and (items.shared or _holds_objects(items.element))
    return is_nested or as_seen(obj.cls) is not obj.cls


def _holds_objects(template: Template) -> bool:
    return isinstance(template, Fresh) or any(map(_holds_objects, inner_templates(template)))


def _take_back(cx: Interpreter, owner: Any, key: Any, value: Any) -> None:
    if isinstance(value, Either) and UNCHANGED in value.variants:
        cx.split(value, lambda variant: _take_back(cx, owner, key, variant))
    elif value is not UNCHANGED and isinstance(owner, Obj):
        cx.heap.write(owner, key, value)
    elif value is not UNCHANGED:
        cx.write_place(owner, value)


def _throw_what_it_raised(cx: Interpreter, classes: Sequence[type], *results: Value) -> None:
    for position, cls in enumerate(classes):
        raised = Raised(Opaque(results[1], cls), cx.b.site.span)
        cx.branch(cx.b.op("eq", results[0], position), lambda raised=raised: cx.throw(raised), lambda: None)  # type: ignore[misc]


def observe(cx: Interpreter, value: Num, refusal: CompileError) -> int:
    """An integer that nothing known when compiling determines, taken to be what it was in the last run."""
    question: Question = cx.b.site.span, None
    expected: int | None = cx.expected(question)

    def note(seen: int) -> list[Any]:
        raise NewType({question: seen}, refusal)

    call = HostCall("observe", int, note, refusal, Effect.RESTARTS, is_untyped=expected is None)
    _stop_if(cx, cx.ir(True) if expected is None else cx.b.op("ne", value.ir, expected), call, value.ir)
    assert expected is not None
    return expected


def can_rule_out(cx: Interpreter, rare: Value, what: str = "rare") -> bool:
    """True until a run meets the `rare` condition, which stops it to be compiled again."""
    question = cx.b.site.span, Known.of(what)
    if cx.parallel or cx.expected(question) is not None:  # Threads cannot call Python.
        return False
    refusal = CompileError("adlab cannot differentiate a test")

    def note(_: bool) -> list[Any]:
        raise NewType({question: _RARE}, refusal)

    _stop_if(cx, rare, HostCall("observe", bool, note, refusal, Effect.RESTARTS), rare)
    return True


def _stop_if(cx: Interpreter, condition: Value, call: HostCall, observed: Value) -> None:
    def stop() -> None:
        cx.b.emit("host", [observed], call=call)
        raise Diverged

    cx.branch(condition, stop, lambda: None)


def name_of(function: Any) -> str:
    inner = getattr(function, "function", None) or getattr(function, "code", None) or function
    name = getattr(inner, "__qualname__", None) or getattr(inner, "__name__", None) or getattr(inner, "name", None)
    return name if isinstance(name, str) and not isinstance(inner, Opaque) else python_type(inner).__name__
