"""Every layout, as a row of data."""

from functools import lru_cache
from operator import floordiv, truediv
from typing import Any

from boxsieve.heads import anchors
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.layout import Dense, Form, Input, Layout

COCO_CLASS_COUNT = 80
USUAL_BIN_COUNT = 16

_BOX_FIELDS = frozenset(("box_format", "normalized"))
_KEYPOINT_FIELDS = frozenset(("keypoint_count", "keypoint_dims"))
_EXTRAS = frozenset(("mask_count", "channels_last", "extra_count"))
_DECODED_ROWS = _BOX_FIELDS | _KEYPOINT_FIELDS | _EXTRAS | {"keypoints_normalized"}
_COLUMNS = frozenset(("coord_start", "score_index", "id_index", "angle_index"))
_DENSE_RULE = ("input_size", "strides", "cell_offset", "coding", "unit")
_DENSE = _KEYPOINT_FIELDS | {*_DENSE_RULE, "anchors_per_cell", "anchor_sizes", "variances", "bin_count"}
_DENSE |= {"box_format", "score_rule", "keypoint_origin", "channels_last"}

_YOLOV8_ROW = Input("output", ("box", "scores", "extras", "angle"), ("BKN",))
_YOLOV5_ROW = Input("output", ("box", "objectness", "scores", "extras", "angle"))
_YOLO = {"class_count": COCO_CLASS_COUNT}

_BOXES = Input("boxes", ("box",), pattern=r"box|^loc$|^dis")
_SCORES = Input("scores", ("scores",), pattern=r"score|cls|^conf$|logits$")
_OBJECTNESS = Input("objectness", ("objectness",), pattern=r"^obj|ctrness|centerness")
_KEYPOINTS = Input("keypoints", ("keypoints",), pattern=r"keypoints|kps|landm")
_DENSE_FORMS = tuple(
    (_BOXES, _SCORES, *more) for more in ((), (_OBJECTNESS,), (_KEYPOINTS,), (_OBJECTNESS, _KEYPOINTS))
)

_PAIR = (
    Input("boxes", ("box", "angle"), ("BNK", "BNCK")),
    Input("scores", ("scores",)),
)
_ANCHORS = Input("anchors", ("anchor",), ("NK", "1NK"), needs_name=True)
_FRACTIONS = {"normalized": True, "resize": "stretch"}

# The maps of a stride that was cut for an NPU. The sum of the class scores is not needed.
_BOX_MAP, _SUM_MAP = Input("boxes", ("box",)), Input("sum", ("sum",))
_CLASS_MAPS = (Input("scores", ("scores",)), Input("extras", ("extras",)))
_JOINED_CLASS_MAP = Input("scores", ("scores", "extras"))

_TFLITE_BOXES = Input("boxes", ("box",), pattern="box")
_TFLITE_CLASSES = Input("classes", ("id",), ("BN",), r"class|PostProcess:1$|Call:2$|^output_2$")
_TFLITE_SCORES = Input("scores", ("score",), ("BN",), r"score|PostProcess:2$|Call:1$|^output_1$")
_TFLITE_COUNT = Input("count", ("count",), ("B", "BK"), "count|num")

_FACE = {"class_count": 1, "keypoint_count": 5}
_FACE_OR_NOT = _SCORES._replace(runs=("background", "scores"))
_P3_TO_P5, _P3_TO_P6, _P3_TO_P7 = (8, 16, 32), (8, 16, 32, 64), (8, 16, 32, 64, 128)
_RETINAFACE_ANCHORS = tuple(((side, side), (2 * side, 2 * side)) for side in (16, 64, 256))


def _rule(
    strides: tuple[int, ...], cell_offset: float, coding: str, unit: str, **more: Any
) -> dict[str, Any]:
    return {"strides": strides, "cell_offset": cell_offset, "coding": coding, "unit": unit, **more}


def _family(defaults: dict[str, Any], *forms: Form, dense: Dense | None = None, **traits: Any) -> Layout:
    """It also takes the inputs of the layout dense, which is how a prefilter sends its maps."""
    defaults = {"resize": "top_left"} | defaults
    if not any("background" in spec.runs for spec in forms[0]):  # There it would pass for a class.
        forms += _DENSE_FORMS
    return Layout(forms, defaults, _DENSE, ("input_size",), dense=dense or Dense(), **traits)


LAYOUTS = {
    "yolov8": Layout(
        ((_YOLOV8_ROW,),),
        _YOLO,
        _DECODED_ROWS | {"extras_first", "strides"},
        families=r"yolo.?v?(9|11|12)|yolo.?v?8.|pose|seg|obb|oriented",
        rows_per_cell=(1,),
    ),
    "yolov5": Layout(
        ((_YOLOV5_ROW,),),
        _YOLO,
        _DECODED_ROWS | {"extras_first", "strides"},
        families=r"yolo.?v?7|yolo.?v?5.",
        rows_per_cell=(3, 1),
    ),
    "yolox": Layout(
        ((_YOLOV5_ROW,),),
        _YOLO | _rule(_P3_TO_P5, 0, "log_size", "stride", resize="top_left"),
        frozenset(("strides", "extra_count")),
        ("input_size",),
        families=r"yolo.?x.",
        dense=Dense(cell_count=floordiv),
    ),
    "boxes_scores": Layout(
        (_PAIR, (*_PAIR, _ANCHORS)),
        {"box_format": "xyxy"},
        _BOX_FIELDS | {"variances"},
        families=r".*ssd|efficient.?nms",
        is_ordered=False,
        takes_any_scores=True,
    ),
    "detr": Layout(
        (_PAIR,),
        _FRACTIONS | {"activation": "softmax"},
        _BOX_FIELDS,
        method="none",
        is_ordered=False,
        background_last=True,
        has_query_masks=True,
    ),
    "rows": Layout(
        ((Input("output", ("columns",)),),),
        {"box_format": "xyxy"},
        _DECODED_ROWS | _COLUMNS,
        takes_any_scores=True,
    ),
    "rtdetr": Layout(
        (_PAIR, (Input("output", ("box", "scores")),)),
        _FRACTIONS | {"activation": "sigmoid"},
        _BOX_FIELDS,
        families=r"(rt|rf|lw|deformable|conditional).?detr|d.?fine",
        method="none",
        multi_label=True,
        is_ordered=False,
        has_query_masks=True,
    ),
    "end_to_end": Layout(
        ((Input("output", ("columns", "angle")),),),
        {"box_format": "xyxy"},
        _DECODED_ROWS | _COLUMNS,
        families=r"yolo.?v?(26|10)",
        method="none",
    ),
    "yolov8_raw": Layout(
        (
            (_YOLOV8_ROW,),
            (_BOX_MAP, _JOINED_CLASS_MAP),
            (_BOX_MAP, _JOINED_CLASS_MAP, _SUM_MAP),
            (_BOX_MAP, *_CLASS_MAPS),
            (_BOX_MAP, _CLASS_MAPS[0], _SUM_MAP, _CLASS_MAPS[1]),
        ),
        _YOLO | _rule((), 0.5, "sides", "stride", bin_count=USUAL_BIN_COUNT, activation="sigmoid"),
        _EXTRAS | _KEYPOINT_FIELDS | {"strides", "bin_count"},
        ("input_size",),
        dense=Dense(decodes_as_yolo=True),
    ),
    "yolov5_raw": Layout(
        ((_YOLOV5_ROW,),),
        _YOLO | _rule((), -0.5, "yolov5", "anchor", activation="sigmoid"),
        _EXTRAS | {"strides", "anchor_sizes"},
        ("input_size", "anchor_sizes"),
        dense=Dense(anchors_first=True),
    ),
    "tflite": Layout(
        (
            (_TFLITE_BOXES, _TFLITE_CLASSES, _TFLITE_SCORES, _TFLITE_COUNT),
            (_TFLITE_SCORES, _TFLITE_BOXES, _TFLITE_COUNT, _TFLITE_CLASSES),  # as TensorFlow 2 converts it
            (_TFLITE_COUNT, _TFLITE_SCORES, _TFLITE_CLASSES, _TFLITE_BOXES),  # as its signature lists it
        ),
        _FRACTIONS | {"box_format": "yxyx"},
        _BOX_FIELDS,
        method="none",
    ),
    "dense": Layout(_DENSE_FORMS, {}, _DENSE, _DENSE_RULE, dense=Dense(), is_ordered=False),
    "yunet": _family(
        _FACE | _rule(_P3_TO_P5, 0, "log_size", "stride", score_rule="sqrt"),
        (_SCORES, _OBJECTNESS, _BOXES, _KEYPOINTS),
    ),
    "retinaface": _family(
        _FACE
        | _rule(_P3_TO_P5, 0.5, "log_size", "anchor", anchor_sizes=_RETINAFACE_ANCHORS, variances=(0.1, 0.2)),
        (_BOXES, _FACE_OR_NOT, _KEYPOINTS),
        (_BOXES, _FACE_OR_NOT),
    ),
    "scrfd": _family(
        _FACE | _rule(_P3_TO_P5, 0, "sides", "stride", anchors_per_cell=2),
        tuple(each._replace(axes=("BNK", "NK")) for each in (_SCORES, _BOXES, _KEYPOINTS)),
        tuple(each._replace(axes=("BNK", "NK")) for each in (_SCORES, _BOXES)),
    ),
    "centerface": _family(
        _FACE
        | _rule((4,), 0.5, "log_size", "stride", box_format="yxyx", keypoint_origin="box", resize="stretch"),
        (
            _SCORES,
            Input("sizes", ("size",), pattern="^538$|scale"),
            Input("centres", ("centre",), pattern="^539$|offset"),
            _KEYPOINTS,
        ),
    ),
    "blazeface": _family(
        _rule(
            (8, 16), 0.5, "size", "pixel", anchors_per_cell=(2, 6), activation="sigmoid", resize="letterbox"
        )
        | {"class_count": 1, "keypoint_count": 6},
        (Input("regressors", ("box", "keypoints"), pattern="regressors"), _SCORES),
        method="blend",
    ),
    "picodet": _family(
        _rule(_P3_TO_P6, 0.5, "sides", "stride", bin_count=8, resize="stretch"),
        (_SCORES, _BOXES),
        multi_label=True,
    ),
    "nanodet": _family(
        _YOLO
        | _rule(_P3_TO_P6, 0, "sides", "stride", bin_count=8, resize="stretch")
        # The first NanoDet, which has three strides, measures from the centre of a cell.
        | {"cell_offset": lambda head: 0.5 if len(head.strides) == 3 else 0},
        (Input("output", ("scores", "box")),),
        (_SCORES, _BOXES),
        multi_label=True,
    ),
    "rtmdet": _family(
        _rule(_P3_TO_P5, 0, "sides", "pixel", activation="sigmoid"), (_SCORES, _BOXES), multi_label=True
    ),
    "fcos": _family(
        _rule(_P3_TO_P7, 0, "sides", "stride", activation="sigmoid", score_rule="sqrt"),
        (_SCORES, _BOXES, _OBJECTNESS),
        dense=Dense(cell_step=floordiv),
        multi_label=True,
    ),
    "retinanet": _family(
        _rule(_P3_TO_P7, 0, "log_size", "anchor", activation="sigmoid", anchor_sizes=anchors.of_retinanet),
        (_SCORES, _BOXES),
        dense=Dense(cell_step=floordiv),
        multi_label=True,
    ),
    "efficientdet": _family(
        _rule(_P3_TO_P7, 0.5, "log_size", "anchor", activation="sigmoid", box_format="yxyx")
        | {"anchor_sizes": anchors.of_efficientdet},
        (_SCORES, _BOXES),
        dense=Dense(cell_step=truediv),
    ),
}

_EVERY_LAYOUT = {"box_format": "cxcywh", "activation": "none", "normalized": False, "resize": "letterbox"}


@lru_cache(maxsize=256)
def with_defaults(head: HeadFields) -> HeadFields:
    """`head`, with the layout's own value in each field that it leaves unset."""
    defaults = _EVERY_LAYOUT | dict(LAYOUTS[head.layout].defaults)
    if "class_count" in defaults and isinstance(head.class_names, tuple):
        defaults["class_count"] = len(head.class_names)
    unset = {
        name: value for name, value in defaults.items() if getattr(head, name) == getattr(HeadFields, name)
    }
    filled = head.with_fields(**unset)
    return filled.with_fields(**{name: value(filled) for name, value in unset.items() if callable(value)})


def has_background(head: HeadFields) -> bool:
    """Whether the layout itself makes the last class the background."""
    return LAYOUTS[head.layout].background_last and head.activation != "sigmoid"
