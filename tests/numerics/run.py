"""Sweep the distributions, the special functions and the scalar ops against mpmath."""

import argparse
import collections
import re
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

import sweep_distributions
import sweep_functions
import sweep_points
from exact import swept


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", metavar="REGEX", help="of names or sweeps: 'gamma|points'")
    only, wrong = parser.parse_args().only, 0
    for sweep in (sweep_distributions, sweep_functions, sweep_points):
        chosen = [name for name in sweep.NAMES if re.search(only, name) or re.search(only, sweep.__name__)]
        total = collections.Counter()
        for name in chosen:
            start, tally = time.process_time(), swept(sweep.check, name)
            print(f"{name}: {dict(tally)}, {time.process_time() - start:.1f} s", *tally.wrong, sep="\n    ", flush=True)
            total.update(tally)
        print(f"{sweep.__name__}, {len(chosen)} functions: {dict(total)}", flush=True)
        wrong += total["wrong"]
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
