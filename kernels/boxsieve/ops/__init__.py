"""Other libraries' operators, under their own names and signatures. docs/operators.md maps each one.

Inputs are NumPy or CuPy arrays, or tensors with DLPack. Results come back where the input lives, and
`device` says where the work runs, both as in `boxsieve.postprocess`.
"""

from boxsieve.ops.indexing import argwhere, sparse_reshape
from boxsieve.ops.mxnet import box_nms
from boxsieve.ops.onnx import onnx_nms
from boxsieve.ops.tensorflow import combined_nms, soft_nms
from boxsieve.ops.torchvision import batched_nms, nms
from boxsieve.ops.tvm import get_valid_counts, non_max_suppression

__all__ = [
    "argwhere",
    "batched_nms",
    "box_nms",
    "combined_nms",
    "get_valid_counts",
    "nms",
    "non_max_suppression",
    "onnx_nms",
    "soft_nms",
    "sparse_reshape",
]
