"""NVRTC 13.0 loads its builtins during its first call, and fails any other call that arrives meanwhile."""

import threading
import time

from cuda_emulator.errors import CompileException

__all__ = ["getVersion"]

_LOADING_SECONDS = 0.05
_loading, _loaded = threading.Lock(), threading.Event()


def getVersion():
    if not _loaded.is_set():
        if not _loading.acquire(blocking=False):
            raise CompileException("nvrtc: error: failed to open libnvrtc-builtins", "", "module.cu", ())
        time.sleep(_LOADING_SECONDS)
        _loaded.set()
    return 13, 0
