"""The explorer after an edit: the call graph, the changes, and stages that agree with a fresh compile."""

import gc
import itertools
import json
import linecache
import math
import weakref

import numpy as np
import pytest

import adlab
from adlab.notebook.views import history
from adlab.notebook.views.changes import _IR, _LLVM
from adlab.notebook.views.differences import Row, compare

HELPER = """def damp(u, k):
    for i in range(len(u)):
        u[i] = u[i] * u[i] * k
    return u[0]
"""
EDITED = HELPER.replace("u[i] * k", "np.sqrt(u[i] - 1.5) * k")
CALLERS = """def twice(v):
    return 2 * v

def middle(u):
    return twice(damp(u, 0.5))

def loss(x):
    u = x * 1.0
    return middle(u) * np.sum(u)
"""
_cell_numbers = itertools.count()


class Cells:
    """A namespace that is filled as a notebook's is."""

    def __init__(self, *cells):
        self.names = {"__name__": "__main__", "np": np, "math": math}
        for cell in cells:
            self.run(cell)

    def run(self, cell):
        filename = f"<cell-{next(_cell_numbers)}>"
        linecache.cache[filename] = len(cell), None, cell.splitlines(keepends=True), filename
        exec(compile(cell, filename, "exec"), self.names)

    def explain(self, *args, **options):
        return adlab.explain(self.names["loss"], *(args or [np.array([2.0, 1.0, 3.0])]), **options)


def ask(explanation, kind, **request):
    answer = json.loads(json.dumps(explanation._explorer.answer({"kind": kind, **request})))
    return ask(explanation, "step", command="resume") if answer.get("busy") else answer


def changed_lines(changes):
    rows = (row for function in changes["changed"] for run in function["runs"] for row in run["rows"])
    return [row["sign"] + "".join(text for text, _ in row["parts"]).strip() for row in rows if row["sign"] != " "]


@pytest.fixture
def edited():
    cells = Cells(HELPER, CALLERS)
    cells.explain()
    cells.run(EDITED)
    return cells


def test_the_call_graph_says_what_was_compiled_and_why(edited):
    calls = ask(edited.explain(), "calls")
    labels = {node["id"]: node["label"] for node in calls["graph"]["nodes"]}
    edges = {tuple(labels[end] for end in edge["ends"]) for edge in calls["graph"]["edges"]}
    assert edges == {("loss", "middle"), ("middle", "twice"), ("middle", "damp")}
    looks = {node["label"]: node["look"] for node in calls["graph"]["nodes"]}
    assert (looks["damp"], looks["twice"]) == ("compiled", "reused")
    (damp,) = (function for function in calls["functions"] if function["name"] == "damp")
    assert "because its code changed" in damp["note"] and damp["time"]


def test_recursion_is_an_edge_that_leads_back():
    cells = Cells("def loss(x, n):\n    return x if n == 0 else x * loss(x, n - 1)")
    assert [edge["ends"] for edge in ask(cells.explain(2.0, 3), "calls")["graph"]["edges"]] == [["0", "0"]]


def test_only_the_edited_function_differs(edited):
    explanation = edited.explain()
    assert changed_lines(ask(explanation, "changes", name="source")) == [
        "-u[i] = u[i] * u[i] * k",
        "+u[i] = u[i] * np.sqrt(u[i] - 1.5) * k",
    ]
    for stage in ("typed", "activity", "reverse", "llvm"):
        changes = ask(explanation, "changes", name=stage)
        assert any("sqrt" in line for line in changed_lines(changes) if line[0] == "+")
        assert stage == "llvm" or [entry["name"][:4] for entry in changes["changed"]] == ["damp"]
    assert ask(explanation, "changes", name="typed")["unchanged"] == ["loss", "middle", "twice"]


def test_running_again_or_moving_keeps_the_previous_version(edited):
    def all_changes(explanation):
        return {stage: changed_lines(ask(explanation, "changes", name=stage)) for stage in ("source", "typed", "llvm")}

    first = all_changes(edited.explain())
    edited.run("\n\n" + CALLERS.replace("    return 2", "    # A remark.\n    return 2"))
    edited.run("\n" + EDITED)
    assert all_changes(edited.explain(np.ones(7))) == first


def test_a_class_that_is_defined_again_is_no_new_version():
    cell = "class P:\n    def f(self, x):\n        return x * x\ndef loss(x):\n    return P().f(x)"
    cells = Cells(cell)
    cells.explain(1.0)
    cells.run(cell)
    assert cells.explain(1.0)._explorer.previous is None


def test_other_inputs_or_types_are_a_new_version_of_the_same_source():
    cells = Cells("def loss(x, y):\n    return x * x * y")
    cells.explain(1.0, 2.0)
    by_y = cells.explain(1.0, 2.0, argnums=1)
    assert not ask(by_y, "changes", name="source")["changed"]
    assert "+return d_result * (x * x)" in changed_lines(ask(by_y, "changes", name="reverse"))
    assert "int64" in "".join(changed_lines(ask(cells.explain(1, 2.0, argnums=1), "changes", name="typed")))


def test_functions_that_come_and_go(edited):
    edited.explain()
    edited.run("def thrice(v):\n    return 3 * v\ndef middle(u):\n    return thrice(damp(u, 0.5))")
    statuses = {entry["name"]: entry["status"] for entry in ask(edited.explain(), "changes", name="source")["changed"]}
    assert statuses == {"middle": "changed", "thrice": "new", "twice": "gone"}


def test_a_transform_has_versions_of_its_own():
    cells = Cells("def loss(x):\n    return x ** 3")
    cells.explain(2.0)
    assert adlab.explain(adlab.hessian(cells.names["loss"]), 2.0)._explorer.previous is None
    cells.run("def loss(x):\n    return np.sin(x)")
    explanation = adlab.explain(adlab.hessian(cells.names["loss"]), 2.0)
    assert "sin" in "".join(changed_lines(ask(explanation, "changes", name="program")))


def test_another_namespace_has_no_previous_version(edited):
    assert Cells(EDITED, CALLERS).explain()._explorer.previous is None


def test_history_is_bounded_and_holds_no_arrays(monkeypatch):
    monkeypatch.setattr(history, "_revisions", type(history._revisions)(maxsize=2))
    cells, editions, arrays = Cells(), [], []
    for factor in range(3):
        cells.run(f"DATA = np.ones(9)\ndef loss(x):\n    return np.sum(x * DATA) * {factor}")
        explanation = cells.explain(np.ones(9))
        editions.append(weakref.ref(explanation._explorer._revision))
        arrays += map(weakref.ref, [cells.names["DATA"], *explanation._recording.leaves])
    del explanation, cells.names["DATA"]
    gc.collect()
    assert [edition() is not None for edition in editions] == [False, True, True]
    assert all(array() is None for array in arrays)
    for _ in range(2):
        Cells("def loss(x):\n    return x").explain(1.0)
    gc.collect()
    assert editions[-1]() is None


def differing(old, new, dialect=_IR):
    result = compare([Row(text) for text in old], [Row(text) for text in new], dialect)
    return changed_lines({"changed": [result] if result else []})


def test_renumbering_is_no_difference_but_another_operand_is():
    old = ["t1 = sin(x)", "t2 = cos(x)", "y_1 = t1 - t2", "return y_1"]
    new = ["t1 = exp(x)", "t2 = sin(x)", "t3 = cos(x)", "y_2 = t2 - t3", "return y_2"]
    assert differing(old, new) == ["+t1 = exp(x)"]
    assert differing(old, [line.replace("t1 - t2", "t2 - t1") for line in old]) == ["-y_1 = t1 - t2", "+y_1 = t2 - t1"]
    assert differing(["y = x * 2.0"], ["y = x * 3.0"]) == ["-y = x * 2.0", "+y = x * 3.0"]

    old = ["loop3:   ; preds = %entry", "%v4 = load double, ptr %v1, !tbaa !4", "br label %loop3"]
    new = ["loop7:  ; preds = %entry", "%v9.i = load double, ptr %v1, !tbaa !8", "br label %loop7"]
    assert differing(old, new, _LLVM) == []
    assert differing(old, [*new[:2], "br label %loop8"], _LLVM) == ["-br label %loop3", "+br label %loop8"]


def test_long_unchanged_runs_fold_and_changed_words_are_marked():
    old = [Row(f"y += {k} * x") for k in range(40)]
    new = [*old[:20], Row("y += 20 * z"), *old[21:]]
    runs = compare(old, new, _IR)["runs"]
    assert [(run["folded"], len(run["rows"])) for run in runs] == [(True, 17), (False, 8), (True, 16)]
    assert [text.strip() for row in runs[1]["rows"] for text, differs in row["parts"] if differs] == ["x", "z"]


def everything_shown(explanation):
    """Without the cells' names, which differ from one namespace to another."""
    shown = {"sources": [source | {"label": ""} for source in explanation._explorer.links.describe_sources()]}
    for name, stage in explanation.stages.items():
        shown[name] = stage.text, ask(explanation, "stage", name=name)
        graph = shown[name][1]["graph"]
        while graph and (closed := [node["id"] for node in graph["nodes"] if node["folds"] and not node["open"]]):
            graph = shown[name, "opened"] = ask(explanation, "graph", name=name, opened=graph["opened"] + closed)
    shown["slots"] = ask(explanation, "tape")
    moments = [ask(explanation, "step", command="forward")]
    while "result" not in moments[-1]:
        moments.append(ask(explanation, "step", command="forward"))
    moments.append(ask(explanation, "step", command="nan"))
    shown["moments"] = [moment | {"where": moment["where"].partition(", ")[2]} for moment in moments]
    return shown


@pytest.mark.parametrize("moves", [False, True])
def test_after_an_edit_all_that_is_shown_is_as_after_a_fresh_compile(edited, moves):
    helper = EDITED
    if moves:
        everything_shown(edited.explain())
        helper = "\n\n" + EDITED.replace("    for", "    # In place.\n\n    for").replace("] = u", "]   =   u")
        edited.run(helper)
    explanation = edited.explain()
    assert "twice" in explanation._recording.report.reused
    ours, fresh = everything_shown(explanation), everything_shown(Cells(helper, CALLERS).explain())
    line = 7 if moves else 3
    assert ours["moments"][-1]["where"] == f"line {line}: `np.sqrt(u[i] - 1.5)`"
    for part in fresh:
        assert ours[part] == fresh[part], part
    assert f"line {line} overwrites it" in ours["tape"][0]


def test_an_open_explorer_keeps_its_links_when_the_function_moves(edited):
    explanation, untouched = edited.explain(), Cells(EDITED, CALLERS).explain()
    edited.run("\n" + EDITED.replace("    for", "    # In place.\n    for"))
    edited.explain()
    assert ask(explanation, "stage", name="activity") == ask(untouched, "stage", name="activity")
    moment = ask(explanation, "step", command="nan")
    assert moment["place"][1] == 2 and "line 3:" in moment["where"]
