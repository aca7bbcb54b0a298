"""`saved_program`: a call of `postprocess`, as text that libboxsieve runs without Python."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array
from boxsieve.basics.contradictions import refusals
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.describing import describe
from boxsieve.heads.head import Head, as_head
from boxsieve.heads.input_sizes import own_row_counts
from boxsieve.heads.photos import MAX_PHOTO_SIDE
from boxsieve.planning import saved
from boxsieve.planning.options import Options
from boxsieve.planning.plan import Plan
from boxsieve.postprocessing.options import as_options
from boxsieve.postprocessing.prepared import named_arrays
from boxsieve.postprocessing.request import prepare

IMAGE_SIZES = "image_sizes"


def saved_program(
    example: Any,
    head: Head | str,
    options: Options | None = None,
    *,
    image_sizes: bool = False,
    **option_fields: Any,
) -> str:
    """Return the text of a program that does what `postprocess` would, for `boxsieve_load` in boxsieve.h.

    Args:
        example: A model's output, as `postprocess` takes it. Only its shapes and types are used, and the
            program takes any batch. It takes any number of rows too, unless the head's grids settle it.
        image_sizes: Give the program a last input, int32 [B, 2], for each photo's height and width.
    """
    head, options = as_head(head), as_options(options, option_fields)
    return program_text(named_arrays(example, head, options), head, options, image_sizes)[0]


def program_text(
    arrays: Mapping[str, Array], head: Head, options: Options, has_photos: bool
) -> tuple[str, list[str], Plan]:
    """Also the names of those `arrays` that the program takes, in its order, and their plan."""
    has_photos = checks.flag(IMAGE_SIZES, has_photos)
    plan = prepare(arrays, head, options).plan
    if plan.prototypes is not None:
        raise InvalidInput(
            "a saved program cannot draw masks",
            cure="set ${masks=False}, and their coefficients come as extras",
        )
    if not plan.row_count:
        raise InvalidInput("a program cannot be saved from an example without rows; pass real output")
    # A photo of the input's own size lets the head be checked for photos.
    photo = tuple(min(side, MAX_PHOTO_SIDE) for side in head.input_size or (1, 1))
    photos = [photo] * plan.image_count if has_photos else None
    plans = [
        prepare(
            {name: _along(axis, each) for name, each in arrays.items()}, head, options, image_sizes=photos
        ).plan
        for axis in range(max(each.ndim for each in arrays.values()))
    ]
    form = saved.saved_form(plans, arrays, has_free_rows=not (plan.template.grid_count or head.strides))
    names = [each["name"] for each in form["inputs"]]

    # A plan drops a limit that its own rows cannot reach, but more rows can.
    if options.max_per_class is not None:
        form["rules"]["max_per_class"] = options.max_per_class
    if has_photos:
        form["inputs"].append({"name": IMAGE_SIZES, "type": "int32", "shape": [form["images"], 2]})
        resize = describe(head).resize
        form["photos"] = {"input": len(names), "resize": resize, "input_size": head.input_size or (1, 1)}
        if counts := own_row_counts(head):
            form["allowed_rows"] = sorted({*counts, plan.row_count})
    form["contradictions"] = [str(each) for each in refusals("the image")]
    lines = (f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in form.items())
    return "{\n" + ",\n".join(lines) + "\n}\n", names, plan


def _along(axis: int, like: Array) -> Array:
    """Its shape and type, with a stride of one element along `axis` and of 0 along the others."""
    strides = [like.dtype.itemsize * (each == axis) for each in range(like.ndim)]
    return np.ndarray(
        like.shape, like.dtype, np.zeros(max(like.shape) * like.dtype.itemsize, np.uint8), 0, strides
    )
