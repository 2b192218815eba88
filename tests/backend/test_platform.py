"""A setting that cannot be used is named, and a binary that is not as the back end assumes is refused."""

import ctypes

import pytest
import scipy.special
from alone import run_alone

import adlab
from adlab.backend import abi


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        *(("ADLAB_CACHE_LIMIT", setting) for setting in ["100MB", "-1", "nan"]),
        *(("ADLAB_MEMORY_LIMIT", setting) for setting in ["2GB", "0", "0.5", "-1", "nan"]),
        *(("ADLAB_NUM_THREADS", setting) for setting in ["100000", "0", "-2", "1.5", "inf", "nan", "all"]),
    ],
)
def test_an_unusable_setting_is_named(name, setting, monkeypatch):
    gradient = adlab.grad(lambda x: x * x)
    monkeypatch.setenv(name, setting)
    with pytest.raises(ValueError, match=f"{name}.*{setting!r}"):
        gradient(3.0)
    monkeypatch.setenv(name, "")
    assert gradient(3.0) == 6


@pytest.mark.parametrize("field", ["TYPE", "DATA", "RANK", "DTYPE", "FLAGS"])
def test_a_field_that_has_moved(field, monkeypatch):
    monkeypatch.setattr(abi, field, getattr(abi, field) + 8)
    with pytest.raises(adlab.CompileError, match=r"lays out its \w+ in an unknown way"):
        abi.check_objects.__wrapped__()


def test_a_ufunc_whose_fields_have_moved(monkeypatch):
    monkeypatch.setattr(abi, "_HEADER", abi._HEADER + 8)
    with pytest.raises(adlab.CompileError, match="ufuncs"):
        abi.ufunc_loop(scipy.special.erf, "d->d")


def routine(*types):
    """A Python function as a Fortran routine, which takes everything by address."""
    return ctypes.CFUNCTYPE(None, *map(ctypes.POINTER, types))


def test_libraries_with_wide_integers():
    @routine(ctypes.c_int64, ctypes.c_double, ctypes.c_double, ctypes.c_int64)
    def dscal(count, factor, x, step):
        for k in range(count[0]):
            x[k * step[0]] *= factor[0]

    @routine(*[ctypes.c_int64] * 3)
    def ilaver(major, minor, patch):
        major[0], minor[0], patch[0] = 3, 12, 0

    for check, wide in (abi.check_blas, dscal), (abi.check_lapack, ilaver):
        with pytest.raises(adlab.CompileError, match="32-bit integers"):
            check(lambda name, wide=wide: ctypes.cast(wide, ctypes.c_void_p).value)


def test_the_checks_come_before_any_code_runs(tmp_path):
    body = """
        from adlab.backend import abi

        def attempt(function):
            try:
                print(is_right(function))
            except adlab.CompileError as error:
                print("refused" if "adlab cannot run here" in str(error) else error)

        abi.RANK += 8
        attempt(lambda x: np.sum(x * x))
        abi.RANK -= 8
        abi._call = lambda *args: None
        attempt(lambda x: np.sum(x * x))
        attempt(lambda x: np.linalg.slogdet(np.outer(x, x) + np.eye(len(x)))[1])
    """
    assert run_alone(tmp_path, body) == ["refused", "True", "refused"]
