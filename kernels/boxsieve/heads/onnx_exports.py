"""A head's fields, from an ONNX export's shapes and metadata."""

import ast
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.table import COCO_CLASS_COUNT, USUAL_BIN_COUNT

Fields = dict[str, Any]
Shape = tuple[int, ...]  # 0 where a size is dynamic

_COCO_KEYPOINT_COUNT = 17


def head_fields(path: str | os.PathLike[str], given: Mapping[str, Any]) -> Fields:
    image, outputs, metadata = _read(path)
    known: Fields = {}
    if len(image) == 4 and all(size := image[1:3] if image[3] in (1, 3) else image[2:]):
        known["input_size"] = size
    if names := _literal(path, metadata, "names", (dict, list)):
        known["class_names"] = names = _in_order(names)
        known["class_count"] = len(names) if isinstance(names, list) else None
    protos = [shape for shape in outputs.values() if len(shape) == 4]
    tables = [shape for shape in outputs.values() if len(shape) == 3]
    if len(protos) == 1 and len(tables) == 1:
        # Prototypes have the input's order of axes.
        known["channels_last"] = is_last = image[3:] in ((1,), (3,))
        known["mask_count"] = protos[0][3 if is_last else 1]
    if len(tables) == 1 and "task" in metadata:
        candidates = list(_by_ultralytics_metadata(path, metadata, tables[0], known))
    else:
        candidates = list(_by_shapes(outputs, tables, known | dict(given)))
    fitting = candidates
    for name, value in given.items():  # What is given chooses among the candidates, and otherwise wins.
        agreeing = [each for each in fitting if each.get(name, getattr(HeadFields, name, None)) == value]
        fitting = agreeing if agreeing or name == "layout" else fitting
    if len(fitting) == 1 or (not fitting and "layout" in given):
        return known | (fitting[0] if fitting else {}) | dict(given)
    shapes = ", ".join(f"{checks.shown(name)} {list(shape)}" for name, shape in outputs.items())
    heads = " or ".join(", ".join(f"{key}={value!r}" for key, value in each.items()) for each in fitting)
    raise InvalidInput(
        f"the outputs of {os.fspath(path)} ({shapes}) "
        + (f"may be {heads}" if fitting else "fit no known head"),
        cure="settle it with $class_count, or by naming the $layout",
    )


def _read(path: str | os.PathLike[str]) -> tuple[Shape, dict[str, Shape], dict[str, str]]:
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError as error:
        raise InvalidInput(
            f"an ONNX file cannot be read here ({error})", cure="install the package onnx"
        ) from None

    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except (OSError, DecodeError) as error:
        raise InvalidInput(f"{os.fspath(path)} cannot be read as an ONNX model: {error}") from None
    inputs, outputs = (
        {value.name: tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim) for value in values}
        for values in (model.graph.input, model.graph.output)
    )
    return next(iter(inputs.values()), ()), outputs, {each.key: each.value for each in model.metadata_props}


def _literal(path: Any, metadata: Mapping[str, str], key: str, kinds: tuple[type, ...]) -> Any:
    try:
        value = ast.literal_eval(metadata.get(key, "None"))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        value = metadata[key]
    if value is None or isinstance(value, kinds):
        return value
    raise checks.refuse(f"the metadata {key} of {os.fspath(path)}", f"a {kinds[0].__name__}", value)


def _in_order(names: Any) -> Any:
    is_complete = isinstance(names, dict) and names.keys() == set(range(len(names)))
    return [names[label] for label in range(len(names))] if is_complete else names


def _by_ultralytics_metadata(
    path: Any, metadata: Mapping[str, str], shape: Shape, known: Fields
) -> Iterator[Fields]:
    task, fields = metadata["task"], dict[str, Any]()
    if task == "obb":
        fields["box_format"] = "cxcywhr"
    elif task == "pose":
        keypoints = _literal(path, metadata, "kpt_shape", (list, tuple)) or (_COCO_KEYPOINT_COUNT, 3)
        fields |= zip(("keypoint_count", "keypoint_dims"), keypoints, strict=False)
    elif task not in ("detect", "segment"):
        return
    arguments = _literal(path, metadata, "args", (dict,)) or {}
    if "rtdetr" in (metadata.get("head", "") + metadata.get("description", "")).lower().replace("-", ""):
        fields |= {"box_format": "cxcywh", "normalized": True, "resize": "stretch"}
        yield from [{"layout": "end_to_end"} | fields] * (shape[2] == 6)
    elif metadata.get("end2end") == "True" or arguments.get("nms") or shape[2] == 6:
        yield {"layout": "end_to_end"} | fields
    else:
        extras = fields.get("keypoint_count", 0) * fields.get("keypoint_dims", 3) + known.get("mask_count", 0)
        box_width = shape[1] - (known.get("class_count") or 0) - extras - (task == "obb")
        if box_width == 4 or not shape[1] or not known.get("class_count"):
            yield {"layout": "yolov8"} | fields
        elif box_width == 4 * USUAL_BIN_COUNT:  # The export was cut before its decode.
            yield {"layout": "yolov8_raw"} | fields


def _by_shapes(outputs: Mapping[str, Shape], tables: Sequence[Shape], known: Fields) -> Iterator[Fields]:
    if len(tables) == 2 and any(shape[2] == 4 for shape in tables):
        if "pred_boxes" not in outputs:
            yield {"layout": "boxes_scores"}
        yield from ({"layout": "detr", "resize": "stretch"}, {"layout": "rtdetr"})
    elif len(tables) == 1:
        yield from _by_one_table(tables[0], known)
    elif not tables and len(outputs) > 1:
        has_anchors = any(len(shape) == 5 for shape in outputs.values())
        yield from ({"layout": layout} for layout in ["yolov5_raw", "yolov8_raw"][: 2 - has_anchors])


def _by_one_table(shape: Shape, known: Fields) -> Iterator[Fields]:
    """Without a count of classes, channels are settled only where they are COCO's."""
    _, middle, last = shape
    height, width = known.get("input_size") or (0, 0)
    cell_count = 21 * height * width // 32**2
    channels_first = last == 0 or 0 < middle < last
    spare = (middle - 4 if channels_first else last - 5) - known.get("mask_count", 0)
    pose = 3 * _COCO_KEYPOINT_COUNT
    readings: list[Fields]
    if channels_first:
        readings = [
            {"layout": "yolov8", "class_count": spare},
            {"layout": "yolov8", "class_count": spare - 1, "box_format": "cxcywhr"},
            {"layout": "yolov8", "class_count": spare - pose, "keypoint_count": _COCO_KEYPOINT_COUNT},
            {"layout": "yolov8_raw", "class_count": spare + 4 - 4 * USUAL_BIN_COUNT},
        ]
    elif middle == cell_count:
        readings = [
            {"layout": name, "class_count": spare, "resize": "top_left"} for name in ("yolox", "yolov5")
        ]
    elif middle == 3 * cell_count or (spare == COCO_CLASS_COUNT and middle % 63 == 0):
        readings = [{"layout": "yolov5", "class_count": spare}]
    else:
        yield from ({"layout": name} for name in ("end_to_end", "rows", "yolov5"))
        return
    readings = [each for each in readings if each["class_count"] > 0]
    likely = [
        each for each in readings if each["class_count"] == (known.get("class_count") or COCO_CLASS_COUNT)
    ]
    yield from likely or readings
