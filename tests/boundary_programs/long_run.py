"""Runs many boundary programs and logs a verdict for each: `python long_run.py 0:5000 run.log`.

Run it again to resume: seeds that the log has are skipped, except, with `--retry`, those that were not right.
`python long_run.py --show 17` prints one program, what plain Python makes of it, and its verdict.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from boundary_generator import leaks, write_program
from random_programs.long_run import read_log, run_and_count, seed_range


def verdict_of(seed, folder):
    from boundary_oracle import judge  # Only once the worker has set adlab's environment.

    verdict, detail = judge(seed, folder)
    return verdict, " ".join(detail.split())[:300]


def show(seed):
    from boundary_oracle import compile_program, expected, judge, points_of

    print(write_program(seed))
    with tempfile.TemporaryDirectory() as folder:
        code, points = compile_program(seed, Path(folder)), points_of(seed)
        for count, x in enumerate(points, 1):
            print(f"In plain Python, at x = {x}: {expected(code, points[:count])}")
        print(*judge(seed, Path(folder)), sep=": ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=seed_range, nargs="?", help="as FIRST:END")
    parser.add_argument("log", type=Path, nargs="?")
    parser.add_argument("--retry", action="store_true", help="run the seeds that were not right again")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one program and its details")
    options = parser.parse_args()
    if options.show is not None:
        return show(options.show)
    if options.log is None:
        parser.error("give the seeds and a log, or --show")
    counts = run_and_count(options.seeds, options.log, verdict_of, ["right"] if options.retry else None)
    refused = [seed for seed, verdict in read_log(options.log).items() if verdict == "refused"]
    leaking = sum(leaks(seed) for seed in refused if seed in options.seeds)
    print(f"Of those refused, {leaking} let Python read a differentiated value.")
    return int(not set(counts) <= {"right", "refused"} or counts["refused"] > counts.total() / 5)


if __name__ == "__main__":
    sys.exit(main())
