"""`postprocess`."""

from typing import Any

from boxsieve.heads.head import Head
from boxsieve.planning.options import Options
from boxsieve.postprocessing.options import as_options
from boxsieve.postprocessing.prepared import prepared_call
from boxsieve.results.detections import Detections
from boxsieve.running.backends import stages_for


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
    call, arrays = prepared_call(inputs, head, options, image_sizes)
    originals = () if arrays.get("output") is inputs else (inputs,)
    with stages_for(arrays.values(), device, originals=originals) as stages:
        return call.run(stages, arrays)
