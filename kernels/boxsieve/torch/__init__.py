"""boxsieve as PyTorch operators: tensors in, tensors out, on the input's device and torch's current stream.

They compile into one graph, and can be exported and traced. Import this module before loading such a program.
"""

from boxsieve.torch.detections import postprocess
from boxsieve.torch.picks import batched_nms, nms

__all__ = ["batched_nms", "nms", "postprocess"]
