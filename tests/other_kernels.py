"""BOXSIEVE_TEST_KERNELS names a CMake build folder whose CPU kernels stand in for the installed ones."""

import os
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path


def load_if_named():
    if folder := os.environ.get("BOXSIEVE_TEST_KERNELS"):
        (file,) = Path(folder).glob("_kernels.*.so")
        spec = spec_from_file_location("boxsieve.running.cpu._kernels", file)
        sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
