"""Which back end a call runs on. Neither is imported until it is chosen."""

import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.basics.control import UNATTENDED, Control
from boxsieve.basics.errors import InvalidInput
from boxsieve.planning.plan import Plan
from boxsieve.running.stages import Backend, Stages

if TYPE_CHECKING:
    from boxsieve.running.cpu.program import CpuProgram


def cpu_program(plan: Plan) -> "CpuProgram":
    """For what only the CPU does."""
    return _backend_for("cpu").compile(plan)  # type: ignore[return-value]


@cache
def cpu_kernels() -> ModuleType:
    """For the compiled code that needs no plan."""
    return import_module("boxsieve.running.cpu.kernels")


def backend_for(device: str) -> Backend:
    if isinstance(device, getattr(sys.modules.get("torch"), "device", ())):
        device = str(device)
    if not isinstance(device, str):
        raise checks.refuse("device", '"cpu", "cuda" or "cuda:N"', device)
    return _backend_for(device)


@lru_cache(maxsize=64)
def _backend_for(device: str) -> Backend:
    if device == "cpu":
        from boxsieve.running.cpu.backend import CpuBackend

        return CpuBackend()
    match = re.fullmatch(r"cuda(?::([0-9]{1,4}))?", device)
    if match is None:
        raise checks.refuse("device", '"cpu", "cuda" or "cuda:N"', device)
    return _gpu(int(match[1] or 0))


@cache
def _gpu(index: int) -> Backend:
    from boxsieve.running.cuda.backend import CudaBackend

    return CudaBackend(index)


def backend_of(arrays: Iterable[Array], device: str | None) -> Backend:
    """That of `device`, or of wherever `arrays` live."""
    return _resident_backend(arrays, device) or backend_for("cpu" if device is None else device)


def stages_for(
    arrays: Iterable[Array], device: str | None, *, originals: Iterable[Any], control: Control = UNATTENDED
) -> AbstractContextManager[Stages]:
    """The stages of `backend_of`. `originals` are what the caller passed."""
    if backend := _resident_backend(arrays, device):
        return backend.stages(control, True, originals)
    return (_backend_for("cpu") if device is None else backend_for(device)).stages(control)


def refuse_capture(array: Array) -> None:
    """For a call that reads a device array before it has its stages, which would refuse."""
    if type(array) is not np.ndarray:
        from boxsieve.running.cuda import device

        with device.OnDevice(array.data.device_id):
            device.refuse_capture(device.current_stream())


def _resident_backend(arrays: Iterable[Array], device: str | None) -> Backend | None:
    home = None
    for array in arrays:
        if type(array) is not np.ndarray and home != (index := array.data.device_id):
            if home is not None:
                raise InvalidInput(
                    f"the inputs are on several GPUs ({sorted([home, index])}); move them to one"
                )
            home = index
    if home is None:
        return None
    if device not in (None, "cuda") and backend_for(device).name != f"cuda:{home}":
        raise InvalidInput(
            f"device is {device!r}, but the input is on cuda:{home} and is never moved; leave device unset, "
            "or move the input first"
        )
    return _gpu(home)
