"""`jvp`, `jacobian`, `hessian` and `hvp`, and `grad` inside compiled code.

Each is an intrinsic: it types the function, runs AD on the IR, and emits a call to the result. So they nest,
and calling one from Python is just compiling a function that uses it.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from adlab.ad.drivers.jacobian import FEW_COLUMNS
from adlab.ad.drivers.jacobian import jacobian as jacobian_program
from adlab.ad.drivers.jvp_vjp import pull_back, push_forward, tangents_only
from adlab.api.compiled import Argnums, Gradient, Jit, grad, jit, value_and_grad
from adlab.api.pullbacks import vjp as vjp
from adlab.boundary.from_python import Place
from adlab.frontend.control_flow import list_items
from adlab.ir.core import Const
from adlab.ir.errors import CompileError
from adlab.ir.types import List
from adlab.library.core import Cx, static
from adlab.pipeline.typing_stage import Call, Returns, _as_objective
from adlab.transforms.staging import Body, StagedCall, short_name, whole_result
from adlab.transforms.structure import Structure, wrap
from adlab.values import registry
from adlab.values.abstract import Arr, Growable, Partial, python_type
from adlab.values.registry import implements, storing_intrinsic


def _positions(cx: Cx, argnums: Any, count: int) -> tuple[list[int], bool]:
    """The positions that `argnums` names, and whether it names just one, rather than a tuple."""
    known = cx.call(static, argnums, "argnums")
    listed = known if isinstance(known, tuple) else (known,)
    if not all(isinstance(position, int) for position in listed):
        cx.fail(TypeError(f"argnums must be an int or a tuple of ints, not {known!r}"))
    if not all(-count <= position < count for position in listed):
        cx.fail(TypeError(f"argnums={known} needs more positional arguments than the {count} that were given"))
    return [position % count for position in listed], not isinstance(known, tuple)


def _stage(
    cx: Cx, function: Any, args: Sequence[Any], kwargs: dict[str, Any], positions: Sequence[int], body: Body
) -> StagedCall:
    for position in positions:
        if not Structure(cx, args[position]).positions:
            value = args[position]
            what = f"an array of {value.element}" if isinstance(value, Arr) else f"a `{python_type(value).__name__}`"
            advice = "x.astype(float)" if isinstance(value, Arr) else "float(x)"
            cx.fail(
                TypeError(f"cannot differentiate by argument {position}, which is {what}: convert it with `{advice}`")
            )
    return StagedCall(cx, function, args, kwargs, list(dict.fromkeys(positions)), body)


def _select(per_argument: Sequence[Any], positions: Sequence[int], is_single: bool) -> Any:
    by_position = dict(zip(dict.fromkeys(positions), per_argument, strict=True))
    return by_position[positions[0]] if is_single else tuple(by_position[k] for k in positions)


def _objective(cx: Cx, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return _as_objective(cx, cx.call(function, *args, **kwargs), Returns.SCALAR)


def _objective_and_aux(cx: Cx, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return _as_objective(cx, cx.call(function, *args, **kwargs), Returns.SCALAR_AND_AUX)


@storing_intrinsic
def _gradient_at(
    cx: Cx, function: Any, argnums: Any, has_aux: Any, with_value: bool, /, *args: Any, **kwargs: Any
) -> Any:
    positions, is_single = _positions(cx, argnums, len(args))
    has_aux = cx.static(has_aux, "has_aux")
    staged = _stage(cx, function, args, kwargs, positions, _objective_and_aux if has_aux else _objective)
    product = staged.transformed(pull_back, staged.wrt, staged.outputs(), staged.site)
    value, aux, adjoints = staged.run(product, [Const(product.body.params[-1].type, 1)])
    stream = iter(adjoints)
    gradient = _select([structure.build(stream) for structure in staged.inputs], positions, is_single)
    if with_value:
        return ((value, aux) if has_aux else value), gradient
    return (gradient, aux) if has_aux else gradient


@registry.method(Gradient, "__call__")
@storing_intrinsic
def _call_gradient(cx: Cx, gradient: Gradient, /, *args: Any, **kwargs: Any) -> Any:
    function = cx.read_place(Place.of(gradient, "_function"))
    argnums = gradient._argnums[0] if gradient._is_single else gradient._argnums
    return cx.call(_gradient_at, function, argnums, gradient._has_aux, gradient._with_value, *args, **kwargs)


def _gradient_maker(with_value: bool) -> registry.Intrinsic:
    def make(cx: Cx, function: Any = None, argnums: Any = 0, has_aux: Any = False) -> Any:
        if function is None:
            return Partial(maker, (), (("argnums", argnums), ("has_aux", has_aux)))
        return Partial(_gradient_at, (function, argnums, has_aux, with_value), ())

    maker = storing_intrinsic(make)
    return maker


implements(grad)(_gradient_maker(with_value=False))
implements(value_and_grad)(_gradient_maker(with_value=True))
implements(jit)(storing_intrinsic(lambda cx, function: function))


@storing_intrinsic
def _jvp(cx: Cx, function: Any, primals: Any, tangents: Any) -> Any:
    if not all(issubclass(python_type(values), tuple | list) for values in (primals, tangents)):
        cx.fail(TypeError("jvp takes a tuple of primals and a tuple of tangents, as in `jvp(f, (x,), (v,))`"))
    args = cx.unpack(primals)
    given = cx.unpack(tangents, len(args))
    if len(given) != len(args):
        cx.fail(TypeError(f"jvp was given {len(args)} primals but {len(given)} tangents"))
    positions = [k for k, tangent in enumerate(given) if tangent is not None]
    staged = _stage(cx, function, args, {}, positions, whole_result)
    seeds = [
        leaf
        for k, structure in zip(positions, staged.inputs, strict=True)
        for leaf in structure.match(given[k], "a tangent")
    ]
    value, _, results = staged.run(staged.transformed(push_forward, staged.wrt, staged.outputs(), staged.site), seeds)
    return value, Structure(cx, value, "fc").build(iter(results))


@storing_intrinsic
def _hvp_at(cx: Cx, function: Any, x: Any, v: Any, /, *rest: Any, **kwargs: Any) -> Any:
    gradient = Partial(_gradient_at, (function, 0, False, False), ())
    staged = _stage(cx, gradient, (x, *rest), kwargs, [0], whole_result)
    seeds = staged.inputs[0].match(v, "the vector")
    _, _, results = staged.run(staged.transformed(tangents_only, staged.wrt, staged.outputs(), staged.site), seeds)
    return staged.inputs[0].build(iter(results))


def _rows(cx: Cx, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A list that was grown has no fixed structure for a Jacobian to follow, so it counts as an array."""
    result, _ = whole_result(cx, function, args, kwargs)
    return (cx.call(np.asarray, result) if isinstance(list_items(result), Growable) else result), None


@storing_intrinsic
def _jacobian_at(cx: Cx, function: Any, argnums: Any, prefers_columns: bool, /, *args: Any, **kwargs: Any) -> Any:
    positions, is_single = _positions(cx, argnums, len(args))
    staged = _stage(cx, function, args, kwargs, positions, _rows)
    outputs, ends = staged.outputs("f"), (*staged.function.body.params, *staged.function.body.results)
    if outputs != staged.outputs("fc"):
        cx.fail(TypeError("a Jacobian needs real results: return the real and imaginary parts separately"))
    if any(isinstance(ends[k].type, List) for k in (*staged.wrt, *outputs)):
        raise CompileError("a Jacobian cannot follow a long or growing list", hint="make it an array with `np.asarray`")
    value, _, blocks = staged.run(
        staged.transformed(jacobian_program, staged.wrt, outputs, staged.site, prefers_columns)
    )
    stream = map(wrap, blocks)
    return Structure(cx, value).arrange(
        lambda: _select([structure.arrange(lambda: next(stream)) for structure in staged.inputs], positions, is_single)
    )


@storing_intrinsic
def _hessian_at(cx: Cx, function: Any, argnums: Any, /, *args: Any, **kwargs: Any) -> Any:
    argnums = cx.call(static, argnums, "argnums")
    gradient = Partial(_gradient_at, (function, argnums, False, False), ())
    return cx.call(_jacobian_at, gradient, argnums, True, *args, **kwargs)


class Derived(Jit):
    """A compiled function that `maker(function, *options)` made, by giving an intrinsic its first arguments."""

    narrow: Callable[..., Any] | None = None
    """For a Jacobian by a small array. It has one mode instead of two, and so compiles much sooner."""

    def __init__(self, maker: Callable[..., Any], at: Callable[..., Any], function: Any, *options: Any) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not `{type(function).__name__}`")
        vars(at)["__name__"] = f"{short_name(function)}_{maker.__name__}"
        super().__init__(at, Returns.ANYTHING)
        functools.update_wrapper(self, function, updated=())
        self.recipe = maker, (function, *options)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        with suppress(TypeError, ValueError):  # The compiled call says what is wrong.
            if kwargs:  # `argnums` counts positions.
                bound = inspect.signature(self).bind(*args, **kwargs)
                args, kwargs = bound.args, bound.kwargs
        call = super()._call(args, kwargs)
        return replace(call, function=self.narrow) if self.narrow and self._has_few_columns(args) else call

    def _has_few_columns(self, args: tuple[Any, ...]) -> bool:
        position = self.recipe[1][1]
        varied = args[position] if isinstance(position, int) and 0 <= position < len(args) else None
        return isinstance(varied, np.ndarray) and varied.size <= FEW_COLUMNS


_compiled_jvp = jit(_jvp)


def jvp(function: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`function(*primals)`, and its derivative along `tangents`, by forward mode.

    Each tangent has its primal's structure; None holds that primal constant.
    """
    value, tangent = _compiled_jvp(function, primals, tangents)
    return value, tangent


def jacobian(function: Callable[..., Any], argnums: Argnums = 0) -> Derived:
    """The Jacobian, of shape `result.shape + argument.shape`, by forward or reverse mode, whichever is cheaper.

    For structures, it has the result's structure, and in place of each leaf the argument's.
    """
    made = Derived(jacobian, functools.partial(_jacobian_at, function, argnums, False), function, argnums)
    made.narrow = functools.partial(_jacobian_at, function, argnums, True)
    vars(made.narrow).update(vars(made._function))
    return made


def hessian(function: Callable[..., Any], argnums: Argnums = 0) -> Derived:
    """The Jacobian of the gradient, by forward mode over reverse."""
    return Derived(hessian, functools.partial(_hessian_at, function, argnums), function, argnums)


def hvp(function: Callable[..., Any]) -> Derived:
    """`hvp(f)(x, v, *rest)` is the Hessian of `f(x, *rest)` by `x`, times `v`. It fits SciPy's `hessp`."""
    product = Derived(hvp, functools.partial(_hvp_at, function), function)
    with suppress(TypeError, ValueError):  # It has no signature, or none that a vector fits into.
        first, *rest = inspect.signature(function).parameters.values()
        vector = inspect.Parameter("_v" if "v" in (p.name for p in (first, *rest)) else "v", first.POSITIONAL_ONLY)
        first = first.replace(kind=first.POSITIONAL_ONLY, default=first.empty)
        vars(product)["__signature__"] = inspect.Signature([first, vector, *rest])
    return product


implements(jvp)(_jvp)
implements(jacobian)(
    storing_intrinsic(lambda cx, function, argnums=0: Partial(_jacobian_at, (function, argnums, False), ()))
)
implements(hessian)(storing_intrinsic(lambda cx, function, argnums=0: Partial(_hessian_at, (function, argnums), ())))
implements(hvp)(storing_intrinsic(lambda cx, function: Partial(_hvp_at, (function,), ())))
