"""What the sweep does not ask, and why."""

import re

NOT_SWEPT = {
    r"adlab\.": "It is adlab's own, and has no original.",
    r"builtins\.\w+(Error|Exception|Warning|Exit|Interrupt|Iteration|Group)\.__init__": "It is part of `raise`.",
    r"(sys|traceback|contextlib)\.": "It has a meaning only in a `try` or a `with` statement.",
    r"(dataclasses\.|builtins\.(vars|setattr|object\.))": "It takes an instance of a user's class.",
    r"builtins\.print": "It has no result.",
    r"pandas\.": "It is registered only to be refused.",
    r"scipy\.stats\.(?!entropy)": "The distributions have a sweep of their own, against mpmath.",
}

_UNSPECIFIED = {
    r"\.empty(_like)?$": {"values"},
    r"partition$|\.unique_values$": {"arrangement"},
}


def reason_not_to_sweep(name):
    return next((reason for pattern, reason in NOT_SWEPT.items() if re.match(pattern, name)), None)


def unspecified(subject, call):
    """What the original's manual leaves open for this call: the "values", their "arrangement", or "writes"."""
    found = {point for pattern, points in _UNSPECIFIED.items() if re.search(pattern, subject.name) for point in points}
    if re.search(r"overwrite_\w+=True", call.expression):
        found.add("writes")
    return found
