"""Whatever the stand-in accepts, the installed CuPy accepts too. CuPy imports without a driver."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cuda.real_cupy import INSTALLED, real_cupy_env
from tests.devices import EMULATOR

pytestmark = pytest.mark.skipif(not INSTALLED, reason="CuPy is not installed")

DESCRIBE = Path(__file__).with_name("describe_cupy.py")
STAND_IN_ENV = os.environ | {"PYTHONPATH": str(EMULATOR)}


def python_output(env, *arguments):
    return subprocess.check_output([sys.executable, *arguments], env=env, text=True)


def positional(parameters):
    return list(itertools.takewhile(lambda parameter: not parameter.startswith("*"), parameters))


def accepts_every_call(real, stand_in):
    """The stand-in may leave out optional parameters, and take others only by keyword."""
    required = [parameter for parameter in positional(real) if "=" not in parameter]
    leading = positional(stand_in)
    return (
        leading == positional(real)[: len(leading)]
        and set(stand_in) - {"*"} <= set(real)
        and set(required) <= set(stand_in)
    )


@pytest.mark.parametrize(
    ("stand_in", "accepted"),
    [
        (["a", "b=1"], True),
        (["a", "*", "c=2"], True),
        (["a", "c=2"], False),
        (["a", "b=2"], False),
        (["a", "*", "d=1"], False),
        ([], False),
    ],
)
def test_the_comparison_of_signatures(stand_in, accepted):
    assert accepts_every_call(["a", "b=1", "c=2"], stand_in) == accepted


def test_names_signatures_and_constants_are_cupys():
    stand_in = json.loads(python_output(STAND_IN_ENV, DESCRIBE))
    real = json.loads(python_output(real_cupy_env(), DESCRIBE, *stand_in))
    assert {"cupy.ndarray.get", "cupy.cuda.runtime.memcpyAsync", "cupy.cuda.Stream"} <= set(stand_in)
    assert [name for name, described in real.items() if described is None] == []

    def agree(ours, theirs):
        rest_agrees = ours | {"parameters": None} == theirs | {"parameters": None}
        return rest_agrees and accepts_every_call(theirs.get("parameters", []), ours.get("parameters", []))

    differences = [
        f"{name}: {ours} but {real[name]}" for name, ours in stand_in.items() if not agree(ours, real[name])
    ]
    assert not differences, "\n".join(differences)


def test_errors_read_as_cupys_do():
    script = """
import cupy
for status in (1, 2, 100, 101, 201, 400, 700, 716, 719, 900, 901):
    error = cupy.cuda.runtime.CUDARuntimeError(status)
    print(error.status, error)
print(cupy.cuda.memory.OutOfMemoryError(1000, 2000), cupy.cuda.memory.OutOfMemoryError(1000, 2000, 3000))
"""
    assert python_output(STAND_IN_ENV, "-c", script) == python_output(real_cupy_env(), "-c", script)
