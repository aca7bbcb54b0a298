"""Holds the shapes of a model's output against its head. Each refusal names the cause and the cure."""

from collections.abc import Iterator, Sequence

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields, count_extras
from boxsieve.heads.grids import Grid
from boxsieve.heads.matching import Match, axis_orders, best_matches, match
from boxsieve.heads.naming import label
from boxsieve.heads.runs import least_width
from boxsieve.heads.table import LAYOUTS, USUAL_BIN_COUNT, with_defaults
from boxsieve.planning.plan import Tensor

_USUAL_MASK_COUNT, _DOTA_CLASS_COUNT = 32, 15


def checked_matches(head: HeadFields, tensors: Sequence[Tensor], grid: Grid | None = None) -> list[Match]:
    """The tensors of a call, or of one grid, with every channel explained."""
    matches = best_matches(head, tensors, grid)
    if matches is None:
        raise _fits_no_form(head, tensors, grid)
    for each in matches:
        if not each.axes:
            orders = axis_orders(head, each.spec)
            cure = "for one image, add the batch axis with array[None]"
            wanted = " or ".join(f"[{', '.join(axes)}]" for axes in orders)
            raise refuse_shape(
                head, each.tensor, wanted, cure * (len(each.tensor.shape) + 1 == len(orders[0]))
            )
        if not each.runs:
            raise _unexplained_channels(head, each, grid.anchor_count if grid and "H" in each.axes else 1)
    return matches


def refuse_shape(head: HeadFields, tensor: Tensor, wanted: str, cure: str = "") -> InvalidInput:
    problem = f"for the layout {head.layout} must have shape {wanted}, got {list(tensor.shape)}"
    return InvalidInput(f"{label(tensor.name)} {problem}", cure=cure)


def _fits_no_form(head: HeadFields, tensors: Sequence[Tensor], grid: Grid | None) -> InvalidInput:
    layout = LAYOUTS[head.layout]
    forms = dict.fromkeys(
        "{" + ", ".join(f'"{spec.name}": ...' for spec in form) + "}" if form[1:] else "one tensor"
        for form in layout.forms
    )
    got = ", ".join(f"{checks.shown(each.name)} {list(each.shape)}" for each in tensors[:20])
    may_have_prototypes = "mask_count" in layout.fields and not head.mask_count and len(tensors) > 1
    return InvalidInput(
        f"for the layout {head.layout} must be {' or '.join(forms)}"
        + (f" for each stride, got {got} for stride {grid.stride}" if grid else f", got {got or 'none'}"),
        field="inputs",
        cure="pass only the detection outputs, or set $mask_count if one holds prototypes"
        * may_have_prototypes,
    )


def _unexplained_channels(head: HeadFields, found: Match, anchor_count: int) -> InvalidInput:
    needed = least_width(head, found.spec)
    sizes = {"K": needed if "A" in found.axes else needed * anchor_count, "A": anchor_count}
    wanted = f"[{', '.join(str(sizes.get(axis, axis)) for axis in found.axes)}]"
    if "scores" in found.spec.runs:
        wanted += f" for {head.class_count} classes" if head.class_count else " or more classes"
    if anchor_count > 1:
        wanted += f" with {anchor_count} anchors"
    if found.size("K") * found.size("A") % anchor_count or found.size("A") not in (1, anchor_count):
        return refuse_shape(head, found.tensor, wanted, "check $anchor_sizes and $channels_last")
    readings = list(_other_readings(head, found))
    cures = list(_other_fields(head, found, found.channel_count - needed))
    cure = "; else ".join(filter(None, [*readings[:1], ", or ".join(cures)]))
    return refuse_shape(head, found.tensor, wanted, cure)


def _other_readings(head: HeadFields, found: Match) -> Iterator[str]:
    """What would explain a model's lone tensor as it is."""
    if found.spec.name != "output" or len(found.axes) != 3:
        return
    swap = "transpose it" + ", or set ${channels_last=True}" * (
        head.layout == "yolov8" and found.axes == "BKN"
    )
    swapped = found.tensor._replace(shape=tuple(found.tensor.shape[axis] for axis in (0, 2, 1)))
    if match(head, found.spec, swapped).runs:
        yield f"its axes look swapped: {swap}"
    as_it_is = [(name, found.tensor) for name in ("yolov8", "yolov5", "yolov8_raw", "end_to_end")]
    counts = {field: getattr(head, field) for field in ("keypoint_count", "keypoint_dims", "mask_count")}
    for name, tensor in (*as_it_is, ("yolov8", swapped)):
        other = with_defaults(
            HeadFields(name, class_count=head.class_count, box_format=head.box_format, **counts)
        )
        if name != head.layout and match(other, LAYOUTS[name].forms[0][0], tensor).runs:
            cure = "use the layout" if tensor is found.tensor else "transpose it, and use the layout"
            yield f"its shape is that of another family: {cure} {name}"
    if found.size("K") > max(found.size("N"), 4 * USUAL_BIN_COUNT):
        other_name = "yolov5" if found.axes == "BKN" else "yolov8"
        yield f"if its axes are swapped, {swap}, or use the layout {other_name}"


def _other_fields(head: HeadFields, found: Match, spare: int) -> Iterator[str]:
    """The values that would explain `spare` more channels, or fewer."""
    runs, class_count = found.spec.runs, head.class_count or 0
    if "extras" in runs and spare == _USUAL_MASK_COUNT and "mask_count" in LAYOUTS[head.layout].fields:
        yield f"for a segmentation head set ${{mask_count={head.mask_count + spare}}}"
    if "scores" in runs and class_count and class_count + spare > 0:
        yield f"set ${{class_count={class_count + spare}}}"
        if (
            "extras" in runs
            and not count_extras(head)
            and class_count + spare > 1 == (class_count + spare) % 3
        ):
            yield f"for a pose head ${{class_count=1}} and ${{keypoint_count={(class_count + spare) // 3}}}"
        if "angle" in runs and head.box_format == "cxcywh" and class_count + spare == _DOTA_CLASS_COUNT + 1:
            yield f'for an oriented head ${{class_count={_DOTA_CLASS_COUNT}}} and ${{box_format="cxcywhr"}}'
    bin_count, left_over = divmod(4 * (head.bin_count or 1) + spare, 4)
    if "box" in runs and "bin_count" in LAYOUTS[head.layout].fields and bin_count > 0 and not left_over:
        yield f"set ${{bin_count={bin_count}}}"
    if "columns" in runs:
        yield "set $coord_start, $score_index and $id_index to its columns (${id_index=-1} means no class)"
    if {"extras", "columns"} & set(runs) and head.extra_count + spare >= 0:
        yield f"set ${{extra_count={head.extra_count + spare}}} if the other channels are extras"
    if "keypoints" in runs or ({"extras", "columns"} & set(runs) and count_extras(head) > head.extra_count):
        yield "check $keypoint_count" + " and $mask_count" * bool(head.mask_count)
    if runs == ("box", "angle") and found.channel_count == 5:
        yield 'for rotated boxes set ${box_format="cxcywhr"}'


def check_extents(head: HeadFields, matches: Sequence[Match], axes: str) -> None:
    """Every tensor has as many images, rows and classes as the scores, along those of `axes` that it has."""
    scores = next(each for each in matches if {"scores", "score"} & each.runs.keys())
    sizes = {"B": {scores.size("B")}, "N": {scores.size("N")}, "C": {1, scores.channel_count}, "1": {1}}
    for each in matches:
        if any(each.size(axis) not in sizes[axis] for axis in axes if axis in each.axes):
            wanted = [max(sizes[axis]) if axis in axes else each.size(axis) for axis in each.axes]
            cure = "if scores is [B, C, N], transpose it" * (each.size("N") == scores.channel_count)
            raise refuse_shape(
                head, each.tensor, f"{wanted} to match the scores {list(scores.tensor.shape)}", cure
            )


def check_grid_rows(head: HeadFields, grids: Sequence[Grid], row_counts: Sequence[int], got: int) -> None:
    if got not in row_counts or not all(grid.row_count for grid in grids):
        raise InvalidInput(
            f"{head.input_size} with strides {tuple(grid.stride for grid in grids)} makes "
            f"{' or '.join(map(str, row_counts))} rows, but inputs has {got}",
            field="input_size",
            cure="set $input_size and $strides as the model was exported",
        )


def check_classes(head: HeadFields, class_count: int, background: int | None) -> None:
    if background is not None and background >= class_count:
        raise checks.refuse("background_class", f"one of the {class_count} classes, from 0", background)
    names, named_count = head.class_names, class_count - (background == class_count - 1)
    if isinstance(names, tuple) and len(names) not in (named_count, class_count):
        raise InvalidInput(
            f"must name each of the head's {named_count} classes, got {len(names)} names",
            field="class_names",
            cure="for COCO's own ids, pass coco91" if named_count == 91 else "or map each class to its name",
        )
    if isinstance(names, dict) and max(names) >= class_count:
        raise InvalidInput(
            f"names class {max(names)}, but the head has classes 0 to {class_count - 1}",
            field="class_names",
            cure="for a model with COCO's 80 classes, pass coco"
            if class_count == 80
            else "number them from 0",
        )
