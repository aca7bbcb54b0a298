"""A compiled kernel: checks a launch against its signature, runs it and explains its faults."""

import ctypes
import itertools
import linecache
import re
import subprocess
import zlib

import numpy as np

from cuda_emulator import buffers, build, machine
from cuda_emulator.errors import CUDADriverError, DeviceFault, LaunchRefused

NOT_FOUND = 500
MAX_BLOCKS = 2**31 - 1
# For each kind of parameter in abi.h: its name, and the NumPy kinds that may fill it.
KINDS = {
    "p": ("pointer", "iu"),
    "i": ("integer", "iu"),
    "f": ("float", "f"),
    "b": ("bool", "b"),
    "s": ("struct", "V"),
}

by_handle = {}
_handles = itertools.count(0x100000, 0x100)


class _Parameter(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_int), ("size", ctypes.c_int))


class _Description(ctypes.Structure):
    _fields_ = (
        ("invoke", ctypes.c_void_p),
        ("parameters", ctypes.POINTER(_Parameter)),
        ("parameter_count", ctypes.c_int),
        ("max_threads", ctypes.c_int),
    )


class Module:
    def __init__(self, source, options):
        build.runtime()
        self.path = build.build_module(source, options)
        self.library = ctypes.CDLL(self.path)
        machine.count("modules_compiled")

    def source_line(self, code_offset):
        """The innermost line of the module's own source at this code offset."""
        command = ["addr2line", "--inlines", "--exe", self.path, code_offset]
        frames = re.findall(r"^(.*):(\d+)", subprocess.check_output(command, text=True), re.MULTILINE)
        file, line = min(frames, key=lambda frame: "cuda_emulator/include" in frame[0], default=("?", 0))
        return f"{file}:{line} `{linecache.getline(file, int(line)).strip()}`"


class Kernel:
    def __init__(self, module, name):
        try:
            description = _Description.in_dll(module.library, f"emulated_{name}")
        except ValueError:
            raise CUDADriverError(NOT_FOUND) from None
        self.module, self.name = module, name
        self.address = ctypes.addressof(description)
        self.max_threads = description.max_threads
        self.parameters = [
            (chr(parameter.kind), parameter.size)
            for parameter in description.parameters[: description.parameter_count]
        ]
        self.device, self.handle = machine.current_device(), next(_handles)
        by_handle[self.handle] = self

    def arguments_at(self, address):
        """The values behind an array of pointers. Like the driver, this must take their types on trust."""
        pointers = (ctypes.c_void_p * len(self.parameters)).from_address(address)
        return [
            np.frombuffer(ctypes.string_at(pointer, size), f"{KINDS[kind][1][0]}{size}")
            for pointer, (kind, size) in zip(pointers, self.parameters, strict=True)
        ]

    def submit(self, queue, grid, block, arguments):
        """Queue a launch. Each argument is a NumPy array of one element."""
        machine.raise_sticky_error(CUDADriverError)
        block_count = self._extent("grid", grid, MAX_BLOCKS)
        thread_count = self._extent("block", block, self.max_threads)
        if len(arguments) != len(self.parameters):
            raise LaunchRefused(f"{self.name} takes {len(self.parameters)} arguments, got {len(arguments)}")
        for position, argument in enumerate(arguments):
            self._check_argument(position, argument)
        values = [argument.copy() for argument in arguments]
        machine.count("launches")
        seed = zlib.crc32(repr((machine.seed(), self.name, block_count)).encode())
        queue.submit(lambda: self._run(values, block_count, thread_count, queue.device, seed))

    def _extent(self, name, shape, most):
        if any(extent != 1 for extent in shape[1:]):
            raise LaunchRefused(f"{self.name}: the emulator runs only 1-D launches, got {name} {shape}")
        if not 1 <= shape[0] <= most:
            raise LaunchRefused(f"{self.name}: {name} must be from 1 to {most}, got {shape[0]}")
        return int(shape[0])

    def _check_argument(self, position, argument):
        kind, size = self.parameters[position]
        noun, numpy_kinds = KINDS[kind]
        subject = f"{self.name}: argument {position}"
        if argument.dtype.kind not in numpy_kinds or argument.itemsize != size:
            got = f"{argument.dtype} ({argument.itemsize} bytes)"
            raise LaunchRefused(f"{subject} must be a {size}-byte {noun}, got {got}")
        if kind == "p" and argument.item() and buffers.find(argument.item()) is None:
            raise LaunchRefused(f"{subject} is not device memory: a host pointer, or freed memory")

    def _run(self, values, block_count, thread_count, device, seed):
        runtime = build.runtime()
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        status = runtime.emulator_launch(self.address, pointers, block_count, thread_count, device, seed)
        if status:
            text = runtime.emulator_fault_text().decode()
            text = re.sub(r"@([0-9a-f]+)", lambda offset: self.module.source_line(offset[1]), text)
            raise DeviceFault(status, f"{self.name}, {text}")
