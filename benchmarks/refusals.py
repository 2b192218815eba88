"""How long each model program takes to be refused, with an unsupported call deep inside. The target is one second.

Each is timed in a new process with an empty cache, from the call to the message.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "pipeline"))

from broken_models import MODELS, UNSUPPORTED, broken_model

import adlab

TARGET_SECONDS = 1.0


def measure(name, unsupported):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ADLAB_CACHE_DIR"] = folder
        function, args, _ = broken_model(name, unsupported, folder)
        start, busy = time.perf_counter(), time.process_time()
        try:
            adlab.grad(function)(*args)
        except adlab.CompileError as error:
            lines, seconds = len(str(error).splitlines()), time.perf_counter() - start
            print(
                f"{name:24}{unsupported:18}{seconds:5.2f} s, {time.process_time() - busy:.2f} s of CPU, {lines} lines"
            )
            return seconds < TARGET_SECONDS
    raise AssertionError(f"{name} was not refused")


def main():
    if len(sys.argv) > 1:
        return measure(*sys.argv[1:])
    runs = [subprocess.run([sys.executable, __file__, name, call]) for name in MODELS for call in UNSUPPORTED]
    return not any(run.returncode for run in runs)


if __name__ == "__main__":
    sys.exit(not main())
