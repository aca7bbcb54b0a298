import enum

from cuda_emulator import buffers


class CUresult(enum.IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_NOT_FOUND = 500


def cuMemGetAddressRange(dptr):
    buffer = buffers.find(dptr)
    if buffer is None or buffer.device == buffers.PINNED or dptr == buffer.end:
        return CUresult.CUDA_ERROR_NOT_FOUND, None, None
    return CUresult.CUDA_SUCCESS, buffer.base, buffer.end - buffer.base
