"""Printing, logging and warning from compiled code, compared with what plain Python does."""

import json
import logging
import sys
import traceback
import warnings

import numpy as np
import pandas as pd
import pytest
from agreement import agrees, sourceless

import adlab

LOG = logging.getLogger("reports")


def test_a_record_names_the_users_line_and_the_exception_being_handled(caplog):
    def loss(x):
        LOG.warning("start")
        try:
            rate = json.loads("{")
        except ValueError:
            LOG.exception("no settings")
            rate = 2.0
        return rate * x

    assert (loss(1.0), adlab.grad(loss)(1.0)) == (2, 2)
    seen = [(r.pathname, r.lineno, r.msg, r.exc_info and repr(r.exc_info[1])) for r in caplog.records]
    assert seen[2:] == seen[:2]
    assert "JSONDecodeError" in seen[3][3]


def test_a_warning_names_the_users_line():
    def loss(x):
        warnings.warn("slow", stacklevel=1)
        return x * x

    with pytest.warns(UserWarning, match="slow") as caught:
        assert (loss(3.0), adlab.grad(loss)(3.0)) == (9, 6)
    plain, compiled = ((warning.filename, warning.lineno) for warning in caught)
    assert compiled == plain


def test_a_traceback_has_the_line_of_a_call_into_python_once():
    def loss(x):
        return x * json.loads("{")

    with pytest.raises(json.JSONDecodeError) as raised:
        adlab.grad(loss)(1.0)
    assert sum("json.loads" in entry.line for entry in traceback.extract_tb(raised.tb)) == 1


def test_a_refusal_inside_a_handler_keeps_its_message():
    def loss(x):
        try:
            return x * float("a")
        except ValueError:
            return x * len(traceback.format_exc())

    with pytest.raises(adlab.CompileError, match="cannot see the exception"):
        adlab.grad(loss)(1.0)


def test_a_stream_of_the_users_own_counts_what_is_printed(monkeypatch):
    class Counter:
        writes = 0

        def write(self, text):
            self.writes += 1

    stream = Counter()
    stream.writes = 0
    monkeypatch.setattr(sys, "stdout", stream)

    def loss(x):
        print("step")
        return stream.writes * x

    assert (loss(1.5), adlab.value_and_grad(loss)(1.5)) == (3, (6, 4))


def test_a_handler_that_is_added_part_way_writes_an_array(monkeypatch):
    def make():
        weights = np.ones(1)

        class Handler(logging.Handler):
            def emit(self, record):
                weights[0] += 1

        monkeypatch.setattr(logging.root, "handlers", [])
        text = "import logging\ndef tick(k):\n if k == 1: logging.getLogger().addHandler(Handler())"
        tick = sourceless(text, Handler=Handler)["tick"]

        def loss(x):
            total = 0.0
            for k in range(3):
                tick(k)
                LOG.error("step")
                total += np.sum(weights * x * x)
            return total

        return loss, lambda: weights

    agrees(make)


def test_a_loader_writes_to_the_same_log_file_as_the_loss(tmp_path):
    with open(tmp_path / "log", "w") as log:
        load = sourceless("def load(k):\n print('batch', k, file=log)\n return k + 1.0", log=log)["load"]

        def loss(x):
            total = 0.0
            for k in range(3):
                total += x * load(k)
                print(total, file=log)
            return total

        assert adlab.grad(loss)(2.0) == 6
    assert (tmp_path / "log").read_text().split("\n")[1::2] == ["2.0", "6.0", "12.0"]


def test_the_loss_is_logged_with_a_failure_to_parse():
    def loss(x):
        total = 0.0
        for text in ("[1.5]", "{", "[2.5]"):
            try:
                total += x * json.loads(text)[0]
            except ValueError:
                LOG.exception("skipped at %f", total)
        return total

    assert adlab.grad(loss)(1.0) == 4


def test_a_groups_label_is_logged_beside_the_loss():
    frame = pd.DataFrame({"site": list("aabb"), "level": [1.0, 2, 3, 4]})

    def loss(x):
        total = 0.0
        for site, rows in frame.groupby("site"):
            total += np.sum((rows["level"].to_numpy() - x) ** 2)
            LOG.info("%s %f", site, total)
        return total

    assert adlab.grad(loss)(1.0) == pytest.approx(-12)
