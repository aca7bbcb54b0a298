"""boxsieve inside an ONNX model, as an operator that ONNX Runtime runs on the CPU without Python."""

from boxsieve.onnx.appending import append
from boxsieve.running.cpu import kernels

__all__ = ["append", "library_path"]


def library_path() -> str:
    """The path of libboxsieve, for ONNX Runtime's `register_custom_ops_library`. It needs no other file."""
    return kernels.LIBRARY_PATH
