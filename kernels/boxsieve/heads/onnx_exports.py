"""A head's fields, from an ONNX export. What its shapes and metadata leave open is asked for."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.input_sizes import own_row_counts
from boxsieve.heads.onnx_files import Export, Shape, read_export
from boxsieve.heads.table import COCO_CLASS_COUNT, LAYOUTS, USUAL_BIN_COUNT

Fields = dict[str, Any]

_COCO_KEYPOINT_COUNT = 17
_USUAL_MAX_DETECTIONS = 300
_MOST_ROW_COLUMNS = 64  # A pose has 57.
# The channels of each output, where only one family has them.
_FAMILIES = {
    (1, 1, 1, 1, 1, 1, 4, 4, 4, 10, 10, 10): "yunet",
    (1, 1, 1, 4, 4, 4, 10, 10, 10): "scrfd",
    (4, 2, 10): "retinaface",
    (1, 2, 2, 10): "centerface",
    (16, 1): "blazeface",
}
# Models that pad in different ways share these layouts.
_WITHOUT_OWN_RESIZE = ("yolov5", "rows", "end_to_end", "boxes_scores", "dense")
_HINTS = {
    "yolox": " for YOLOX without its decoding",
    "yolov5": " for decoded boxes with an objectness",
    "end_to_end": " for final detections",
    "rows": " for candidates that still need NMS",
    "detr": " for a softmax with a background",
    "rtdetr": " for a DETR without a background",
}


def head_fields(path: str | os.PathLike[str], given: Mapping[str, Any]) -> Fields:
    checked = HeadFields(**{"layout": "", **given})
    export, given = read_export(path), {name: getattr(checked, name) for name in given}
    stated, tables = _stated_fields(export), export.of_rank(3)
    is_ultralytics = len(tables) == 1 and "task" in export.metadata
    read = _by_ultralytics_metadata if is_ultralytics else _by_shapes
    candidates = list(read(export, stated | dict(given)))
    for name, value in given.items():  # What is given chooses among the candidates, and otherwise wins.
        agreeing = [each for each in candidates if each.get(name, getattr(HeadFields, name, None)) == value]
        if name == "layout" or (agreeing and name != "resize"):
            candidates = agreeing
    if len(candidates) > 1 or not (candidates or "layout" in given):
        raise _unsettled_error(export, candidates)
    fields = stated | (candidates[0] if candidates else {}) | dict(given)
    if fields["layout"] in _WITHOUT_OWN_RESIZE and not is_ultralytics and not _is_yolov5(export):
        fields.setdefault("resize", "unknown")
    return fields


def _unsettled_error(export: Export, candidates: list[Fields]) -> InvalidInput:
    shapes = ", ".join(f"{checks.shown(name)} {list(shape)}" for name, shape in export.outputs.items())
    if not candidates:
        problem = f"the outputs of {export.path} ({shapes}) do not tell its family"
        return InvalidInput(problem, cure=f"set $layout to one of {', '.join(LAYOUTS)}")
    choices = (
        " and ".join(f"${{{name}={json.dumps(v) if isinstance(v, str) else v}}}" for name, v in each.items())
        + _HINTS.get(each["layout"], "")
        for each in candidates
    )
    is_padding_open = any(each["layout"] in _WITHOUT_OWN_RESIZE for each in candidates)
    return InvalidInput(
        f"the outputs of {export.path} ({shapes}) fit several heads",
        cure=f"set {'; or '.join(choices)}" + ". Photo coordinates may also need $resize" * is_padding_open,
    )


def _stated_fields(export: Export) -> Fields:
    fields: Fields = {"input_size": export.input_size}
    if names := export.literal("names", dict, list):
        if isinstance(names, dict) and names.keys() == set(range(len(names))):
            names = [names[label] for label in range(len(names))]
        fields |= {"class_names": names, "class_count": len(names) if isinstance(names, list) else None}
    if len(export.of_rank(3)) == len(protos := export.of_rank(4)) == 1:
        # Prototypes have the image's order of axes.
        mask_count = protos[0][3 if export.channels_last else 1]
        fields |= {"channels_last": export.channels_last, "mask_count": mask_count}
    return fields


def _by_ultralytics_metadata(export: Export, known: Fields) -> Iterator[Fields]:
    task, fields = export.metadata["task"], dict[str, Any]()
    if task == "obb":
        fields["box_format"] = "cxcywhr"
    elif task == "pose":
        keypoints = export.literal("kpt_shape", list, tuple) or (_COCO_KEYPOINT_COUNT, 3)
        keypoints = checks.each("the metadata kpt_shape", keypoints, checks.integer)
        fields |= zip(("keypoint_count", "keypoint_dims"), keypoints, strict=False)
    elif task not in ("detect", "segment"):
        return
    [(_, middle, last)] = export.of_rank(3)
    extras = fields.get("keypoint_count", 0) * fields.get("keypoint_dims", 3) + known.get("mask_count", 0)
    extras += task == "obb"
    width = 4 + (known.get("class_count") or COCO_CLASS_COUNT) + extras
    has_class_ids = last in (6 + extras, 0)
    # The rest of the description is the data set's path, which may hold any word.
    name = export.metadata.get("head") or export.metadata.get("description", "").partition(" model")[0]
    older_rtdetr = {"layout": "rtdetr", "activation": "none"}
    if re.search(r"\brt.?detr", name, re.IGNORECASE):
        if has_class_ids:
            yield {"layout": "end_to_end", "box_format": "cxcywh", "normalized": True, "resize": "stretch"}
        if last in (width, 0) and "head" not in export.metadata:
            yield older_rtdetr
    elif has_class_ids and (
        export.literal("end2end", bool) or (export.literal("args", dict) or {}).get("nms")
    ):
        yield {"layout": "end_to_end"} | fields
    elif middle == width or not (middle or last):
        yield {"layout": "yolov8"} | fields
    elif middle == width + 4 * (USUAL_BIN_COUNT - 1):  # The export was cut before its decode.
        yield {"layout": "yolov8_raw"} | fields
    else:
        has_cells = _has_rows_per_cell(known["input_size"], middle, 1)
        if last == width:
            yield {"layout": "yolov8", "channels_last": True} | fields
            yield from [older_rtdetr] * (not has_cells and task == "detect")
        if has_class_ids:
            yield from [{"layout": "end_to_end"} | fields] * (not has_cells)
            yield from [{"layout": "rows"} | fields] * (has_cells or middle != _USUAL_MAX_DETECTIONS)


def _has_rows_per_cell(size: Any, row_count: int, rows: int) -> bool:
    """Whether an input of that size has so many rows for each cell, under any usual strides."""
    return row_count / rows in own_row_counts(HeadFields("yolov8", input_size=size))


def _is_yolov5(export: Export) -> bool:
    """YOLOv5 and YOLOv7 have three anchors a cell, and YOLOv5 writes its stride into the file."""
    rows = [shape[1] for shape in export.of_rank(3)]
    return len(rows) == 1 and (
        "stride" in export.metadata or _has_rows_per_cell(export.input_size, rows[0], 3)
    )


def _by_shapes(export: Export, known: Fields) -> Iterator[Fields]:
    tables, shapes = export.of_rank(3), export.outputs.values()
    channels = tuple(shape[1 if len(shape) == 4 else -1] for shape in shapes if shape)
    if channels in _FAMILIES:
        yield {"layout": _FAMILIES[channels]}
    elif len(tables) == 2 and any(shape[2] == 4 for shape in tables):
        layouts = ["boxes_scores"] * ("pred_boxes" not in export.outputs) + ["detr", "rtdetr"]
        yield from ({"layout": layout} for layout in layouts)
    elif len(tables) == 1 and not export.of_rank(2):
        yield from _by_one_table(export, tables[0], known)
    elif export.of_rank(5):
        yield {"layout": "yolov5_raw"}


def _by_one_table(export: Export, shape: Shape, known: Fields) -> list[Fields]:
    """Without a count of classes, channels are settled only where they are COCO's."""
    _, middle, last = shape
    is_many = max(middle, _MOST_ROW_COLUMNS) < last and middle > 4
    channels_first = not last or is_many or _has_rows_per_cell(known["input_size"], last, 1)
    spare = (middle if channels_first else last) - 4 - known.get("mask_count", 0)
    pose = 3 * _COCO_KEYPOINT_COUNT
    readings: list[Fields] = [{"layout": "yolov5", "class_count": spare - 1}]
    if channels_first:
        readings = [
            {"layout": "yolov8", "class_count": spare},
            {"layout": "yolov8", "class_count": spare - 1, "box_format": "cxcywhr"},
            {"layout": "yolov8", "class_count": spare - pose, "keypoint_count": _COCO_KEYPOINT_COUNT},
            {"layout": "yolov8_raw", "class_count": spare - 4 * (USUAL_BIN_COUNT - 1)},
        ]
    elif not _is_yolov5(export):
        if not known["input_size"] or not middle or _has_rows_per_cell(known["input_size"], middle, 1):
            readings += [{"layout": "yolox", "class_count": spare - 1}]
        if known.get("channels_last", True):  # Otherwise its prototypes say that they are not.
            readings += [{"layout": "yolov8", "class_count": spare, "channels_last": True}]
    readings = [each for each in readings if each["class_count"] > 0]
    names = known.get("class_names")
    class_count = known.get("class_count") or (
        len(names) if isinstance(names, list | tuple) else COCO_CLASS_COUNT
    )
    likely = [each for each in readings if each["class_count"] == class_count]
    # Six columns may also be a box, a score and a class id, unless YOLOv5 itself wrote the file.
    may_have_ids = spare == 2 and not (likely and "stride" in export.metadata)
    if channels_first or ((likely or _is_yolov5(export)) and not may_have_ids):
        return likely or readings
    return [{"layout": "end_to_end"}, {"layout": "rows"}, *(likely or readings)]
