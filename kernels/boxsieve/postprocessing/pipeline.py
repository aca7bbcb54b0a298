"""`postprocess`, and the running of prepared requests."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxsieve.arrays import on_host
from boxsieve.backends import Backend, Stages, stages_for
from boxsieve.heads.head import Head
from boxsieve.options import Options, as_options
from boxsieve.postprocessing.request import Request, RowSubset, prepare
from boxsieve.results.detections import Array, Detections, from_fields

__all__ = ["Request", "RowSubset", "postprocess", "prepare", "run_together"]


def postprocess(
    inputs: Any,
    head: Head | str,
    options: Options | None = None,
    *,
    image_sizes: Any = None,
    device: str | None = None,
    **option_fields: Any,
) -> Detections:
    """Turn a detector's raw output into its final boxes.

    Args:
        inputs: One array, or a mapping of names to arrays: NumPy, CuPy or anything with DLPack, with any
            strides. The first axis is the image.
        head: How to read `inputs`. A string names a layout with its defaults.
        options: Thresholds and limits. Any field can also be given as a keyword, which wins.
        image_sizes: Each photo's (height, width), to get boxes and keypoints in photo pixels, clipped.
        device: "cpu", "cuda" or "cuda:N". Unset, the work runs where the input lives.

    Returns:
        NumPy arrays for host input, CuPy arrays for device input. CuPy input is processed on CuPy's
        current stream, and a greedy call with `max_detections` up to 4096 returns without waiting for it.

    Raises:
        InvalidInput: An argument is wrong.
        DeviceUnavailable: CUDA was asked for and cannot be used.
    """
    request = prepare(inputs, head, as_options(options, option_fields), image_sizes=image_sizes)
    originals = (
        inputs.values() if type(inputs) is not np.ndarray and isinstance(inputs, Mapping) else (inputs,)
    )
    with stages_for(request.inputs.values(), device, originals=originals) as stages:
        return from_fields(_sieve(request, stages))


def _sieve(request: Request, stages: Stages) -> dict[str, Array]:
    plan, placed = request.plan, {}
    moved = False
    for name, array in request.inputs.items():
        placed[name] = stages.place(array)
        moved = moved or placed[name] is not array
    if moved:
        plan = request.plan_for(placed)
    for name, table in request.tables.items():
        placed[name] = stages.place(table)
    return stages.sieve(plan, placed)


def run_together(requests: Sequence[Request], backend: Backend) -> list[Detections]:
    """Host results for each request. On a GPU, requests with one plan share their launches."""
    groups: dict[object, list[int]] = {}
    for position, request in enumerate(requests):
        groups.setdefault(request.plan if _can_join(request, backend) else position, []).append(position)
    answers: dict[int, Detections] = {}
    for positions in groups.values():
        answers.update(zip(positions, _run_group([requests[p] for p in positions], backend), strict=True))
    return [answers[position] for position in range(len(requests))]


def _can_join(request: Request, backend: Backend) -> bool:
    """Only arrays that run along the image axis can be joined, and M must not depend on the others."""
    return (
        backend.name != "cpu"
        and request.plan.limit is not None
        and request.full_row_count is None
        and "anchors" not in request.inputs
        and all(map(on_host, request.inputs.values()))
    )


def _run_group(requests: Sequence[Request], backend: Backend) -> list[Detections]:
    first = requests[0]
    with backend.stages() as stages:
        if len(requests) == 1:
            return [from_fields(_sieve(first, stages))]
        inputs = {
            name: stages.place_joined([each.inputs[name] for each in requests]) for name in first.inputs
        }
        tables = {name: np.concatenate([each.tables[name] for each in requests]) for name in first.tables}
        joined = _sieve(first._replace(inputs=inputs, tables=tables, plan=first.plan_for(inputs)), stages)
    size = first.plan.image_count
    return [
        Detections(**{name: array[part * size : (part + 1) * size] for name, array in joined.items()})
        for part in range(len(requests))
    ]
