"""The base of IR-to-IR passes: copy a function op by op, leaving the original untouched."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from adlab.ir.builder import Builder
from adlab.ir.core import Block, Const, Function, Op, Role, Value


class Rewriter:
    """Override `rewrite` to replace ops. A value that `mapping` lacks stands for itself."""

    def __init__(self, builder: Builder | None = None, role: Role | None = None) -> None:
        self.b = builder or Builder(Block())
        self.mapping: dict[Value, Value] = {}
        self.role = role

    def run(self, function: Function) -> Function:
        return replace(function, body=self.copy_block(function.body))

    def value(self, old: Value) -> Value:
        return self.mapping.get(old, old)

    def values(self, old: Iterable[Value]) -> list[Value]:
        return [self.mapping.get(value, value) for value in old]

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.mapping[before] = after
            if before.name and not after.name and not isinstance(after, Const):
                after.name = before.name

    def copy_block(self, block: Block) -> Block:
        with self.b.inside(Block([Value(p.type, p.name) for p in block.params], mirrors=block.mirrors)) as new:
            new.results = self.splice(block, new.params)
        return new

    def splice(self, block: Block, args: Sequence[Value] = ()) -> list[Value]:
        """Rewrite the block's ops into the current block, and return what it yields."""
        self.bind(block.params, args)
        for op in block.ops:
            self.visit(op)
        return self.values(block.results)

    def visit(self, op: Op) -> None:
        self.b.site = op.derived_site(self.role)
        self.bind(op.results, self.rewrite(op))

    def rewrite(self, op: Op) -> Sequence[Value]:
        """Emit what replaces `op`, and return the values that replace its results."""
        return self.copy(op)

    def copy(self, op: Op, **changes: Any) -> Sequence[Value]:
        args, attrs = self.values(op.args), op.attrs | changes
        if op.effects.is_pure:
            return [self.b.pure(op.name, args, op.result.type, **attrs)]
        blocks = [self.copy_block(block) for block in op.blocks]
        return self.b.emit(op.name, args, [result.type for result in op.results], blocks, **attrs).results


class Redirector(Rewriter):
    """Copies a function so that it calls the `copies` of its callees."""

    def __init__(self, copies: Mapping[Function, Function], role: Role | None = None) -> None:
        super().__init__(role=role)
        self.copies = copies

    def rewrite(self, op: Op) -> Sequence[Value]:
        callee: Any = op.attrs.get("callee")
        return self.copy(op, callee=self.copies[callee]) if callee in self.copies else self.copy(op)


def rewrite_program(
    main: Function,
    rewriter: Callable[[Mapping[Function, Function]], Redirector],
    needs_it: Callable[[Function], bool] = lambda _: True,
) -> Function:
    """Rewrites the functions that need it and their callers. The rest stay, and so does all that was made from them."""
    every = main.reachable()
    changing = set(filter(needs_it, every))
    while callers := {f for f in every if f not in changing and not changing.isdisjoint(f.callees())}:
        changing |= callers
    copies = {function: replace(function) if function in changing else function for function in every}
    for function in filter(changing.__contains__, every):
        copies[function].body = rewriter(copies).run(function).body
    return copies[main]
