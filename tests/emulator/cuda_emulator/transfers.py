"""Copies and fills, with the timing CUDA gives each kind of memory."""

import ctypes

from cuda_emulator import buffers, machine
from cuda_emulator.errors import INVALID_VALUE, LAUNCH_FAILURE, CUDARuntimeError, DeviceFault

HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, INFERRED = range(5)
PAGEABLE, PINNED, DEVICE = "pageable", "pinned", "device"


def _place(address, size):
    buffer = buffers.find(address)
    if not address or (buffer is not None and buffers.holding(address, size) is None):
        raise CUDARuntimeError(INVALID_VALUE)
    if buffer is None:
        return PAGEABLE
    return PINNED if buffer.device == buffers.PINNED else DEVICE


def copy(queue, destination, source, size, kind):
    machine.raise_sticky_error()
    if size == 0:
        return
    origin, target = _place(source, size), _place(destination, size)
    direction = 2 * (origin == DEVICE) + (target == DEVICE)
    if kind not in (direction, INFERRED):
        raise CUDARuntimeError(INVALID_VALUE)
    if PAGEABLE in (origin, target):
        queue.refuse_under_capture()  # CUDA would use the address at every replay, whatever lies there then.
    if direction in (HOST_TO_DEVICE, DEVICE_TO_HOST):
        machine.count("bytes_to_device" if direction == HOST_TO_DEVICE else "bytes_to_host", size)
    # The driver reads pageable memory before it returns, and pinned memory when the stream gets there.
    staged = ctypes.string_at(source, size) if origin != DEVICE and queue.captured is None else None
    if target == PINNED:
        buffers.find(destination).is_copy_target = True

    def move():
        ends = ((source, origin), (destination, target))
        held = [buffers.require_live(address, size) for address, place in ends if place != PAGEABLE]
        if (
            origin == PINNED
            and staged
            and not held[0].is_copy_target
            and staged != ctypes.string_at(source, size)
        ):
            raise DeviceFault(
                LAUNCH_FAILURE, "the host changed pinned memory while a copy from it was queued"
            )
        ctypes.memmove(destination, staged if origin == PAGEABLE else source, size)

    task = queue.submit(move)
    if target == PAGEABLE:
        machine.count("synchronizations")
        task.finish()


def fill(queue, address, byte, size):
    machine.raise_sticky_error()
    if size == 0:
        return
    if _place(address, size) != DEVICE:
        raise CUDARuntimeError(INVALID_VALUE)

    def set_bytes():
        _held = buffers.require_live(address, size)
        ctypes.memset(address, byte, size)

    queue.submit(set_bytes)
