"""torchvision's answers to the GPU workloads, on whichever device their tensors are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torchvision

from benchmarks.checks import as_tables, same_items, same_tables
from benchmarks.frames import DEPLOYMENT
from benchmarks.gpu.workloads import Workload
from benchmarks.harness import Contender
from benchmarks.lean import CLASS_OFFSET
from benchmarks.scenes import IOU_THRESHOLD

_FUSED = "its CUDA kernel rounds IoU in its own way"


def check_usable(device: str) -> None:
    """Raises if torch or torchvision was built without the device."""
    torchvision.ops.nms(torch.ones((1, 4), device=device), torch.ones(1, device=device), IOU_THRESHOLD)


def _tensors(workload: Workload, device: str) -> list[torch.Tensor]:
    return [torch.tensor(array, device=device) for array in workload.inputs]


def _postprocess(frame: torch.Tensor) -> tuple[torch.Tensor, ...]:
    best, classes = frame[4:].max(0)
    rows = (best > DEPLOYMENT.score_threshold).nonzero()[:, 0]
    centred, scores, classes = frame[:4, rows].T, best[rows], classes[rows]
    half = centred[:, 2:] / 2
    boxes = torch.cat([centred[:, :2] - half, centred[:, :2] + half], 1)
    kept = torchvision.ops.batched_nms(boxes, scores, classes, DEPLOYMENT.iou_threshold)[
        : DEPLOYMENT.max_detections
    ]
    return boxes[kept], scores[kept], classes[kept]


def frame(workload: Workload, device: str) -> list[Contender]:
    expected = as_tables(workload.function(*workload.inputs))

    def check(answer: tuple[torch.Tensor, ...]) -> str:
        return same_tables(expected, [torch.column_stack([part.float() for part in answer])], CLASS_OFFSET)

    return [
        Contender(
            "torch filter + torchvision", partial(_postprocess, _tensors(workload, device)[0][0]), check
        )
    ]


def _suppressor(
    name: str, function: Callable[..., Any], excuse: str, workload: Workload, device: str
) -> Contender:
    expected = workload.function(*workload.inputs).tolist()
    call = partial(function, *_tensors(workload, device), IOU_THRESHOLD)
    return Contender(name, call, lambda kept: same_items(expected, kept.tolist(), excuse))


def nms(workload: Workload, device: str) -> list[Contender]:
    return [_suppressor("torchvision", torchvision.ops.nms, _FUSED, workload, device)]


def batched_nms(workload: Workload, device: str) -> list[Contender]:
    """Both strategies, since the one that `batched_nms` picks by size may be the slower."""
    strategies = torchvision.ops.boxes
    return [
        _suppressor(
            "torchvision (shifted)", strategies._batched_nms_coordinate_trick, CLASS_OFFSET, workload, device
        ),
        _suppressor("torchvision (per class)", strategies._batched_nms_vanilla, _FUSED, workload, device),
    ]
