"""Reaching the installed CuPy from a process in which the emulator may shadow it."""

import importlib.metadata
import os
from pathlib import Path

from tests.devices import EMULATOR

_BUILDS = [dist.name for dist in importlib.metadata.distributions() if dist.name.startswith("cupy")]
INSTALLED = bool(_BUILDS)
CUDA_VERSION = 12 if "cupy-cuda12x" in _BUILDS else 13


def real_cupy_env():
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    kept = [entry for entry in entries if Path(entry).resolve() != EMULATOR]
    return os.environ | {"PYTHONPATH": os.pathsep.join(kept)}
