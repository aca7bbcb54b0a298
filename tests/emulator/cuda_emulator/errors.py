"""CuPy's errors, and the two that only the emulator raises."""

INVALID_VALUE = 1
MEMORY_ALLOCATION = 2
NO_DEVICE = 100
INVALID_DEVICE = 101
INVALID_CONTEXT = 201
INVALID_HANDLE = 400
ILLEGAL_ADDRESS = 700
MISALIGNED_ADDRESS = 716
LAUNCH_FAILURE = 719
CAPTURE_UNSUPPORTED = 900
CAPTURE_INVALIDATED = 901

STATUS_TEXTS = {
    INVALID_VALUE: "cudaErrorInvalidValue: invalid argument",
    MEMORY_ALLOCATION: "cudaErrorMemoryAllocation: out of memory",
    NO_DEVICE: "cudaErrorNoDevice: no CUDA-capable device is detected",
    INVALID_DEVICE: "cudaErrorInvalidDevice: invalid device ordinal",
    INVALID_CONTEXT: "cudaErrorDeviceUninitialized: invalid device context",
    INVALID_HANDLE: "cudaErrorInvalidResourceHandle: invalid resource handle",
    ILLEGAL_ADDRESS: "cudaErrorIllegalAddress: an illegal memory access was encountered",
    MISALIGNED_ADDRESS: "cudaErrorMisalignedAddress: misaligned address",
    LAUNCH_FAILURE: "cudaErrorLaunchFailure: unspecified launch failure",
    CAPTURE_UNSUPPORTED: (
        "cudaErrorStreamCaptureUnsupported: operation not permitted when stream is capturing"
    ),
    CAPTURE_INVALIDATED: (
        "cudaErrorStreamCaptureInvalidated: operation failed due to a previous error during capture"
    ),
}


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(STATUS_TEXTS.get(status, f"CUDA error {status}"))
        self.status = status


class CUDADriverError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA driver error {status}")
        self.status = status


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        limited = f", limit set to: {limit:,} bytes" if limit else ""
        super().__init__(
            f"Out of memory allocating {size:,} bytes (allocated so far: {total:,} bytes{limited})."
        )


class CompileException(Exception):
    def __init__(self, msg, source, name, options, backend="nvrtc"):
        super().__init__(msg)
        self.source, self.name, self.options, self.backend = source, name, options, backend


class DeviceFault(CUDARuntimeError):
    """Queued work broke a rule. The call that waits for it raises this, and every later call its status."""

    def __init__(self, status, explanation):
        super().__init__(status)
        self.args = (f"{self.args[0]}: {explanation}",)


class LaunchRefused(Exception):
    """A launch that CuPy would pass on unchecked, though its shape or arguments are wrong."""
