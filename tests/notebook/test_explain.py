import math
from dataclasses import dataclass
from math import sin

import graphviz
import numpy as np
import pytest
from scipy import special

import adlab
from adlab.ir.ops import SPECIAL
from adlab.notebook.views.remarks import _scalar_rule


def f(x, n):
    y = 1.0
    for i in range(1, n):
        y = y * sin(x * i)
    return y


def squares(x):
    s = 0.0
    for i in range(len(x)):
        s += x[i] * x[i]
    return s


def test_stages_come_in_order_with_text_and_graphs():
    stages = adlab.explain(f, 0.7, 5).stages
    assert list(stages) == ["source", "typed", "activity", "tape", "augmented", "reverse", "llvm"]
    assert all(stage.text for stage in stages.values())
    assert [name for name, stage in stages.items() if stage.graph is None] == ["source", "llvm"]
    assert isinstance(stages["reverse"].graph, graphviz.Digraph)
    assert "y = y * sin(x * i)" in stages["source"].text
    assert "define " in stages["llvm"].text


def test_graphs_need_no_system_graphviz(monkeypatch, capfd):
    monkeypatch.setenv("PATH", "")
    assert "tape.pop()" in adlab.explain(f, 0.7, 5).stages["reverse"].graph._repr_mimebundle_()["image/svg+xml"]
    assert not capfd.readouterr().err


def test_reverse_code_fits_a_screen_under_the_users_names():
    lines = adlab.explain(f, 0.7, 5).stages["reverse"].text.splitlines()
    assert len(lines) <= 12 and max(map(len, lines)) <= 100
    assert all(
        word in "\n".join(lines) for word in ("for i in reversed(range(1, n))", "d_x +=", "d_y", "y = tape.pop()")
    )


def test_an_array_that_is_never_written_needs_no_tape():
    explanation = adlab.explain(squares, np.arange(1000.0))
    assert explanation.tape_bytes == 0
    assert "empty" in explanation.stages["tape"].text
    assert "push" not in explanation.stages["augmented"].text


def test_tape_grows_with_the_trips():
    short, long = (adlab.explain(f, 0.7, n).tape_bytes for n in (11, 1001))
    assert long == 100 * short > 0


@dataclass
class Counter:
    calls: int
    history: list


def test_explain_leaves_the_arguments_alone():
    def meddle(x, counter, table, rng):
        x[0] *= 2
        counter.calls += 1
        counter.history.append(x[1])
        table["seen"] = 1.0
        return np.sum(x * x) * rng.normal()

    x, counter, table, rng = np.ones(3), Counter(0, [0.5]), {"seen": 0.0}, np.random.default_rng(0)
    adlab.explain(meddle, x, counter, table, rng)
    assert (x.tolist(), counter, table) == ([1, 1, 1], Counter(0, [0.5]), {"seen": 0.0})
    assert rng.normal() == np.random.default_rng(0).normal()


def swaps(x, n):
    a, b = x, 1.0
    for _ in range(n):
        a, b = b, a * b + x
    return a - b


def keeps_the_old_value(x, n):
    y = x
    for i in range(n):
        before = y
        for j in range(i):
            y = y * 0.5 + x if j % 2 else y - before * x
        if y > before:
            y, x = x * before, y
    return y + x


class Tape(list):
    push = list.append


@pytest.mark.parametrize("function", [f, swaps, keeps_the_old_value])
def test_the_printed_code_runs_as_python_and_gives_the_gradient(function):
    stages = adlab.explain(function, 0.7, 6).stages
    names = {**vars(math), "float64": float, "check": lambda ok: None}
    exec(stages["augmented"].text + "\n" + stages["reverse"].text, names)
    given = {"tape": Tape(), "x": 0.7, "n": 6}

    def call(part):
        code = (printed := names[f"{function.__name__}_{part}"]).__code__
        return printed(*(given.get(name, 1.0) for name in code.co_varnames[: code.co_argcount]))

    assert (call("augmented"), call("reverse")) == pytest.approx(adlab.value_and_grad(function)(0.7, 6), rel=1e-12)


@pytest.mark.parametrize("name", sorted(SPECIAL))
def test_the_rule_of_each_special_function_can_be_shown(name):
    assert "detach" not in _scalar_rule(name, getattr(special, name).nin if name != "zeta" else 2)
