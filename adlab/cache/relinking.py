"""After an edit, a function whose callee changed keeps its body, and is only linked to the new callee.

Such a twin is a `Function` like any other, so a pass need know nothing of this. Its body is copied, with the new
callees written in, when somebody first asks for it. For most twins nobody does, since what was made from the original
is reused.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, TypeVar

from adlab.analysis.summaries import Summaries
from adlab.ir.core import Block, Function, Op
from adlab.ir.rewrite import Redirector, rewrite_program
from adlab.support.side_table import SideTable

T = TypeVar("T")
_MOST_EARLIER = 4
_earlier: SideTable[Function, dict[Hashable, deque[Any]]] = SideTable(
    lambda _: defaultdict(lambda: deque(maxlen=_MOST_EARLIER))
)


class _Twin(Function):
    original: Function
    links: Mapping[Function, Function]
    """For each callee of the original that has been replaced, its replacement."""

    def __new__(cls, **parts: Any) -> Any:
        """`dataclasses.replace` comes here, and what a pass makes from a twin is a plain function."""
        return Function(**parts)

    @staticmethod
    def of(original: Function, links: Mapping[Function, Function]) -> _Twin:
        twin = object.__new__(_Twin)
        vars(twin).update({f.name: getattr(original, f.name) for f in fields(Function) if f.init and f.name != "body"})
        twin.original, twin.links = original, links
        return twin

    @cached_property
    def body(self) -> Block:  # type: ignore[override]
        return Redirector(self.links).copy_block(self.original.body)

    @cached_property
    def plain(self) -> Function:
        return replace(self)

    def survey(self, question: Callable[[Block], T]) -> T:
        return self.original.survey(question)

    def calls(self) -> list[Function]:
        return [self.links.get(callee, callee) for callee in self.original.calls()]

    def callees(self) -> list[Function]:
        return list(dict.fromkeys(wiring(self).values()))

    def is_recursive(self) -> bool:
        return False  # A recursion is compiled again whole, and never relinked.


def original(function: Function) -> Function:
    """The function whose very ops the later stages were made from. The explorer follows those from stage to stage."""
    return function.original if isinstance(function, _Twin) else function


def wiring(function: Function) -> dict[Function, Function]:
    """For each callee of its `original`, the function that it calls there."""
    links = function.links if isinstance(function, _Twin) else {}
    return {named: links.get(named, named) for named in original(function).callees()}


def callee_at(function: Function, call: Op) -> Function:
    """For a call in the body of its `original`."""
    named: Function = call.attrs["callee"]
    return function.links.get(named, named) if isinstance(function, _Twin) else named


def relinked(function: Function, replacements: Mapping[Function, Function]) -> Function:
    """The same code, calling other functions that take and return the same."""
    before = wiring(function)
    after = {named: replacements.get(old, old) for named, old in before.items()}
    if after == before:
        return function
    links = {named: new for named, new in after.items() if new is not named}
    return _Twin.of(original(function), links) if links else original(function)


def changes_between(old: Function, new: Function) -> dict[Function, Function] | None:
    """For two functions with one `original`: the replacements that would relink `old` to `new`, if there are such."""
    pairs = set(zip(wiring(old).values(), wiring(new).values(), strict=True))
    return {was: now for was, now in pairs if was is not now} if len(pairs) == len(old.callees()) else None


def plain(function: Function) -> Function:
    """The same function as its own `original`, for a stage that is made from it anew."""
    return function.plain if isinstance(function, _Twin) else function


def plain_throughout(main: Function) -> Function:
    return rewrite_program(main, Redirector, lambda function: isinstance(function, _Twin))


def inherit_summary(function: Function, summaries: Summaries[T]) -> None:
    """A twin has its original's summary if its callees have theirs. This saves copying and analysing its body."""
    is_known = isinstance(function, _Twin) and function.original in summaries
    if is_known and all(summaries[was] == summaries[now] for was, now in wiring(function).items()):
        summaries[function] = summaries[original(function)]


def earlier(function: Function, kind: Hashable) -> deque[Any]:
    """The last few things of one kind that were made from this body, under any links, so that undoing is cheap."""
    return _earlier[original(function)][kind]
