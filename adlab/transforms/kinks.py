"""Chooses what a transform does about kinks: it marks them, until a run has stopped at one. See `ad/kinks.py`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from adlab.ad.drivers.interface import AtKinks, active_ends
from adlab.ad.drivers.two_sided import two_sided
from adlab.ad.kinks import Signal, active_kinks, has_kinks, mark_kinks
from adlab.ir.core import Function, Site
from adlab.ir.errors import CompileError
from adlab.library.core import Cx
from adlab.values.profile import NewType, Question, Topic

_AT_A_KINK: Question = None, Topic("kink")


def at_kinks(cx: Cx) -> AtKinks:
    way: int = max(cx.expected(_AT_A_KINK) or [0])
    return _WAYS[way]


def _signal(way: int) -> NewType:
    """Only an export shows its message, since that cannot compile again."""
    problem = "this second derivative is taken exactly at a kink: export it with such a point as its example"
    return NewType({_AT_A_KINK: (way,)}, CompileError(problem))


_AT_A_TIE, _AT_A_PRIMITIVE = Signal(partial(_signal, 1)), Signal(partial(_signal, 2))


def _marked(primal: Function, wrt: Sequence[int], outputs: Sequence[int], _: Site) -> Function:
    if not has_kinks(primal):
        return primal
    return mark_kinks(primal, active_kinks(primal, *active_ends(primal, wrt, outputs)), _AT_A_TIE)


_WAYS: list[AtKinks] = [_marked, partial(two_sided, signal=_AT_A_PRIMITIVE), two_sided]
"""Each costs more than the one before, which stops the run if it will not do."""
