"""BOXSIEVE_TEST_KERNELS names a CMake build folder whose CPU kernels stand in for the installed ones."""

import os
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path


def load_if_named():
    if not (folder := os.environ.get("BOXSIEVE_TEST_KERNELS")):
        return
    files = {
        f"boxsieve.running.cpu.{file.name.partition('.')[0]}": file for file in Path(folder).glob("_*.so")
    }

    def load(name):
        sys.modules[name] = module_from_spec(spec := spec_from_file_location(name, files[name]))
        spec.loader.exec_module(sys.modules[name])
        return sys.modules[name]

    for variant in load("boxsieve.running.cpu._baseline").usable_variants()[:-1]:
        load(f"boxsieve.running.cpu._{variant}")
