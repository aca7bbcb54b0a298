"""Comparisons of arrays, operator outputs and `Detections`, on the host or on a device."""

from dataclasses import fields

import numpy as np

from boxsieve import Detections

FIELDS = tuple(field.name for field in fields(Detections))
# The fields that say which boxes were chosen come first, since a fault there explains the others.
_DECISIONS = ("valid_counts", "invalid_counts", "counts", "indices", "classes", "truncated")
_VALUES = tuple(name for name in FIELDS if name not in _DECISIONS)


def host_array(array):
    return array if isinstance(array, np.ndarray) else array.get()


def as_outputs(result):
    """An operator's result as a list of host arrays."""
    return [host_array(array) for array in (result if isinstance(result, tuple) else [result])]


def _bits(array):
    """Floats as integers, so that -0.0 is not 0.0. NaNs are made alike: their payload varies by device."""
    if array.dtype.kind != "f":
        return array
    return np.where(np.isnan(array), np.nan, array).astype(array.dtype).view(f"u{array.itemsize}")


def assert_same_bits(actual, expected, name=""):
    actual, expected = host_array(actual), host_array(expected)
    if (actual.dtype, actual.shape, actual.tobytes()) == (expected.dtype, expected.shape, expected.tobytes()):
        return  # NumPy's assertions take longer than most calls that they check.
    np.testing.assert_array_equal(actual, expected, err_msg=name, strict=True)
    np.testing.assert_array_equal(_bits(actual), _bits(expected), err_msg=f"bits of {name}")


def assert_same_outputs(actual, expected):
    """Two results of one operator are identical, bit for bit."""
    assert isinstance(actual, tuple) == isinstance(expected, tuple)
    for position, pair in enumerate(zip(as_outputs(actual), as_outputs(expected), strict=True)):
        assert_same_bits(*pair, f"output {position}")


def assert_identical(actual, expected):
    """Every field of two `Detections` has the same shape, dtype and bits, padding included."""
    for name in _DECISIONS + _VALUES:
        assert_same_bits(getattr(actual, name), getattr(expected, name), name)


def assert_close(actual, expected, rtol=1e-5, atol=0.0):
    """The same detections in the same order, with values that may differ by a rounding of exp or sincos."""
    for name in _DECISIONS:
        assert_same_bits(getattr(actual, name), getattr(expected, name), name)
    for name in _VALUES:
        pair = host_array(getattr(actual, name)), host_array(getattr(expected, name))
        np.testing.assert_allclose(*pair, rtol=rtol, atol=atol, err_msg=name, strict=True)


def assert_same_image(actual, expected):
    """Two single images, as `detections[i]` gives them, are identical, whatever their batches' padding."""
    assert actual.names == expected.names
    for name, value in vars(expected).items():
        if name == "masks":
            assert_same_bits(np.asarray(actual.masks), np.asarray(value), name)
        elif name == "class_names":
            continue  # A server sends only those that were found.
        elif isinstance(value, int):
            assert getattr(actual, name) == value, f"{name}: {getattr(actual, name)} is not {value}"
        else:
            assert_same_bits(getattr(actual, name), value, name)


def assert_same_images(actual, expected):
    for pair in zip(actual, expected, strict=True):
        assert_same_image(*pair)
