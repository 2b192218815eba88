"""Run NumPy's, SciPy's or CPython's own tests, as they are installed, with each test compiled by `adlab.jit`.

Each module is copied to a temporary folder, so that adlab takes it for a user's code. A test counts only if it
passes as plain Python. Compiled, it must pass too, or be refused: by a CompileError, or by being left to CPython whole.
A failed assertion is *wrong*, another exception an *error*, and a dead or stuck process a *crash*.
The run holds if `excused.txt` lists all of those three, and if enough of the tests pass.
A call that adlab leaves to CPython inside a test still counts as right, so a pass does not show a derivative.
"""

import argparse
import collections
import importlib.util
import inspect
import multiprocessing
import os
import re
import resource
import shutil
import sys
import tempfile
import traceback
import unittest
import zlib
from pathlib import Path

import pytest

import adlab

HERE = Path(__file__).parent
SECONDS = 60
"""Of processor time, so that a busy machine gives the same verdicts. A test that sleeps gets ten times as long."""
VERDICTS = ("right", "refused", "excused", "wrong", "error", "crash")


def compiled(test):
    def watch(frame, event, _):
        if frame.f_code is test.__code__:
            raise adlab.CompileError("left to CPython whole")

    sys.settrace(watch)
    return adlab.jit(test)


def attempt(item, transform, sender):
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        if isinstance(item.instance, unittest.TestCase):
            item.instance.setUp()
        transform(item.obj)(**{name: item.funcargs[name] for name in inspect.signature(item.obj).parameters})
        sender.send(("right", ""))
    except BaseException as error:
        wrong = isinstance(error, AssertionError | pytest.fail.Exception)
        verdict = "refused" if isinstance(error, adlab.CompileError) else "wrong" if wrong else "error"
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"line {frame.lineno}: {frame.line} | " for frame in frames if frame.filename == str(item.path)]
        sender.send((verdict, f"{''.join(lines[-1:])}{type(error).__name__}: {' '.join(str(error).split())[:400]}"))


def verdict_of(item, transform):
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=attempt, args=(item, transform, sender))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(10 * SECONDS) else ("crash", "no answer")
    except EOFError:
        child.join()
        return "crash", "no answer in time" if child.exitcode == -9 else f"the process died with {child.exitcode}"
    finally:
        child.kill()
        child.join()


def name_of(item):
    return f"{item.module.__name__}::{item.nodeid.partition('::')[2]}"


class Compiling:
    def __init__(self, sample, is_wanted, log):
        self.sample, self.is_wanted, self.log, self.counts = sample, is_wanted, log, collections.Counter()
        rows = (line.split("\t") for line in (HERE / "excused.txt").read_text(encoding="utf-8").splitlines())
        self.excuses = {row[0]: row[1] for row in rows if len(row) == 2}

    def pytest_collectreport(self, report):
        if report.failed:
            print(f"cannot load {report.nodeid}:\n{report.longrepr}", file=sys.__stderr__)
            self.counts["error"] += 1

    def pytest_collection_modifyitems(self, items):
        """One set of parameters for each test, and a fixed sample of the tests."""
        distinct = {item.nodeid.partition("[")[0]: item for item in items}
        names = sorted(distinct, key=lambda name: zlib.crc32(name.partition("::")[2].encode()))[: self.sample]
        chosen = {distinct[name] for name in names}
        items[:] = [item for item in items if item in chosen and self.is_wanted(name_of(item))]
        adlab.jit(warm_up)(1.0)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item):
        if verdict_of(item, lambda test: test)[0] == "right":
            verdict, detail = verdict_of(item, compiled)
            if verdict in ("wrong", "error") and name_of(item).partition("[")[0] in self.excuses:
                verdict = "excused"
            self.counts[verdict] += 1
            print(verdict, name_of(item), detail, sep="\t", file=self.log, flush=True)
        pytest.skip("already run")


def warm_up(x):
    """Compiled once before any fork, so that each test does not load the compiler and its library again."""
    return abs(x)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("modules", nargs="*", help="such as test.test_list; by default, those of modules.txt")
    parser.add_argument("--sample", type=int, help="run only so many tests")
    parser.add_argument("--only", default="", metavar="REGEX", help="run only the tests whose names match")
    parser.add_argument("--again", type=Path, metavar="LOG", help="run only the tests that failed in this log")
    parser.add_argument("--log", type=argparse.FileType("w"), default="-", help="where each verdict goes")
    parser.add_argument("--at-least", type=float, default=0, metavar="SHARE", help="of the tests must pass")
    options = parser.parse_args()
    rows = [row.split("\t") for row in options.again.read_text().splitlines()] if options.again else []
    failed = {row[1] for row in rows if row[0] in VERDICTS[3:]}

    def is_wanted(name):
        return re.search(options.only, name) and (not options.again or name in failed)

    plugin = Compiling(options.sample, is_wanted, options.log)
    settings = ["-c", os.devnull, "--noconftest", "--assert=plain", "-p", "no:cacheprovider", "-p", "no:terminal"]
    with tempfile.TemporaryDirectory() as folder:
        for name in options.modules or (HERE / "modules.txt").read_text().split():
            shutil.copy(importlib.util.find_spec(name).origin, Path(folder, name.replace(".", "_") + ".py"))
        files = map(str, sorted(Path(folder).iterdir()))
        pytest.main([*settings, "-p", "no:capture", "--rootdir", folder, *files], plugins=[plugin])
    counts, total = plugin.counts, plugin.counts.total()
    print(f"of {total}:", ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS))
    is_sound = not any(counts[verdict] for verdict in VERDICTS[3:])
    sys.exit(not (total and is_sound and counts["right"] >= options.at_least * total))


if __name__ == "__main__":
    main()
