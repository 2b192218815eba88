"""Measure how much of NumPy adlab differentiates, and write the table in docs/numpy.md.

python benchmarks/breadth.py            # everything; rewrites the table
python benchmarks/breadth.py '*fft*'    # only these names; prints what fails

The exit status is 1 if any of autograd's functions fails, or more than a tenth of the list.
"""

import fnmatch
import functools
import importlib.metadata
import inspect
import sys
from dataclasses import dataclass, field
from pathlib import Path

import autograd.numpy as anp
import numpy as np
from autograd.core import primitive_vjps
from autograd.numpy import numpy_boxes
from breadth_samples import BINARY, DATA, EXCLUDED, SAMPLES, UNARY

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
from checker import check  # noqa: E402

NAMESPACES = {"numpy": np, "numpy.linalg": np.linalg, "numpy.fft": np.fft, "ndarray": np.ndarray}
REQUIRED_SHARE = 0.9
NO_FLOAT_LOOP = "is a ufunc with no loop from floats to floats"

METHOD = """\
## Method

The candidates are the callables, other than classes, in `__all__` of `numpy`, `numpy.linalg` and `numpy.fft`,
and the public methods of `ndarray`. Names for one function, such as `abs` and `absolute`, count once.

A candidate is **listed** if some call gives it real or complex floats and gets floats back, as its result or
written into an argument. The rule does not ask whether a derivative exists or whether adlab has the function.
A ufunc's own type signatures decide it. The other functions are sorted in `benchmarks/breadth_samples.py`,
and one that is missing there is listed and fails.

A function **works** if one sample call in float64 compiles and passes `tests/checker.py`: the value, shape,
dtype and writes to arguments are NumPy's, and the gradient by each float argument agrees with finite differences
along a random direction. The arguments are being differentiated, so a fall back to CPython is refused and fails.
One call does not show that every keyword works; `tests/library/` covers keywords, dtypes, strides and edge cases.
In particular, `ndarray.view` works only without a change of dtype.

**autograd's list** is read from the installed package: each NumPy function with a reverse rule, each that it
rewrites in terms of those (such as `stack` and `r_`), and its arrays' differentiable methods and indexing.
"""


@dataclass
class Entry:
    namespace: str
    function: object
    names: list[str] = field(default_factory=list)
    failure: str | None = None

    @property
    def qualified(self):
        return [f"{self.namespace}.{name}" for name in self.names]

    @property
    def label(self):
        return " = ".join(f"`{name}`" for name in self.names)

    def find_in(self, table):
        return next((table[name] for name in (*self.qualified, *self.names) if name in table), None)


SAMPLE_OF = {name: sample for names, sample in SAMPLES.items() for name in names.split()}
REASON_OF = {name: reason for reason, names in EXCLUDED.items() for name in names.split()}


def candidates():
    entries = {}
    for namespace, owner in NAMESPACES.items():
        for name in sorted(getattr(owner, "__all__", None) or dir(owner)):
            function = getattr(owner, name)
            if callable(function) and not isinstance(function, type) and not name.startswith("_"):
                entries.setdefault((namespace, id(function)), Entry(namespace, function)).names.append(name)
    return list(entries.values())


def exclusion(entry):
    if not isinstance(entry.function, np.ufunc):
        return entry.find_in(REASON_OF)
    loops = (signature.split("->") for signature in entry.function.types)
    return None if any("d" in given and "d" in returned for given, returned in loops) else NO_FLOAT_LOOP


def autograd_names():
    def is_differentiable(wrapped):
        is_rewritten = getattr(wrapped, "__module__", "").startswith("autograd.numpy")
        return callable(wrapped) and (wrapped in primitive_vjps or is_rewritten)

    wrappers = {"numpy": anp, "numpy.linalg": anp.linalg, "numpy.fft": anp.fft}
    functions = {
        f"{namespace}.{name}"
        for namespace, module in wrappers.items()
        for name in NAMESPACES[namespace].__all__
        if is_differentiable(vars(module).get(name))
    }
    methods = {f"ndarray.{name}" for name in (*numpy_boxes.diff_methods, "flatten", "astype")}
    return functions | methods | {name for entry in subscripts() for name in entry.qualified}


def subscripts():
    return [Entry("numpy", np.r_, ["r_"]), Entry("numpy", np.c_, ["c_"]), Entry("ndarray", None, ["__getitem__"])]


def method_caller(name):
    return lambda a, *args, **kwargs: getattr(a, name)(*args, **kwargs)


def failure_of(entry):
    """Why the function does not work, or None."""
    sample = entry.find_in(SAMPLE_OF)
    if sample is None and isinstance(entry.function, np.ufunc):
        sample = UNARY if entry.function.nin == 1 else BINARY
    if sample is None:
        return "no sample call"
    call = functools.partial(sample, method_caller(entry.names[0]) if entry.namespace == "ndarray" else entry.function)
    args = [DATA[name] for name in inspect.signature(call).parameters]
    try:
        check(call, *args)
    except Exception as error:
        return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    return None


def share(entries):
    working = sum(entry.failure is None for entry in entries)
    return f"{working} of {len(entries)} ({working / len(entries):.1%})"


def labels(entries):
    return ", ".join(entry.label for entry in entries)


def page(listed, wrapped, excluded):
    by_namespace = {name: [entry for entry in listed if entry.namespace == name] for name in NAMESPACES}
    lines = [
        "# NumPy coverage",
        "",
        f"Which NumPy functions adlab compiles and differentiates, measured on NumPy {np.__version__}.",
        "`python benchmarks/breadth.py` generates this page; it needs the `autograd` package.",
        "",
        "| Functions that take and return floats | Work |",
        "|---|---|",
        *(f"| `{name}` | {share(entries)} |" for name, entries in by_namespace.items()),
        f"| **All** | **{share(listed)}** |",
        f"| All that autograd {importlib.metadata.version('autograd')} differentiates | {share(wrapped)} |",
        "",
        "## What does not work",
        "",
        "| Function | What happens |",
        "|---|---|",
        *(f"| `{entry.qualified[0]}` | {entry.failure} |" for entry in listed if entry.failure),
        "",
        "## What works",
        "",
        "| In | Also in autograd | Not in autograd |",
        "|---|---|---|",
    ]
    for name in NAMESPACES:
        shared = [entry for entry in wrapped if entry.namespace == name and not entry.failure]
        others = [entry for entry in by_namespace[name] if entry not in wrapped and not entry.failure]
        lines.append(f"| `{name}` | {labels(shared)} | {labels(others)} |")
    lines += [
        "",
        METHOD,
        "## What is not listed",
        "",
        f"These {len(excluded)} candidates do not take and return floats. Many compile all the same; the others run in",
        "CPython when they need no derivative.",
        "",
        "| Because it | Functions |",
        "|---|---|",
    ]
    for reason in (NO_FLOAT_LOOP, *EXCLUDED):
        names = (entry.qualified[0].removeprefix("numpy.") for entry in excluded if exclusion(entry) == reason)
        lines.append(f"| {reason} | {', '.join(f'`{name}`' for name in names)} |")
    return "\n".join(lines) + "\n"


def main(patterns):
    everything, in_autograd, extra = candidates(), autograd_names(), subscripts()
    listed = [entry for entry in everything if not exclusion(entry)]
    wrapped = [entry for entry in (*listed, *extra) if in_autograd.intersection(entry.qualified)]
    for entry in (*listed, *extra):
        if any(fnmatch.filter(entry.qualified, pattern) for pattern in patterns or ["*"]):
            entry.failure = failure_of(entry)
            print(f"{entry.qualified[0]}: {entry.failure or 'works'}", flush=True)
    if not patterns:
        (ROOT / "docs").mkdir(exist_ok=True)
        (ROOT / "docs" / "numpy.md").write_text(page(listed, wrapped, list(filter(exclusion, everything))))
        print(f"listed: {share(listed)}; autograd's: {share(wrapped)}")
    failures = sum(entry.failure is not None for entry in listed)
    return any(entry.failure for entry in wrapped) or failures > (1 - REQUIRED_SHARE) * len(listed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
