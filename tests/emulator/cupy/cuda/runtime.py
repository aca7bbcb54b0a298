from cuda_emulator import ipc, machine, queues, transfers
from cuda_emulator.errors import CUDARuntimeError as CUDARuntimeError

from cupy.cuda.memory import _free_bytes

memcpyHostToDevice = transfers.HOST_TO_DEVICE
memcpyDeviceToHost = transfers.DEVICE_TO_HOST
memcpyDeviceToDevice = transfers.DEVICE_TO_DEVICE
memcpyDefault = transfers.INFERRED
cudaIpcMemLazyEnablePeerAccess = 1


def driverGetVersion():
    return 12090


def runtimeGetVersion():
    return 12090


def getDeviceCount():
    return machine.device_count()


def getDevice():
    return machine.current_device()


def setDevice(device):
    machine.set_device(device)


def getDeviceProperties(device):
    machine.check_device(device)
    return {
        "name": b"CUDA emulator",
        "major": 7,
        "minor": 5,
        "multiProcessorCount": 4,
        "totalGlobalMem": machine.memory_bytes(),
    }


def memGetInfo():
    return _free_bytes(), machine.memory_bytes()


def deviceSynchronize():
    queues.synchronize_device(machine.current_device())


def streamIsCapturing(stream):
    return queues.queue_for(stream).captured is not None


def memcpyAsync(dst, src, size, kind, stream):
    transfers.copy(queues.queue_for(stream), int(dst), int(src), int(size), kind)


def memsetAsync(ptr, value, size, stream):
    transfers.fill(queues.queue_for(stream), int(ptr), value, int(size))


def ipcGetMemHandle(devPtr):
    machine.raise_sticky_error()
    return ipc.export(devPtr)


def ipcOpenMemHandle(handle, flags=cudaIpcMemLazyEnablePeerAccess):
    if not isinstance(handle, bytes):
        raise TypeError(f"Argument 'handle' has incorrect type (expected bytes, got {type(handle).__name__})")
    if len(handle) != ipc.HANDLE.size:
        raise IndexError(f"expected {ipc.HANDLE.size} bytes, got {len(handle)}")
    machine.raise_sticky_error()
    return ipc.open_handle(handle)


def ipcCloseMemHandle(devPtr):
    machine.raise_sticky_error()
    ipc.close(devPtr)
