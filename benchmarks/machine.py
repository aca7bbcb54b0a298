"""The hardware and software that a run's figures belong to."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

_THREAD_VARIABLES = (
    "BOXSIEVE_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
_PACKAGES = re.compile(
    r"boxsieve|numpy|numba|grpcio|cupy.*|torch|torchvision|ultralytics|onnxruntime|opencv-python|powerboxes|lsnms"
    r"|sahi|ensemble.boxes"
)


def use_one_thread() -> None:
    """For this process and its children. Call it before NumPy, Numba or torch is imported."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # Either would hold a peer to generic code.
        os.environ.pop(name, None)


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {core_count()} cores, {platform.system()}"


def versions() -> str:
    found = {
        f"{each.name} {each.version}"
        for each in metadata.distributions()
        if _PACKAGES.fullmatch(each.name or "")
    }
    return ", ".join([f"Python {platform.python_version()}", *sorted(found)])
