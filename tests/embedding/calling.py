"""boxsieve.h through ctypes, and the operator through ONNX Runtime, each as a twin of `postprocess`."""

import ctypes
import json
from types import SimpleNamespace

import numpy as np

import boxsieve
from boxsieve.postprocessing.prepared import named_arrays
from boxsieve.results.fields import FIELDS, PER_IMAGE, Sizes
from boxsieve.running.cpu.kernels import LIBRARY_PATH

_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "bool": 6}


class Refused(Exception):
    pass


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def tensor_of(array):
    if isinstance(array, Tensor):
        return array
    sizes = ctypes.c_int64 * array.ndim
    strides = None if array.flags.c_contiguous else sizes(*(each // array.itemsize for each in array.strides))
    code = _CODES[array.dtype.name.rstrip("0123456789")]
    return Tensor(
        array.ctypes.data, 1, 0, array.ndim, code, 8 * array.itemsize, 1, sizes(*array.shape), strides
    )


library = ctypes.CDLL(LIBRARY_PATH)
library.boxsieve_load.restype = ctypes.c_void_p
library.boxsieve_size.restype = ctypes.c_int64
library.boxsieve_error.restype = ctypes.c_char_p


def _checked(result):
    if result in (None, -1):
        raise Refused(library.boxsieve_error().decode("ascii"))
    return result


class Program:
    handle = None

    def __init__(self, text):
        text = text if isinstance(text, bytes) else text.encode()
        self.handle = ctypes.c_void_p(_checked(library.boxsieve_load(text, ctypes.c_size_t(len(text)))))

    def __del__(self, free=library.boxsieve_free):
        free(self.handle)

    def size(self, name):
        return _checked(library.boxsieve_size(self.handle, name.encode()))

    def room(self, image_count, width):
        """Every output, full of what no result holds."""
        sizes = Sizes(self.size("box_size") == 5, self.size("extra_count"), self.size("keypoint_count"))
        return {
            field.name: np.full(
                (image_count,) if field in PER_IMAGE else (image_count, width, *sizes.entry(field)),
                77,
                field.dtype,
            )
            for field in FIELDS
        }

    def run(self, inputs, outputs):
        names = (ctypes.c_char_p * len(outputs))(*(name.encode() for name in outputs))
        given, room = ((Tensor * len(each))(*map(tensor_of, each)) for each in (inputs, outputs.values()))
        counts = ctypes.c_size_t(len(inputs)), ctypes.c_size_t(len(outputs))
        _checked(library.boxsieve_run(self.handle, given, counts[0], names, room, counts[1]))
        return SimpleNamespace(**outputs)


def program_inputs(text, inputs, head, image_sizes=None):
    arrays = named_arrays(inputs, head, None) | {"image_sizes": np.array(image_sizes or (), np.int32)}
    return [arrays[each["name"]] for each in json.loads(text)["inputs"]]


def through_c(inputs, head, options=None, *, image_sizes=None, like, **fields):
    """With outputs of the size that the result `like` has."""
    text = boxsieve.saved_program(inputs, head, options, image_sizes=image_sizes is not None, **fields)
    program = Program(text)
    return program.run(program_inputs(text, inputs, head, image_sizes), program.room(*like.scores.shape))
