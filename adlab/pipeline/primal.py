"""The typed program made ready for AD, function by function. A caller is redone only if a callee's effects changed."""

from __future__ import annotations

import functools
from dataclasses import replace

from adlab.ad.activity import FLOWS
from adlab.analysis.alias import EFFECTS
from adlab.cache.relinking import changes_between, earlier, inherit_summary, plain_throughout, relinked
from adlab.ir.core import Function
from adlab.ir.rewrite import Redirector
from adlab.pipeline.optimise import optimise_before_ad
from adlab.support.compile_log import Step, working
from adlab.support.side_table import SideTable

_OPTIMISED = "optimised"


def before_ad(typed: Function) -> Function:
    """`primal_of`, for a transform, whose stages are all made anew."""
    return plain_throughout(primal_of(typed))


def primal_of(typed: Function) -> Function:
    """The function and all that it calls, simplified, and with array expressions fused into loops."""
    return _primals[typed]


def _make_primal(typed: Function) -> Function:
    members = typed.recursion() or [typed]
    primals = {callee: primal_of(callee) for f in members for callee in f.callees() if callee not in members}
    candidates = () if typed.is_recursive() else earlier(typed, _OPTIMISED)
    return next(filter(None, (_relinked(typed, *pair) for pair in candidates)), None) or _optimise(members, primals)


_primals = SideTable(_make_primal)


def _relinked(typed: Function, old: Function, primal: Function) -> Function | None:
    """`primal` was made from `old`, which has the same body as `typed`."""
    changes = changes_between(old, typed)
    if changes is None:
        return None
    olds = set(map(primal_of, old.callees()))
    if len(olds) < len(old.callees()):  # They shared a primal, so its calls cannot be sent different ways.
        return None
    links = {primal_of(was): primal_of(now) for was, now in changes.items()}
    # A loop that was outlined into a function of its own would go on calling the old callee.
    outlined = set(primal.callees()) - olds
    if any(function.callees() for function in outlined) or any(EFFECTS[a] != EFFECTS[b] for a, b in links.items()):
        return None
    twin = relinked(primal, links)
    inherit_summary(twin, EFFECTS)
    inherit_summary(twin, FLOWS)
    return twin


def _optimise(members: list[Function], primals: dict[Function, Function]) -> Function:
    """Gives the first. The members of a recursion call each other, so all are copied before any is optimised."""
    copies = {typed: replace(typed) for typed in members}
    with working(Step.OPTIMISING, members[0].qualname):
        for typed, copy in copies.items():
            copy.body = Redirector(primals | copies).run(typed).body
            if (pullback := typed.pullback) is not None:
                copy.pullback = functools.cache(lambda pullback=pullback: before_ad(pullback()))
            if (precondition := typed.precondition) is not None:
                copy.precondition = functools.cache(
                    lambda used, given=precondition: (f := given(used)) and before_ad(f)
                )
        for copy in copies.values():
            copy.body = optimise_before_ad(copy).body
    for typed, copy in copies.items():
        _primals[typed] = copy
        earlier(typed, _OPTIMISED).appendleft((typed, copy))
    return copies[members[0]]
