"""Local clean-up: folding, shared subexpressions and loads, and branches that are decided."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from adlab.ir.core import Block, Const, Function, Op, Value
from adlab.ir.ops import may_write
from adlab.ir.rewrite import Rewriter
from adlab.passes.dead import drop_dead


def simplify(function: Function) -> Function:
    return drop_dead(Simplifier().run(function))


class Simplifier(Rewriter):
    """The builder folds and shares pure ops. This adds what needs to know about regions or memory."""

    def __init__(self) -> None:
        super().__init__()
        self._loaded: dict[tuple[Value, ...], Value] = {}

    def copy_block(self, block: Block) -> Block:
        with self.load_scope():
            return super().copy_block(block)

    @contextmanager
    def load_scope(self) -> Iterator[None]:
        """Loads made inside a region cannot be reused after it."""
        outside = dict(self._loaded)
        yield
        self._loaded = outside

    def forget_loads_if_written(self, op: Op) -> None:
        if self._loaded and may_write(op):
            self._loaded = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        args = self.values(op.args)
        if op.name == "load":
            place = tuple(args)
            if place not in self._loaded:
                (self._loaded[place],) = self.copy(op)
            return [self._loaded[place]]
        if op.name == "check":
            self.b.check(args[0], op.attrs["error"], *args[1:])
            return ()
        if op.name == "if" and isinstance(args[0], Const):
            return self.splice(op.blocks[0 if args[0].value else 1])
        self.forget_loads_if_written(op)
        results = self.copy(op)
        if op.name == "if":
            then, otherwise = self.b.block.ops[-1].blocks
            return [a if a == b else r for r, a, b in zip(results, then.results, otherwise.results, strict=True)]
        return results
