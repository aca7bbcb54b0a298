"""The same values in other memory. `put` places an array on the host or on a device."""

import numpy as np


class Foreign:
    """Another library's tensor: all that it offers is DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **arguments):
        return self._array.__dlpack__(**arguments)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def backwards(array, put=np.asarray):
    every_axis = (slice(None, None, -1),) * array.ndim
    return put(array[every_axis].copy())[every_axis]


def with_gaps(array, put=np.asarray):
    wide = np.ones([2 * side + 1 for side in array.shape], array.dtype)
    every_other = (slice(1, None, 2),) * array.ndim
    wide[every_other] = array
    return put(wide)[every_other]


def fortran(array, put=np.asarray):
    return put(array.T.copy()).T


def one_element_in(array, put=np.asarray):
    """Contiguous, but not aligned for vector loads."""
    return put(np.insert(array.ravel(), 0, 0))[1:].reshape(array.shape)


def big_endian(array):
    return array.astype(array.dtype.newbyteorder(">"))


def unaligned(array):
    return np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1).reshape(array.shape)


def field_of_a_record(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("flag", "u1")])
    records["value"] = array
    return records["value"]


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


STRIDINGS = [backwards, with_gaps, fortran, one_element_in]
HOST_FORMS = [*STRIDINGS, big_endian, unaligned, field_of_a_record, read_only, Foreign]
