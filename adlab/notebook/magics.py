"""`%%grad` and `%grad`."""

from __future__ import annotations

import ast
import inspect
import keyword
import re
from dataclasses import dataclass
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, magics_class, needs_local_scope, no_var_expand
from IPython.display import display

from adlab.api.checking import check
from adlab.api.compiled import Gradient, grad
from adlab.api.zeros import describe_zeros, silent_zeros
from adlab.notebook.cells import only_user_frames, parse_cell
from adlab.notebook.explanation import Explanation
from adlab.notebook.recording import Recording, compile_only, record
from adlab.notebook.stages import STAGES

_OPTION = re.compile(r"\s*--(?:(quiet|check)(?!\S)|(wrt|name|stage)(?:\s+|=)([^\s,-][^\s,]*(?:\s*,\s*[^\s,]+)*))")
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
    if (line := line.strip()).startswith("--"):
        raise UsageError(f"`{line.split()[0]}` is not an option, or lacks its value: see `%%grad?`")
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
        --name NAME    the name to bind instead of `grad_<function>`
        --stage STAGE  the stage that the explorer opens on: source, typed, activity, tape,
                       augmented, reverse or llvm
        --check        also compare the gradient with finite differences, as `adlab.check` does
        --quiet        bind the gradient and show nothing
        """
        options, rest = parse_options(line)
        if cell is not None and rest and not rest.startswith("#"):
            raise UsageError(f"`%%grad` takes only options on its line: make `{rest}` the cell's last line")
        tree, filename = parse_cell(self.shell, rest if cell is None else cell)
        last = tree.body[-1] if tree.body else None
        call = last.value if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call) else None
        defined = [statement.name for statement in tree.body if isinstance(statement, ast.FunctionDef)]
        if call is None and options.check:
            raise UsageError("`--check` needs arguments to check at: end the cell with an example call")
        if call is None and not defined:
            raise UsageError(
                "there is nothing to differentiate: define a function, or end with a call such as `f(1.0)`"
            )
        namespace = self.shell.user_ns
        with only_user_frames(self.shell):
            statements = ast.Module(tree.body[:-1] if call else tree.body, [])
            exec(self.shell.compile(statements, filename, "exec"), self.shell.user_global_ns, namespace)
            if call is None:
                self._without_example(namespace[defined[-1]], defined[-1], options)
                return
            code = self.shell.compile(_without_calling(call), filename, "eval")
            function, (args, kwargs) = eval(code, self.shell.user_global_ns, local_ns or namespace)
            written = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
            gradient = self._bind(function, written or getattr(function, "__name__", ""), options)
            if options.check:  # First, because the call may change its arguments.
                print(check(function, *args, argnums=_argnums(function, options.wrt), **kwargs))
            if options.quiet:
                gradient(*args, **kwargs)
            else:
                _show(function, record(gradient, args, kwargs, on_copies=False), options.stage)

    def _bind(self, function: Any, written: str, options: Options) -> Gradient:
        name = options.name or f"grad_{written}"
        if not name.isidentifier() or name == "grad_":
            raise UsageError("this function has no name to bind its gradient under: give one with `--name`")
        gradient = self.shell.user_ns[name] = grad(function, _argnums(function, options.wrt))
        return gradient

    def _without_example(self, function: Any, written: str, options: Options) -> None:
        gradient = self._bind(function, written, options)
        if options.quiet:
            return
        required = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
        recording = None
        if all(_is_positional(p) and any(p.annotation == kind for kind in _EXAMPLES) for p in required):
            defaults = [p.default for p in _positional(function)[len(required) :]]
            recording = compile_only(gradient, (*(_EXAMPLES[p.annotation] for p in required), *defaults))
        if recording is not None and recording.program.call.specialisation.outcome is not None:
            _show(function, recording, options.stage)
        else:
            print(
                f"{options.name or f'grad_{written}'} will compile at its first call. "
                f"To see the stages, end the cell with an example call of {written}."
            )


def _show(function: Any, recording: Recording, stage: str) -> None:
    print(recording.report)
    if zeros := silent_zeros(function, recording.version, recording.wrt):
        print(describe_zeros(zeros))
    display(Explanation(function, recording, stage))  # type: ignore[no-untyped-call]


def _without_calling(call: ast.Call) -> ast.Expression:
    """`f(a, k=b)` becomes an expression for `f, ((a,), {"k": b})`, whose parts keep their places in the cell."""
    collect = ast.parse("lambda *args, **kwargs: (args, kwargs)", mode="eval").body
    pair = ast.Tuple([call.func, ast.Call(collect, call.args, call.keywords)], ast.Load())
    for node in (pair, pair.elts[1], *ast.walk(collect)):
        ast.copy_location(node, call)
    return ast.Expression(pair)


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
