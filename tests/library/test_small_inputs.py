"""Empty arrays and axes of one element, where SciPy and NumPy have rules of their own."""

import numpy as np
import scipy.fft
import scipy.signal
from checker import check

COLUMN = np.array([[0.5], [1.5], [-2.0]])


def test_inverse_real_transform_of_one_column():
    check(lambda x: (scipy.fft.irfftn(x), scipy.fft.irfft2(x), scipy.fft.irfftn(x, axes=(1, 0))), COLUMN)


def test_polynomial_with_no_coefficients():
    check(lambda x: (np.poly1d(x[:0])(x), (np.poly1d(x[:0]) * np.poly1d(x))(x), np.poly1d(x[:0]).coeffs), COLUMN[:, 0])


def test_convolution_with_nothing():
    check(lambda x: (scipy.signal.fftconvolve(x[:0], x), scipy.signal.fftconvolve(x, x)), COLUMN[:, 0])
