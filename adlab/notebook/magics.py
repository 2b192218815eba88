"""`%%grad` and `%grad`."""

from __future__ import annotations

import ast
import functools
import inspect
import keyword
import re
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, needs_local_scope, no_var_expand
from IPython.display import display

from adlab.api.checking import check, copied
from adlab.api.compiled import Gradient, grad
from adlab.api.probes import Point
from adlab.api.zeros import describe_zeros, silent_zeros
from adlab.notebook.cells import only_user_frames, parse_cell, span_in_cell
from adlab.notebook.example import defined_functions, example_of, without_calling
from adlab.notebook.explanation import Explanation
from adlab.notebook.following import FollowingGradient
from adlab.notebook.hidden import hidden_by_zeros
from adlab.notebook.views.recording import Recording, compile_only, record
from adlab.notebook.views.stages import STAGES

_OPTION = re.compile(r"\s*--(?:(quiet|check)(?!\S)|(wrt|name|stage)(?:\s+|=)([^\s,-][^\s,]*(?:\s*,\s*[^\s,]+)*))")
_MEASURING_MAGIC = re.compile(r"\s*%%(time|prun|capture)(?!\S)(.*)\n")
_EXAMPLES = {inspect.Parameter.empty: 1.0, float: 1.0, "float": 1.0, int: 1, "int": 1}


@dataclass
class Options:
    wrt: str = ""
    name: str = ""
    stage: str = "typed"
    check: bool = False
    quiet: bool = False


def parse_options(line: str) -> tuple[Options, str]:
    """The options, and the rest of the line. That is Python, so a shell's rules for quotes would spoil it."""
    options = Options()
    while match := _OPTION.match(line):
        setattr(options, match[1] or match[2], True if match[1] else match[3])
        line = line[match.end() :]
    if re.match(r"--|-[a-z]+(?!\S)", line := line.strip()):
        raise UsageError(
            f"`{line.split()[0]}` is not an option, or lacks its value: "
            "they are --wrt a,b  --name NAME  --stage STAGE  --check  --quiet"
        )
    if options.stage not in STAGES:
        raise UsageError(f"there is no stage `{options.stage}`: choose from {', '.join(STAGES)}")
    if options.name and (not options.name.isidentifier() or keyword.iskeyword(options.name)):
        raise UsageError(f"`{options.name}` cannot be the name of a variable")
    return options, line


@magics_class
class GradMagics(Magics):
    shell: Any

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def grad(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> None:
        """Differentiate a function, bind `grad_<function>`, and show each stage of the compilation.

        Usage::

            %%grad [options]
            def loss(theta, data):
                ...

            loss(theta0, data)

            %grad [options] loss(theta0, data)

        The cell runs as ordinary Python, so `loss` stays a plain function. Its last line, a call, names
        the function to differentiate and gives example arguments. The function may come from an earlier
        cell or an import. The call is made once, by the compiled gradient.

        With no such line, the last function that the cell defines is taken, and is not called. If its
        parameters are unannotated or annotated `float`, the stages for floats are shown. It compiles
        for other types at the first call.

        Options:

        --wrt a,b      the parameters to differentiate by; by default, the first
        --name NAME    the name to bind instead of `grad_<function>`. That one follows the function
                       when it is defined again; this one keeps the definition that it has now
        --stage STAGE  the stage that the explorer opens on: source, typed, activity, tape,
                       augmented, reverse or llvm
        --check        also compare the gradient with finite differences, as `adlab.check` does
        --quiet        bind the gradient and show nothing
        """
        options, rest = parse_options(line)
        if cell is not None and rest and not rest.startswith("#"):
            advice = "separate names with commas" if options.wrt and rest.split()[0].isidentifier() else ""
            raise UsageError(
                f"`%%grad` takes only options on its line: {advice or f'make `{rest}` the last line of the cell'}"
            )
        if cell is not None and (inner := _MEASURING_MAGIC.match(cell)):  # It means the same above `%%grad` or below.
            self.shell.run_cell_magic(inner[1], inner[2].strip(), f"%%grad {line}\n{cell[inner.end() :]}")
            return
        if cell is None and not rest:
            raise UsageError("there is nothing to differentiate: write `%grad f(1.0)`, or `%%grad` for a whole cell")
        try:
            tree, filename = parse_cell(self.shell, rest if cell is None else cell)
        except SyntaxError as error:  # IPython shows every frame of one of these, whatever it is asked.
            raise error.with_traceback(None) from None
        example, defined = example_of(tree), defined_functions(tree)
        if not isinstance(example, ast.Call) and options.check:
            raise UsageError("`--check` needs arguments to check at: end the cell with an example call")
        if example is None and not defined:
            raise UsageError(
                "there is nothing to differentiate: define a function, or end with a call such as `f(1.0)`"
            )
        namespace = self.shell.user_ns

        def evaluate(expression: ast.Expression) -> Any:
            code = self.shell.compile(expression, filename, "eval")
            return eval(code, self.shell.user_global_ns, local_ns or namespace)

        def look_up(node: ast.expr) -> Callable[[], Any] | None:
            """How to find the function again, if the default name is bound and a global name leads to it."""
            first, *path = ast.unparse(node).split(".")
            is_global = local_ns is None or local_ns is namespace or first not in local_ns
            is_followed = not options.name and is_global and all(map(str.isidentifier, (first, *path)))
            return functools.partial(_find, namespace, first, path) if is_followed and first in namespace else None

        with only_user_frames(self.shell, span_in_cell(example, filename) if example else None):
            statements = ast.Module(tree.body[:-1] if example else tree.body, [])
            exec(self.shell.compile(statements, filename, "exec"), self.shell.user_global_ns, namespace)
            named: ast.expr
            if example is None:
                function, named, written = namespace[defined[-1]], ast.Name(defined[-1]), defined[-1]
            elif isinstance(example, ast.Call):
                function, (args, kwargs) = evaluate(without_calling(example))
                named, written = example.func, _name_in(example.func, function)
            else:
                function = evaluate(ast.Expression(example))
                named, written = example, _name_in(example, function)
            gradient = self._bind(function, written, options, look_up(named))
            if isinstance(example, ast.Call):
                self._with_example(gradient, written, options, args, kwargs)
            else:
                self._without_example(gradient, written, options)

    @line_magic("%grad")  # type: ignore[arg-type]
    def misplaced(self, line: str) -> None:
        """IPython looks for this when `%%grad` is not a cell's first line."""
        raise UsageError("`%%grad` must be the first line of its cell, above any comment or import")

    def _with_example(
        self, gradient: Gradient, written: str, options: Options, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        function = gradient._function
        _require_arguments(function, written, args, kwargs)
        at_entry = copied((args, kwargs)) if options.check else None  # The call may change its arguments.
        try:
            if options.quiet:
                gradient(*args, **kwargs)
            else:
                _show(function, record(gradient, args, kwargs, on_copies=False), options)
        except TypeError as error:
            if str(error).startswith("cannot differentiate by") and not options.wrt and len(args) + len(kwargs) > 1:
                error.args = (f"{error}; or choose another parameter with `--wrt`",)
            raise
        if at_entry is not None:  # Last, or the cell would report as reused what the check had just compiled.
            print(check(function, *at_entry[0], argnums=_argnums(function, options.wrt), **at_entry[1]))

    def _bind(self, function: Any, written: str, options: Options, find: Callable[[], Any] | None) -> Gradient:
        name = options.name or f"grad_{written}"
        if not name.isidentifier() or name == "grad_":
            raise UsageError("this function has no name to bind its gradient under: give one with `--name`")
        argnums = functools.partial(_argnums, wrt=options.wrt)
        is_found = find is not None and find() == function  # A property may make a new function each time.
        gradient = FollowingGradient(find, argnums) if find and is_found else grad(function, argnums(function))
        self.shell.user_ns[name] = gradient
        return gradient

    def _without_example(self, gradient: Gradient, written: str, options: Options) -> None:
        function = gradient._function
        if options.quiet:
            return
        required = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
        recording = None
        if all(_is_positional(p) and any(p.annotation == kind for kind in _EXAMPLES) for p in required):
            defaults = [p.default for p in _positional(function)[len(required) :]]
            recording = compile_only(gradient, (*(_EXAMPLES[p.annotation] for p in required), *defaults))
        if recording is not None and recording.program.call.specialisation.outcome is not None:
            _show(function, recording, options)
        else:
            print(
                f"{options.name or f'grad_{written}'} will compile at its first call. "
                f"To see the stages, end the cell with an example call of {written}."
            )


def _show(function: Any, recording: Recording, options: Options) -> None:
    print(recording.report)
    if zeros := silent_zeros(function, recording.version, recording.wrt):
        print(describe_zeros(zeros))
    if recording.result is not None and not options.check:  # Which would say it again.
        point = Point(
            function, recording.wrt, recording.leaves, recording.version, recording.log, recording.first_adjoints
        )
        for found in hidden_by_zeros(point):
            print(found)
    display(Explanation(function, recording, options.stage))  # type: ignore[no-untyped-call]


def _find(namespace: dict[str, Any], name: str, path: list[str]) -> Any:
    if name not in namespace:
        raise NameError(f"name '{name}' is not defined")
    return functools.reduce(getattr, path, namespace[name])


def _name_in(node: ast.expr, function: Any) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", None) or str(getattr(function, "__name__", ""))


def _require_arguments(function: Any, written: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if isinstance(function, types.FunctionType | types.MethodType):
        signature = inspect.signature(function, follow_wrapped=False)
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{error}: the example call must fit `{written}{signature}`") from None


def _is_positional(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)


def _positional(function: Any) -> list[inspect.Parameter]:
    return list(filter(_is_positional, inspect.signature(function).parameters.values()))


def _argnums(function: Any, wrt: str) -> int | tuple[int, ...]:
    if not wrt:
        return 0
    names, wanted = [parameter.name for parameter in _positional(function)], re.split(r"\s*,\s*", wrt)
    for name in wanted:
        if name not in names:
            raise UsageError(f"--wrt {name}: the positional parameters are {', '.join(names) or 'none'}")
    return names.index(wanted[0]) if len(wanted) == 1 else tuple(map(names.index, wanted))
