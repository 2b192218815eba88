import ctypes
import gc


class _Statistics(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "arena a b c mapped d e in_use f g".split()]


def held_bytes():
    """What `malloc` has handed out and not got back. Only glibc says, so elsewhere it is NaN."""
    gc.collect()
    if (statistics := getattr(ctypes.CDLL(None), "mallinfo2", None)) is None:
        return float("nan")
    statistics.restype = _Statistics
    now = statistics()
    return now.in_use + now.mapped
