"""The typed program made ready for AD, function by function. A caller is redone only if a callee's effects changed."""

from __future__ import annotations

import functools
from dataclasses import replace

from adlab.analysis.alias import EFFECTS
from adlab.ir.core import Function
from adlab.ir.rewrite import Redirector, linked, linked_throughout
from adlab.pipeline.optimise import optimise_before_ad
from adlab.support.compile_log import Step, working

_PRIMAL, _OPTIMISED = "primal", "optimised"


def before_ad(typed: Function) -> Function:
    """`primal_of`, with no links, for a transform that looks into callees."""
    return linked_throughout(primal_of(typed))


def primal_of(typed: Function) -> Function:
    """The function and all that it calls, simplified, and with array expressions fused into loops."""
    if _PRIMAL not in typed.made:
        members = typed.recursion() or [typed]
        primals = {callee: primal_of(callee) for f in members for callee in f.callees() if callee not in members}
        candidates = () if typed.is_recursive() else typed.earlier(_OPTIMISED)
        if (reused := next(filter(None, (_relinked(typed, *pair) for pair in candidates)), None)) is None:
            _optimise(members, primals)
        else:
            typed.made[_PRIMAL] = reused
    primal: Function = typed.made[_PRIMAL]
    return primal


def _relinked(typed: Function, earlier: Function, primal: Function) -> Function | None:
    """`primal` was made from `earlier`, which has the same body as `typed`."""
    changes = typed.changes_since(earlier)
    if changes is None:
        return None
    olds = set(map(primal_of, earlier.callees()))
    if len(olds) < len(earlier.callees()):  # They shared a primal, so its calls cannot be sent different ways.
        return None
    links = {primal_of(old): primal_of(new) for old, new in changes.items()}
    # A loop that was outlined into a function of its own would go on calling the old callee.
    outlined = set(primal.callees()) - olds
    if any(function.callees() for function in outlined) or any(EFFECTS[a] != EFFECTS[b] for a, b in links.items()):
        return None
    return primal.relinked(links)


def _optimise(members: list[Function], primals: dict[Function, Function]) -> None:
    """The members of a recursion call each other, so all are copied before any is optimised."""
    copies = {typed: replace(typed, links={}) for typed in members}
    with working(Step.OPTIMISING, members[0].qualname):
        for typed, copy in copies.items():
            copy.body = Redirector(primals | copies).run(linked(typed)).body
            if (pullback := typed.pullback) is not None:
                copy.pullback = functools.cache(lambda pullback=pullback: before_ad(pullback()))
            if (precondition := typed.precondition) is not None:
                copy.precondition = functools.cache(
                    lambda used, given=precondition: (f := given(used)) and before_ad(f)
                )
        for copy in copies.values():
            copy.body = optimise_before_ad(copy).body
    for typed, copy in copies.items():
        typed.made[_PRIMAL] = copy
        typed.earlier(_OPTIMISED).appendleft((typed, copy))
