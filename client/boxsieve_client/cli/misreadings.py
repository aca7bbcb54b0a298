"""Signs that a run which succeeded has read its tensor, or named its classes, wrongly."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import boxsieve
from boxsieve import Head, ImageDetections
from boxsieve.engine import LAYOUTS, is_normalized, misreadings, stated_class_count
from boxsieve_client.cli.detector import Detector, in_toml
from boxsieve_client.cli.tensor_files import Arrays
from boxsieve_client.cli.terminal import counted

_SURELY_PIXELS = 8


def likely_misreadings(
    inputs: Arrays,
    detector: Detector,
    found: Sequence[ImageDetections],
    names: Mapping[int, str],
    has_photos: bool,
) -> Iterator[str]:
    head, layout = detector.head, LAYOUTS[detector.head.layout]

    def cure(flag: str, setting: str) -> str:
        return flag if detector.model is None else in_toml(setting, detector.model)

    if has_photos and head.resize is None and (resize := layout.upstream_resize):
        advice = cure(f"pass --resize {resize}", f'resize = "{resize}"')
        if layout.resize(head) != resize:
            yield f"a centred letterbox was undone, but {head.layout} models usually have {resize}; {advice}"
    if not layout.has_grids and any(map(len, found)):
        largest = _largest_coordinate(inputs, detector)
        if not is_normalized(head) and largest <= misreadings.LARGEST_FRACTION:
            advice = cure("pass --normalized", "normalized = true")
            yield f"the boxes look like fractions of the input, but were read as pixels; {advice}"
        if is_normalized(head) and largest > _SURELY_PIXELS:
            advice = cure("use --no-normalized", "normalized = false")
            yield f"the boxes look like pixels, but were read as fractions of the input; {advice}"
    if names:
        yield from _misfit_names(inputs, head, found, names)


def _largest_coordinate(inputs: Arrays, detector: Detector) -> float:
    """Of the boxes as they are stored, since the answer may be scaled and clipped."""
    head = replace(detector.head, normalized=False, keypoints_normalized=None, input_size=(1, 1))
    return float(abs(boxsieve.postprocess(inputs, head, detector.options).boxes[..., :4]).max())


def _misfit_names(
    inputs: Arrays, head: Head, found: Sequence[ImageDetections], names: Mapping[int, str]
) -> Iterator[str]:
    last = max(names)
    given = f"--names has {counted(len(names), 'name')}, for classes {min(names)} to {last}"
    count = inputs["scores"].shape[-1] if "scores" in inputs else stated_class_count(head)
    if count is None:
        if (highest := max((each for image in found for each in image.classes.tolist()), default=0)) > last:
            yield f"{given}, but class {highest} was found; check that these are the model's names"
        return
    # A background in the last column may go without a name.
    named = count - (
        head.background_class == count - 1
        or (head.background_class is None and LAYOUTS[head.layout].background_last)
    )
    if last + 1 not in (named, count):
        advice = (
            "for COCO's own ids, pass --names coco91" if named == 91 else "give one for each class, from 0"
        )
        yield f"{given}, but the head has classes 0 to {named - 1}, so labels may be wrong; {advice}"
