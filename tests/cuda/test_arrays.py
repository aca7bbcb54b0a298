"""Device arrays behave as NumPy's do. On a real GPU, this checks the stand-in's array against CuPy's."""

import cupy
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

HOST = np.arange(24, dtype=np.float32).reshape(2, 3, 4)

VIEWS = {
    "index": lambda array: array[1],
    "slices": lambda array: array[:, ::-1, 1::2],
    "new axis": lambda array: array[..., None, 2],
    "element": lambda array: array[1, 2, 3],
    "T": lambda array: array.T,
    "transpose": lambda array: array.transpose(0, 2, 1),
    "reshape": lambda array: array.reshape(6, -1),
    "view": lambda array: array.view(np.uint16),
}


@pytest.mark.parametrize("name", VIEWS)
def test_views_share_memory_and_match_numpy(name):
    array = cupy.asarray(HOST)
    view = VIEWS[name](array)
    assert view.data.mem is array.data.mem
    assert_array_equal(cupy.asnumpy(view), VIEWS[name](HOST), strict=True)


def test_copies_conversions_and_empty_arrays():
    array = cupy.asarray(HOST)
    assert_array_equal(array.T.reshape(-1).get(), HOST.T.reshape(-1))
    assert_array_equal(array.astype(np.int64).get(), HOST.astype(np.int64), strict=True)
    assert cupy.ascontiguousarray(array.T).strides == (24, 8, 4)
    assert cupy.empty((2, 0, 4))[1].get().shape == (0, 4)
    assert (len(array), int(array[1, 0, 1]), bool(array[0, 0, 0])) == (2, 13, False)


def test_an_array_over_raw_memory_has_the_given_strides():
    array = cupy.asarray(HOST)
    memory = cupy.cuda.UnownedMemory(array.data.ptr, array.nbytes, array)
    strided = cupy.ndarray((3, 2), np.float32, cupy.cuda.MemoryPointer(memory, 4) + 4, (16, 48))
    assert_array_equal(strided.get(), HOST[:, :, 2].T)


def test_bfloat16_makes_the_round_trip():
    host = HOST.astype(ml_dtypes.bfloat16)
    assert_array_equal(cupy.asarray(host)[1].get(), host[1], strict=True)


def test_nothing_crosses_to_or_from_the_host_implicitly():
    with pytest.raises(TypeError, match="Implicit conversion"):
        np.asarray(cupy.asarray(HOST))
    with pytest.raises(TypeError, match="CPU arrays"):
        cupy.from_dlpack(HOST)
