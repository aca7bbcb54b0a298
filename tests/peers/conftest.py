"""Tests beside PyTorch and the libraries built on it. `make test-peers` runs them, on a wheel of boxsieve."""

from tests.library.conftest import ops, postprocess

__all__ = ["ops", "postprocess"]
