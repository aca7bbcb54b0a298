from functools import partial
from types import SimpleNamespace

import pytest

import boxsieve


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
