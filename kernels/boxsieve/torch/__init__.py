"""boxsieve as PyTorch operators: tensors in, tensors out, on the input's device and torch's current stream.

They compile into one graph, and can be exported and traced. Import this module before loading such a program.
"""

import torch

if torch.__version__ < "2.10":  # torch compares its versions by their numbers.
    raise ImportError(
        f"boxsieve.torch needs torch 2.10 or later, found {torch.__version__}; upgrade with "
        'pip install "boxsieve[torch]", or call boxsieve.postprocess, which takes any torch\'s tensors'
    )

from boxsieve.torch.detections import postprocess
from boxsieve.torch.picks import batched_nms, nms

__all__ = ["batched_nms", "nms", "postprocess"]
