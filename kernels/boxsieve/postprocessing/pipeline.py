"""`postprocess`."""

from typing import Any

from boxsieve.basics.arrays import on_host
from boxsieve.basics.control import UNATTENDED
from boxsieve.heads.head import Head
from boxsieve.heads.photos import plain_sizes
from boxsieve.planning.options import Options
from boxsieve.postprocessing.options import as_options
from boxsieve.postprocessing.prepared import PreparedCall, RecentCalls, named_arrays, prepared_call
from boxsieve.results.detections import Detections
from boxsieve.running.backends import backend_of
from boxsieve.running.inputs import kind_of
from boxsieve.running.stages import Backend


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
        inputs: One array, or several as a runtime returns them, in a list or by name: NumPy, CuPy or anything
            with DLPack, with any strides. The first axis is the image.
        head: How to read `inputs`. A string names a layout with its defaults.
        options: Thresholds and limits. Any field can also be given as a keyword, which wins.
        image_sizes: Each photo's (height, width), to get boxes and keypoints in photo pixels, clipped.
        device: "cpu", "cuda" or "cuda:N". Unset, the work runs where the input lives.

    Returns:
        NumPy arrays for host input, CuPy arrays for device input. CuPy or torch input is processed on its
        library's current stream, and a greedy call with `max_detections` up to 4096 does not wait for it.

    Raises:
        InvalidInput: An argument is wrong.
        DeviceUnavailable: CUDA was asked for and cannot be used.
    """
    if option_fields:
        options = as_options(options, option_fields)
    key = _key_of(inputs, head, options, image_sizes, device)
    if known := _REPEATED.get(key):
        arrays = {"output": inputs}
    else:
        arrays = named_arrays(inputs, head, options)
        call = prepared_call(arrays, head, options, image_sizes)
        known = call, backend_of(arrays.values(), device), not all(map(on_host, arrays.values()))
        if key and arrays["output"] is inputs:
            _REPEATED.put(key, known, call.held_bytes)
    call, backend, resident = known
    with backend.stages(UNATTENDED, resident, () if key else (inputs,)) as stages:
        return call.run(stages, arrays)


# A GPU launches a frame in less time than it takes to find the frame's call and its device.
_REPEATED = RecentCalls[tuple[PreparedCall, Backend, bool]]()


def _key_of(inputs: Any, head: Any, options: Any, image_sizes: Any, device: Any) -> tuple[Any, ...] | None:
    """None unless the input is one NumPy or CuPy array, and the rest is quick to compare."""
    sizes = None if image_sizes is None else plain_sizes(image_sizes)
    if (
        not (kind := kind_of(inputs))
        or (sizes is None and image_sizes is not None)
        or not (device is None or type(device) is str)
    ):
        return None
    return head if type(head) is str else id(head), id(options), sizes, device, kind
