import importlib
import sys
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import pytest

import boxsieve
from boxsieve.heads import reading
from boxsieve.postprocessing.prepared import _PLANS, _RECENT
from tests.devices import EMULATED


@pytest.fixture
def postprocess(device):
    return partial(boxsieve.postprocess, device=device)


@pytest.fixture
def ops(device):
    from boxsieve import ops

    return SimpleNamespace(**{name: partial(getattr(ops, name), device=device) for name in ops.__all__})


@pytest.fixture(params=["cuda", "cuda-small"])
def cupy(request):
    """CuPy or its stand-in, under each tuning."""
    import cupy

    if request.param == "cuda-small":
        request.getfixturevalue("small_tuning")
    return cupy


@pytest.fixture
def torch(monkeypatch):
    """The real one where it has a GPU."""
    with suppress(ImportError):
        if not EMULATED and (real := importlib.import_module("torch")).cuda.is_available():
            return real
    monkeypatch.setitem(sys.modules, "torch", importlib.import_module("tests.library.torch_stand_in"))
    return sys.modules["torch"]


@pytest.fixture
def counting():
    if not EMULATED:
        pytest.skip("only the emulator counts launches and transfers")
    import cuda_emulator

    return cuda_emulator.counting


@pytest.fixture
def any_values(monkeypatch):
    """Calls are answered even where their values contradict the head."""
    monkeypatch.setattr(reading, "_expect_values", lambda *_, **__: None)
    _PLANS.clear()
    _RECENT.clear()
    yield
    _PLANS.clear()
    _RECENT.clear()
