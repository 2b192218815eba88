"""Sweep each function in adlab's registry against its original.

Calls are drawn from the original's signature, and a sample that covers the most dtypes, layouts, ranks and keywords is
compiled. Each runs on ordinary and edge values, and on axes of other lengths. It must be refused, or else agree with
the original in its value, dtype, shape, type, memory order, sharing, writes and exception, and with finite differences
in its gradient. A function of which no call is valid, or none compiles, fails too, unless `exemptions.py` says why.

A failure is printed as Python that repeats it, given `from sweep.inputs import Input`.
"""

import argparse
import collections
import functools
import json
import multiprocessing
import os
import random
import re
import resource
import signal
import sys
import time
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from sweep.calls import Cover, Originals, draw_calls
from sweep.comparison import Difference, compare, compare_gradient
from sweep.exemptions import reason_not_to_sweep
from sweep.inputs import EDGES
from sweep.subjects import subjects

import adlab
from adlab.frontend import host

SECONDS = 20
"""Of processor time for one call, after which it counts as a crash."""
MEMORY = 4 << 30


def refuse_python(subject, emit, cx, plain, call):
    """Left to Python, the subject would only be compared with itself. Random draws are always Python's."""
    is_subject = call[0] is subject.original or plain.name.rpartition(".")[2] == subject.short_name
    is_subject |= subject.is_attribute and call[0] is getattr
    if is_subject and plain.effect and "random" not in subject.name:  # One with no effect is inside a primitive.
        raise plain.refusal
    return emit(cx, plain, call)


class Sweep:
    """Of one subject. `announce` is told of each call before it runs, in case that kills the process."""

    def __init__(self, subject, seed, announce):
        self.subject, self.announce, self.rng = subject, announce, random.Random(f"{seed} {subject.name}")
        self.counts, self.failures = collections.Counter(), {}

    def run(self, depth):
        accepted, rejected = draw_calls(self.subject, self.rng)
        if not accepted:
            return self.fail("no valid call", "", "add arguments that suit it to candidates.py")
        cover, compiled = Cover(accepted), []
        # A function with more keywords gets more calls, and a ufunc's keywords are the same for all.
        keywords = 0 if self.subject.is_ufunc else len(self.subject.parameters)
        wanted = depth + (depth - 1) * keywords // 4
        while cover.calls and len(compiled) < wanted and self.counts["refused"] < max(4 * wanted, 12):
            call = cover.pick()
            cover.note(call, is_refused := not self.check(call))
            compiled += [] if is_refused else [call]
        if not compiled:
            self.fail("never compiled", call, "each of its calls was refused")
        # Those with the fewest new features are the nearest to valid calls.
        for call in sorted(rejected, key=lambda call: len(call.features - cover.compiled))[: (depth + 1) // 2]:
            self.check(call)
        in_doubles = [call for call in cover.calls if {"f8"} <= {given.dtype for given in call.inputs} <= {"f8", "i8"}]
        for call in compiled + sorted(in_doubles, key=lambda call: len(call.features - cover.compiled))[:4]:
            if self.counts["gradients"] + self.counts["gradients refused"] / 4 < depth / 3:
                self.check_gradient(call)

    def check(self, call):
        """Whether it compiled."""
        compiled, has_run = adlab.jit(call.function), False
        # Far out, some of SciPy's special functions never return.
        edges = EDGES[:3] if self.subject.name.startswith("scipy.special") and self.subject.is_ufunc else EDGES
        for variant in call.variants(random.Random(str(call)), edges):
            self.announce(str(variant))
            try:
                compare(self.subject, variant, compiled)
            except adlab.CompileError as error:
                self.refused(variant, error)
                if not has_run:
                    break
            except Difference as difference:
                self.fail(difference.args[0], variant, difference.args[1])
            has_run = True
            self.counts["runs"] += 1
        self.counts["compiled" if has_run else "refused"] += 1
        return has_run

    def check_gradient(self, call):
        self.announce(f"the gradient of {call}")
        try:
            self.counts["gradients"] += compare_gradient(self.subject, call) > 0
        except adlab.CompileError as error:
            self.refused(call, error)
            self.counts["gradients refused"] += 1
        except Difference as difference:
            self.counts["gradients"] += 1
            self.fail(difference.args[0], call, difference.args[1])

    def refused(self, call, error):
        if "fault of its own" in str(error):
            self.fail("fault", call, " ".join(str(error).split())[:300])

    def fail(self, kind, call, details):
        """One example of each kind is kept for each expression."""
        self.failures.setdefault((kind, getattr(call, "expression", "")), [kind, str(call), details])


def work(chosen, options, sender):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    for stream in (1, 2) if not options.verbose else ():  # LAPACK prints its complaints.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    warnings.simplefilter("ignore")
    os.environ["ADLAB_TUNE_AFTER"] = "0" if options.tuned else "inf"

    def announce(call):
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        sender.send(call)

    emit = host._emit
    for subject in chosen:
        host._emit, start = functools.partial(refuse_python, subject, emit), time.process_time()
        announce("drawing calls")
        (sweep := Sweep(subject, options.seed, announce)).run(options.depth)
        counts = {**sweep.counts, "seconds": round(time.process_time() - start, 2)}
        sender.send({"counts": counts, "failures": list(sweep.failures.values())})


def reports(chosen, options):
    """A process takes a few subjects. If it dies, the subject gets a new one, as an earlier one may be to blame."""
    waiting = collections.deque(chosen)
    while waiting:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        batch, latest, Originals.running.value = list(waiting)[:30], "", b""
        child = multiprocessing.get_context("fork").Process(target=work, args=(batch, options, sender), daemon=True)
        child.start()
        sender.close()
        try:
            for subject in batch:
                while isinstance(message := receiver.recv(), str):
                    latest = message
                yield waiting.popleft(), message
        except EOFError:
            child.join()
            if expression := Originals.running.value.decode():
                Originals.fatal.add(expression)
            elif subject is batch[0]:
                yield waiting.popleft(), {"counts": {}, "failures": [["crash", latest, f"exit code {child.exitcode}"]]}
        child.join()


def read_log(path):
    rows = map(json.loads, path.read_text().splitlines()) if path and path.exists() else ()
    return {row["name"]: row for row in rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="?", default="", metavar="REGEX", help="of names or files: 'sort$|library.fft'")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--depth", type=int, default=1, help="calls to compile of a function that has no keywords")
    parser.add_argument("--sample", type=int, help="sweep only so many functions")
    parser.add_argument("--log", type=Path, help="a line of JSON for each function; a run resumes from it")
    parser.add_argument("--again", type=Path, metavar="LOG", help="sweep only the functions that failed in this log")
    parser.add_argument("--tuned", action="store_true", help="sweep the tuned build, which takes three times as long")
    parser.add_argument("--verbose", action="store_true", help="show what the calls print")
    options = parser.parse_args()
    os.environ["ADLAB_CACHE_LIMIT"] = "0"
    everything, earlier, done = subjects(), read_log(options.again), read_log(options.log)

    def is_wanted(subject):
        return re.search(options.only, subject.name) or re.search(options.only, subject.file)

    names = [name for name in everything if is_wanted(everything[name]) and not reason_not_to_sweep(name)]
    names = [name for name in names if not options.again or earlier.get(name, {}).get("failures")]
    names = sorted(random.Random(options.seed).sample(names, options.sample)) if options.sample else names
    for subject, report in reports([everything[name] for name in names if name not in done], options):
        row = done[subject.name] = {"name": subject.name, "file": subject.file} | report
        with open(options.log or os.devnull, "a") as log:
            print(json.dumps(row), file=log)
    totals = collections.Counter()
    for row in map(done.get, names):
        totals.update(row["counts"], failures=len(row["failures"]))
        for kind, call, details in row["failures"]:
            print(f"{kind}: {row['name']} ({row['file']})\n    {call}\n    {details}")
    print(f"{len(names)} functions:", ", ".join(f"{count:.0f} {what}" for what, count in sorted(totals.items())))
    sys.exit(not names or totals["failures"] > 0)


if __name__ == "__main__":
    main()
