"""CUDA IPC between processes: an exported allocation moves into a memory file that others map."""

import ctypes
import mmap
import os
import secrets
import struct
import threading
import weakref

from cuda_emulator import buffers, machine, queues
from cuda_emulator.errors import INVALID_CONTEXT, INVALID_VALUE, CUDARuntimeError

HANDLE = struct.Struct("<ii16s40x")  # Process, file descriptor, and a name no other file has.
MAP_FIXED = 0x10

_mmap = ctypes.CDLL(None, use_errno=True).mmap
_mmap.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_mmap.restype = ctypes.c_size_t

_lock = threading.Lock()
_opened = {}  # Handle -> its buffer, once for each open not yet closed.


def _map_over(buffer, descriptor):
    protection, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | MAP_FIXED
    if _mmap(buffer.base, buffer.end - buffer.base, protection, flags, descriptor, 0) != buffer.base:
        raise OSError(ctypes.get_errno(), "mmap failed")


def export(address):
    buffer = buffers.find(address)
    if buffer is None or buffer.device == buffers.PINNED or buffer.imported:
        raise CUDARuntimeError(INVALID_VALUE)
    with queues.running:  # No kernel may write while the bytes move.
        if buffer.ipc_handle is None:
            name = secrets.token_bytes(16)
            descriptor = os.memfd_create(name.hex())
            weakref.finalize(buffer, os.close, descriptor)
            with open(descriptor, "wb", closefd=False) as file:
                file.write(ctypes.string_at(buffer.base, buffer.end - buffer.base))
            _map_over(buffer, descriptor)
            buffer.ipc_handle = HANDLE.pack(os.getpid(), descriptor, name)
    return buffer.ipc_handle


def _import(handle):
    process, descriptor, name = HANDLE.unpack(handle)
    if process == os.getpid():
        raise CUDARuntimeError(INVALID_CONTEXT)
    path = f"/proc/{process}/fd/{descriptor}"
    try:
        if os.readlink(path) != f"/memfd:{name.hex()} (deleted)":
            raise CUDARuntimeError(INVALID_VALUE)
        with open(path, "r+b") as file:
            buffer = buffers.Buffer(os.fstat(file.fileno()).st_size, machine.current_device())
            buffer.imported = True
            _map_over(buffer, file.fileno())
    except OSError:
        raise CUDARuntimeError(INVALID_VALUE) from None
    return buffer


def open_handle(handle):
    with _lock:
        buffer = _opened[handle][0] if handle in _opened else _import(handle)
        _opened.setdefault(handle, []).append(buffer)
    return buffer.base


def close(address):
    with _lock:
        for handle, opens in _opened.items():
            if opens[0].base == address:
                opens.pop()
                if not opens:
                    del _opened[handle]
                return
    raise CUDARuntimeError(INVALID_VALUE)
