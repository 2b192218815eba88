"""Rewrites what the cases expect, in the files named or else in all. A case that fails its checks stays as it is."""

import sys
import traceback
from pathlib import Path

from ir_cases import DIVIDER, FILES, read


def rewrite(path):
    """Gives the number of cases that failed."""
    (header, cases), texts, failures = read(path), [], 0
    for case in cases:
        try:
            expected = case.outcome()
        except Exception:
            print(f"{case} is not rewritten:\n{traceback.format_exc(limit=-2)}", file=sys.stderr)
            expected, failures = case.expected, failures + 1
        if case.expected.strip() == "unchanged" != expected.strip():
            print(f"{case} now fires, where it was not to. Is that right?", file=sys.stderr)
        texts.append(case.given.rstrip() + "\n" + DIVIDER + expected)
    path.write_text(header + "\n\n".join(texts))
    return failures


if __name__ == "__main__":
    sys.exit(sum(map(rewrite, map(Path, sys.argv[1:] or FILES))) > 0)
