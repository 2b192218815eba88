import numpy as np
import pytest
import scipy.fft
from checker import check, check_raises, normal, sweep
from numpy import fft
from scipy.fft import dct

import adlab
from adlab.backend import pocketfft

A, B = normal(4, 5), normal(4, 5, seed=1)

CASES = {
    "real input": lambda a, z: (fft.fft(a), fft.ifft(a, 3, 0), fft.ihfft(a), fft.ihfft(a, 6, norm="forward")),
    "complex": lambda a, z: (fft.fft(z, 7, norm="ortho"), fft.ifft(z, axis=0), fft.fft(z, norm="forward")),
    "half": lambda a, z: (fft.rfft(a, axis=0), fft.rfft(a, 8, norm="ortho"), fft.rfft(a[0], 1, norm="forward")),
    "from half": lambda a, z: (fft.irfft(z), fft.irfft(z, 5), fft.irfft(a, 11, 0, "ortho"), fft.hfft(z, 6)),
    "planes": lambda a, z: (fft.fft2(z), fft.ifft2(z, (3, 6)), fft.rfft2(a), fft.irfft2(z, a.shape)),
    "axes": lambda a, z: (fft.fftn(z, axes=[0]), fft.ifftn(z), fft.rfftn(a, (-1, 3), (1, 0)), fft.irfftn(z)),
    "shifts": lambda a, z: (fft.fftshift(z), fft.ifftshift(a), fft.fftshift(a, 1), fft.ifftshift(a, axes=(0,))),
    "frequencies": lambda a, z: (fft.fftfreq(len(a), a[0, 0]), fft.fftfreq(a.shape[1]), fft.rfftfreq(5, d=a[0, 1])),
    "out": lambda a, z: (fft.fft(a, out=z), z),
    "scipy": lambda a, z: (scipy.fft.fft(z, workers=1), scipy.fft.rfft2(a), scipy.fft.fftshift(scipy.fft.irfftn(z))),
    "cosine planes": lambda a, z: (scipy.fft.dctn(a, norm="ortho"), scipy.fft.idstn(a, 3, s=(3, 6))),
}


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    function = CASES[name]
    # adlab raises, as NumPy does, for `irfftn` of a last axis of length one, which SciPy accepts.
    sweep(lambda a, b: function(a, a + 1j * b), A, B, edges=name != "scipy")


@pytest.mark.long
def test_layouts_precision_and_short_axes():
    sweep(lambda a: (fft.fft(a, axis=0), fft.irfft(fft.rfft(a) ** 2, a.shape[1]), scipy.fft.dct(a)), A)


@pytest.mark.long
@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_cosine_and_sine_transforms(kind):
    def transforms(a):
        cosines = dct(a, kind), scipy.fft.idct(a, kind, norm="ortho")
        return cosines, scipy.fft.idst(a, kind, 6), scipy.fft.dst(a, kind, norm="ortho", orthogonalize=False)

    sweep(transforms, A[0])


def test_bad_arguments_raise_as_in_numpy():
    check_raises(ValueError, lambda a, n: fft.fft(a, n), A, 0)
    check_raises(ValueError, lambda a: fft.fft(a, norm="both"), A)
    check_raises(IndexError, lambda a: fft.fft(a, axis=2), A)
    check_raises(TypeError, lambda a: fft.rfft(a * 1j), A)


def there_and_back(a):
    return fft.irfft(fft.ifft(fft.fft(fft.rfft(a, axis=1), axis=0, norm="ortho") * 1j), a.shape[1], axis=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_transform_makes_no_call_into_python_unless_it_is_long(dtype, monkeypatch):
    compiled, calls = adlab.jit(there_and_back), []
    arrays = [normal(*shape).astype(dtype) for shape in [(3, 8, 5), (9, 7, 1), (1, 1, 2), (1, 2**16 + 2, 1)]]
    expected = list(map(there_and_back, arrays))
    compiled(arrays[0])
    raw = fft._pocketfft._raw_fft
    monkeypatch.setattr(
        fft._pocketfft, "_raw_fft", lambda a, n, *rest, **out: calls.append(n) or raw(a, n, *rest, **out)
    )
    for a, wanted in zip(arrays, expected):
        np.testing.assert_allclose(compiled(a), wanted, atol=300 * np.finfo(dtype).eps)
    assert calls == [2**16 + 2] * 2


def test_numpy_does_the_work_if_its_private_loops_have_changed(monkeypatch):
    loop_of = pocketfft.loop_of
    monkeypatch.setattr(pocketfft, "loop_of", lambda symbol: loop_of(symbol.replace("ifft", "fft")))
    assert not pocketfft.is_usable.__wrapped__()
    monkeypatch.setattr(pocketfft, "is_usable", lambda: False)
    check(lambda a: fft.ifft(a, axis=0).imag, A)
