"""Local clean-up: folding, shared subexpressions and loads, and branches that are decided."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from adlab.ir.core import Block, Const, Function, Op, Value
from adlab.ir.ops import may_write
from adlab.ir.rewrite import Rewriter
from adlab.passes.dce import eliminate_dead_code


def simplify(function: Function) -> Function:
    return eliminate_dead_code(Simplifier().run(function))


class Simplifier(Rewriter):
    """The builder folds and shares pure ops. This adds what needs to know about regions or memory."""

    def __init__(self) -> None:
        super().__init__()
        self._loaded: dict[tuple[Value, ...], Value] = {}
        self._fixed: dict[Value, Value] = {}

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
        if op.name == "for":
            return self._loop(op)
        results = self.copy(op)
        if op.name == "if":
            then, otherwise = self.b.block.ops[-1].blocks
            return [a if a == b else r for r, a, b in zip(results, then.results, otherwise.results, strict=True)]
        return results

    def _loop(self, op: Op) -> Sequence[Value]:
        """A carried value that the body hands back unchanged is just its initial value."""
        (body,) = op.blocks
        carried = zip(body.params[1:], body.results, op.args[2:], op.results, strict=False)
        fixed = [(param, result, self.value(init)) for param, yielded, init, result in carried if yielded is param]
        self._fixed.update({param: init for param, _, init in fixed})
        known = {result: init for _, result, init in fixed}
        return [known.get(old, new) for old, new in zip(op.results, self.copy(op), strict=True)]

    def splice(self, block: Block, args: Sequence[Value] = ()) -> list[Value]:
        return super().splice(block, [self._fixed.pop(p, arg) for p, arg in zip(block.params, args, strict=True)])
