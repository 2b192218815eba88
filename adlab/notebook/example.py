"""What a `%%grad` cell asks for: which function, and at which arguments."""

from __future__ import annotations

import ast

from IPython.core.error import UsageError

_SHOWS = ("print", "display")


def defined_functions(tree: ast.Module) -> list[str]:
    names = []
    for statement in tree.body:
        match statement:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)], ast.Lambda()):
                names.append(name)
    return names


def example_of(tree: ast.Module) -> ast.Call | ast.Name | ast.Attribute | None:
    """The last line, if it is a call or all that the cell holds is a name. Another magic does not count."""
    last = tree.body[-1].value if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    if isinstance(last, ast.Name | ast.Attribute) and len(tree.body) == 1:
        return last
    if not isinstance(last, ast.Call):
        return None
    written, defined = ast.unparse(last.func), defined_functions(tree)
    if written == "get_ipython().run_cell_magic":
        raise UsageError("`%%grad` can share a cell only with `%%time`, `%%prun` and `%%capture`")
    if written.startswith("get_ipython()."):
        return None
    inner = [node for arg in last.args for node in ast.walk(arg) if isinstance(node, ast.Call)]
    wrapped = next((ast.unparse(call) for call in inner if ast.unparse(call.func) in defined), None)
    if written in _SHOWS or (wrapped and written.startswith(("np.", "numpy.", "math.", "sum", "float", "round"))):
        fix = "" if written in _SHOWS else f"move `{written}` into the function, and "
        raise UsageError(
            f"the last line names the function to differentiate, and that would be `{written}`: "
            f"{fix}end the cell with a bare call, such as `{wrapped or 'f(1.0)'}`"
        )
    if (plain := written.removeprefix("grad_")) in defined and written not in defined:
        raise UsageError(f"end the cell with a call of `{plain}` itself: `{written}` is for the cells that follow")
    return last


def without_calling(call: ast.Call) -> ast.Expression:
    """`f(a, k=b)` becomes an expression for `f, ((a,), {"k": b})`, whose parts keep their places in the cell."""
    collect = ast.parse("lambda *args, **kwargs: (args, kwargs)", mode="eval").body
    pair = ast.Tuple([call.func, ast.Call(collect, call.args, call.keywords)], ast.Load())
    for node in (pair, pair.elts[1], *ast.walk(collect)):
        ast.copy_location(node, call)
    return ast.Expression(pair)
