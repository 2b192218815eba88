"""Everything that the compiler made for one kind of call."""

from __future__ import annotations

from collections.abc import Sequence

from adlab.ad.gradient import GradientProgram, gradient_program
from adlab.ad.prepare import has_derivatives
from adlab.backend.native import NativeProgram
from adlab.ir.core import Function
from adlab.ir.types import Array, List, Scalar, Type
from adlab.passes.alias import EFFECTS
from adlab.pipeline.optimise import after_ad, before_ad
from adlab.pipeline.threads import with_threads
from adlab.pipeline.typing_stage import TypedCall


def is_real(type_: Type) -> bool:
    return (
        is_real(type_.element) if isinstance(type_, Array | List) else isinstance(type_, Scalar) and type_.kind == "f"
    )


class Program:
    """`typed` is the front end's function, `primal` is that made ready for AD, and `gradient` is AD's output."""

    def __init__(self, call: TypedCall, wrt: Sequence[int] | None) -> None:
        """`wrt` are the positions of the IR parameters to differentiate by; None compiles the primal alone."""
        self.call = call
        self.typed = call.specialisation.function
        self.primal = before_ad(self.typed)
        self.gradient: GradientProgram | None = None
        if wrt is not None:
            self.gradient = gradient_program(self.primal, wrt, None if call.specialisation.outcome is None else 0)
        self.main = self.primal if self.gradient is None else self.gradient.function
        self.written = sorted({position for position, kind in EFFECTS[self.primal].writes if kind is Array})
        """The parameters whose arrays it may write to."""
        ops = (op for function in self.main.reachable() for op in function.body.walk())
        hosts = [op.attrs["call"] for op in ops if op.name == "host"]  # The reverse pass has some, in user rules.
        self.calls_python = any(not call.pure or call.writes_arrays for call in hosts)
        takes_lists = any(isinstance(param.type, List) for param in self.primal.body.params)
        # Zero times infinity must be zero, but testing every product is slow. Leaving the tests out can
        # only turn a result into NaN, so a program that can be run twice starts without them.
        self.guarded = wrt is not None and bool(self.written or self.calls_python or takes_lists)
        self.guarded |= has_derivatives(self.primal)  # There a NaN may never come out, and yet steer a branch.
        self.is_draft = any(call.is_untyped for call in hosts)
        """It will most likely stop to learn a type and be thrown away, so it is not worth optimising yet."""
        self.native = self._compile()

    def _compile(self) -> NativeProgram:
        def native(function: Function) -> NativeProgram:
            return NativeProgram(function, after_ad(function, self.guarded, self.is_draft), self.guarded, self.is_draft)

        return native(with_threads(self.main, native))

    def guard_products(self) -> None:
        self.guarded = True
        self.native = self._compile()

    def optimise(self) -> None:
        self.is_draft = False
        self.native = self._compile()
