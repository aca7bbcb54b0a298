"""Tests beside PyTorch and the libraries built on it. `make test-peers` runs them, on a wheel of boxsieve."""

import os
import tempfile

import pytest
import torch

from tests.devices import EMULATED
from tests.library.conftest import ops, postprocess

__all__ = ["ops", "postprocess"]

# ultralytics would otherwise call home, install packages, and change the user's settings.
os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": tempfile.mkdtemp()}


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    if request.param == "cuda" and (EMULATED or not torch.cuda.is_available()):
        pytest.skip("torch has no CUDA device here")
    return request.param
