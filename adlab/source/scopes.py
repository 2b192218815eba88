"""Which names a function binds, shares with inner functions, and still needs at each statement."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Set
from functools import cached_property

FunctionNode = ast.FunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
FIRST_ITERABLE = "<iterable>"
_CONSUMERS = frozenset("list tuple set dict sum min max any all sorted enumerate zip map filter".split())
_WITH_SCOPE = FunctionNode | Comprehension
_LEAVES = ast.Name | ast.Constant
_NAMING = ast.FunctionDef | ast.ClassDef | ast.MatchAs | ast.MatchStar | ast.ExceptHandler


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and all below them that run in the same frame."""
    waiting = list(nodes)[::-1]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, _LEAVES):
            continue
        if isinstance(node, FunctionNode):
            inner = [*node.args.defaults, *filter(None, node.args.kw_defaults), *getattr(node, "decorator_list", ())]
        elif isinstance(node, ast.ClassDef):  # It may read any of the names in it, and binds none of them here.
            inner = [n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]
        elif isinstance(node, Comprehension):
            inner = [node.generators[0].iter, *(n.target for n in ast.walk(node) if isinstance(n, ast.NamedExpr))]
        else:
            inner = list(ast.iter_child_nodes(node))
        waiting += reversed(inner)


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    return _bound_by(own_nodes(nodes))


def _bound_by(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, _NAMING) and node.name:
            names.add(node.name)
    return names


def contains(statements: Iterable[ast.stmt], *kinds: type) -> bool:
    """A `break` or `continue` counts only if no loop among the statements takes it."""
    for node in statements:
        if isinstance(node, ast.For | ast.While):
            if contains(node.orelse, *kinds) or contains(
                node.body, *(k for k in kinds if k not in (ast.Break, ast.Continue))
            ):
                return True
        elif isinstance(node, ast.If | ast.With | ast.Match | ast.Try):
            clauses = [node, *getattr(node, "cases", ()), *getattr(node, "handlers", ())]
            blocks = (getattr(clause, part, []) for clause in clauses for part in ("body", "orelse", "finalbody"))
            if any(contains(block, *kinds) for block in blocks):
                return True
        elif isinstance(node.value if isinstance(node, ast.Expr) else node, kinds):
            return True
    return False


def as_generator_function(node: Comprehension, globals_: Set[str]) -> ast.FunctionDef:
    """A comprehension is a generator function of its first iterable. `globals_` are those declared around it."""
    item = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
    body: list[ast.stmt] = [ast.Expr(ast.Yield(item))]
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        source = ast.Name(FIRST_ITERABLE, ast.Load()) if clause is node.generators[0] else clause.iter
        body = [ast.For(clause.target, source, body, [])]
    if leaked := [n.target.id for n in ast.walk(node) if isinstance(n, ast.NamedExpr)]:
        body.insert(0, ast.Nonlocal([name for name in leaked if name not in globals_]))
        body.insert(0, ast.Global([name for name in leaked if name in globals_]))
    parameters = ast.arguments([], [ast.arg(FIRST_ITERABLE)], None, [], [], None, [])
    function = ast.FunctionDef(name="<comprehension>", args=parameters, body=body, decorator_list=[])  # type: ignore[call-overload,unused-ignore]
    return ast.fix_missing_locations(ast.copy_location(function, node))  # type: ignore[no-any-return,unused-ignore]


class Scope:
    def __init__(self, node: FunctionNode) -> None:
        self.node = node
        self.body: list[ast.stmt] = (
            node.body if isinstance(node.body, list) else [ast.copy_location(ast.Return(node.body), node.body)]
        )
        nodes = list(own_nodes(self.body))
        self.globals = {name for n in nodes if isinstance(n, ast.Global) for name in n.names}
        self.inner = {
            n: Scope(n if isinstance(n, FunctionNode) else as_generator_function(n, self.globals))
            for n in nodes
            if isinstance(n, _WITH_SCOPE)
        }
        kinds = set(map(type, nodes))
        self.is_generator = ast.Yield in kinds or ast.YieldFrom in kinds
        self.has_handlers = ast.Try in kinds or ast.With in kinds
        nonlocals = {name for n in nodes if isinstance(n, ast.Nonlocal) for name in n.names}
        parameters = {n.arg for n in ast.iter_child_nodes(node.args) if isinstance(n, ast.arg)}
        self.locals = (parameters | _bound_by(nodes)) - self.globals - nonlocals
        needed_inside = {name for scope in self.inner.values() for name in scope.unresolved}
        mentioned = {n.id for n in nodes if isinstance(n, ast.Name)}
        self.cells = self.locals & needed_inside
        self.unresolved: set[str] = (mentioned | needed_inside | nonlocals) - self.locals - self.globals
        if "super" in mentioned:
            self.unresolved.add("__class__")

    @cached_property
    def looped_over(self) -> set[ast.AST]:
        found: set[ast.AST] = set()
        for node in own_nodes(self.body):
            if isinstance(node, ast.For | Comprehension):
                found.add(node.iter if isinstance(node, ast.For) else node.generators[0].iter)
            elif isinstance(node, ast.YieldFrom):
                found.add(node.value)
        return found

    @cached_property
    def used_at_once(self) -> set[ast.AST]:
        """The expressions that a loop or a builtin takes, so that nothing else can hold their value."""
        found = set(self.looped_over)
        for node in own_nodes(self.body):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in _CONSUMERS:
                found.update(node.args)
        return found

    @cached_property
    def shown_at_once(self) -> set[ast.AST]:
        """The parts of what is printed or raised, and of longer strings."""
        found: set[ast.AST] = set()
        for node in own_nodes(self.body):
            if isinstance(node, ast.Raise) or (isinstance(node, ast.Call) and getattr(node.func, "id", "") == "print"):
                found.update(ast.walk(node))
            elif isinstance(node, ast.Assert) and node.msg:
                found.update(ast.walk(node.msg))
            elif isinstance(node, ast.FormattedValue):
                found.update(filter(None, (node.value, node.format_spec)))
        return found

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.body)


class Liveness:
    """`after[statement]` holds the variables that may be read once it ends, whether normally or by a jump.
    `at_head[loop]` holds those that may be read by a later trip, or after the loop."""

    def __init__(self, body: list[ast.stmt]) -> None:
        self.after: dict[ast.stmt, frozenset[str]] = {}
        self.at_head: dict[ast.stmt, frozenset[str]] = {}
        self._read_first: dict[ast.stmt, frozenset[str]] = {}
        self._block(body, frozenset({"<exit>", "<result>"}), frozenset())

    def _block(self, statements: list[ast.stmt], live: frozenset[str], jump: frozenset[str]) -> frozenset[str]:
        for statement in reversed(statements):
            self.after[statement] = live | jump
            live = self._before(statement, live, jump)
        return live

    def _before(self, node: ast.stmt, live: frozenset[str], jump: frozenset[str]) -> frozenset[str]:
        if isinstance(node, ast.If):
            return _reads(node.test) | self._block(node.body, live, jump) | self._block(node.orelse, live, jump)
        if isinstance(node, ast.For | ast.While):
            target = bound_names([node.target]) if isinstance(node, ast.For) else set()
            head = (
                live
                | jump
                | self._block(node.orelse, live, jump)
                | _reads(node.test if isinstance(node, ast.While) else node.target)
            )
            if node not in self._read_first:  # Once only, or each level of nesting would double the work.
                self._read_first[node] = self._block(node.body, frozenset(), frozenset())
            head |= self._read_first[node] - target
            self._block(node.body, head, head)
            self.at_head[node] = head
            return head | _reads(node.iter) if isinstance(node, ast.For) else head
        if isinstance(node, ast.With):
            return self._block(node.body, live, jump | live).union(live, *map(_reads, node.items))
        if isinstance(node, ast.Try):
            return self._try(node, live, jump)
        if isinstance(node, ast.Match):
            return live.union(_reads(node), *(self._block(case.body, live, jump) for case in node.cases))
        if isinstance(node, ast.Break | ast.Continue):
            return live | jump
        targets = node.targets if isinstance(node, ast.Assign) else []
        updated = bound_names([node]) if isinstance(node, ast.AugAssign | ast.Delete) else set()
        return live - bound_names(targets) | _reads(node) | updated

    def _try(self, node: ast.Try, live: frozenset[str], jump: frozenset[str]) -> frozenset[str]:
        """Any point of the body may jump to a handler, and any point of those to `finally`."""
        live = self._block(node.finalbody, live, jump)
        jump |= live if node.finalbody else frozenset()
        caught = jump.union(*(_reads(h) | self._block(h.body, live, jump) for h in node.handlers))
        onward = self._block(node.orelse, live, jump)
        return self._block(node.body, onward, caught) | caught


def _reads(node: ast.AST) -> frozenset[str]:
    return frozenset(n.id for n in own_nodes([node]) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))
