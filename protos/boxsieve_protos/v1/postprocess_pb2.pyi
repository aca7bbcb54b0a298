# mypy: ignore-errors
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DataType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DATA_TYPE_UNSPECIFIED: _ClassVar[DataType]
    DATA_TYPE_FLOAT32: _ClassVar[DataType]
    DATA_TYPE_FLOAT16: _ClassVar[DataType]
    DATA_TYPE_BFLOAT16: _ClassVar[DataType]
    DATA_TYPE_FLOAT64: _ClassVar[DataType]
    DATA_TYPE_INT8: _ClassVar[DataType]
    DATA_TYPE_UINT8: _ClassVar[DataType]
    DATA_TYPE_INT16: _ClassVar[DataType]
    DATA_TYPE_UINT16: _ClassVar[DataType]
    DATA_TYPE_INT32: _ClassVar[DataType]
    DATA_TYPE_UINT32: _ClassVar[DataType]
    DATA_TYPE_INT64: _ClassVar[DataType]
    DATA_TYPE_UINT64: _ClassVar[DataType]
    DATA_TYPE_BOOL: _ClassVar[DataType]
DATA_TYPE_UNSPECIFIED: DataType
DATA_TYPE_FLOAT32: DataType
DATA_TYPE_FLOAT16: DataType
DATA_TYPE_BFLOAT16: DataType
DATA_TYPE_FLOAT64: DataType
DATA_TYPE_INT8: DataType
DATA_TYPE_UINT8: DataType
DATA_TYPE_INT16: DataType
DATA_TYPE_UINT16: DataType
DATA_TYPE_INT32: DataType
DATA_TYPE_UINT32: DataType
DATA_TYPE_INT64: DataType
DATA_TYPE_UINT64: DataType
DATA_TYPE_BOOL: DataType

class Tensor(_message.Message):
    __slots__ = ("name", "data_type", "shape", "data", "region")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    name: str
    data_type: DataType
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    region: RegionOffset
    def __init__(self, name: _Optional[str] = ..., data_type: _Optional[_Union[DataType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ..., region: _Optional[_Union[RegionOffset, _Mapping]] = ...) -> None: ...

class RegionOffset(_message.Message):
    __slots__ = ("region_id", "offset_bytes")
    REGION_ID_FIELD_NUMBER: _ClassVar[int]
    OFFSET_BYTES_FIELD_NUMBER: _ClassVar[int]
    region_id: str
    offset_bytes: int
    def __init__(self, region_id: _Optional[str] = ..., offset_bytes: _Optional[int] = ...) -> None: ...

class Size(_message.Message):
    __slots__ = ("height", "width")
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    height: int
    width: int
    def __init__(self, height: _Optional[int] = ..., width: _Optional[int] = ...) -> None: ...

class Head(_message.Message):
    __slots__ = ("layout", "class_count", "keypoint_count", "box_format", "activation", "background_class", "variances", "strides", "scale", "scale_per_input", "zero_point", "zero_point_per_input", "input_size", "normalized", "resize", "coord_start", "score_index", "id_index", "angle_index", "keypoint_dims", "keypoints_normalized", "extras_first", "channels_last", "mask_count", "bin_count", "anchor_sizes", "class_names", "class_names_per_class", "extra_count", "cell_offset", "coding", "unit", "anchors_per_cell", "anchors_per_cell_per_stride", "score_rule", "keypoint_origin")
    class Layout(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        LAYOUT_UNSPECIFIED: _ClassVar[Head.Layout]
        LAYOUT_YOLOV8: _ClassVar[Head.Layout]
        LAYOUT_YOLOV5: _ClassVar[Head.Layout]
        LAYOUT_YOLOX: _ClassVar[Head.Layout]
        LAYOUT_BOXES_SCORES: _ClassVar[Head.Layout]
        LAYOUT_DETR: _ClassVar[Head.Layout]
        LAYOUT_ROWS: _ClassVar[Head.Layout]
        LAYOUT_RTDETR: _ClassVar[Head.Layout]
        LAYOUT_END_TO_END: _ClassVar[Head.Layout]
        LAYOUT_YOLOV8_RAW: _ClassVar[Head.Layout]
        LAYOUT_YOLOV5_RAW: _ClassVar[Head.Layout]
        LAYOUT_TFLITE: _ClassVar[Head.Layout]
        LAYOUT_DENSE: _ClassVar[Head.Layout]
        LAYOUT_YUNET: _ClassVar[Head.Layout]
        LAYOUT_RETINAFACE: _ClassVar[Head.Layout]
        LAYOUT_SCRFD: _ClassVar[Head.Layout]
        LAYOUT_CENTERFACE: _ClassVar[Head.Layout]
        LAYOUT_BLAZEFACE: _ClassVar[Head.Layout]
        LAYOUT_PICODET: _ClassVar[Head.Layout]
        LAYOUT_NANODET: _ClassVar[Head.Layout]
        LAYOUT_RTMDET: _ClassVar[Head.Layout]
        LAYOUT_FCOS: _ClassVar[Head.Layout]
        LAYOUT_RETINANET: _ClassVar[Head.Layout]
        LAYOUT_EFFICIENTDET: _ClassVar[Head.Layout]
    LAYOUT_UNSPECIFIED: Head.Layout
    LAYOUT_YOLOV8: Head.Layout
    LAYOUT_YOLOV5: Head.Layout
    LAYOUT_YOLOX: Head.Layout
    LAYOUT_BOXES_SCORES: Head.Layout
    LAYOUT_DETR: Head.Layout
    LAYOUT_ROWS: Head.Layout
    LAYOUT_RTDETR: Head.Layout
    LAYOUT_END_TO_END: Head.Layout
    LAYOUT_YOLOV8_RAW: Head.Layout
    LAYOUT_YOLOV5_RAW: Head.Layout
    LAYOUT_TFLITE: Head.Layout
    LAYOUT_DENSE: Head.Layout
    LAYOUT_YUNET: Head.Layout
    LAYOUT_RETINAFACE: Head.Layout
    LAYOUT_SCRFD: Head.Layout
    LAYOUT_CENTERFACE: Head.Layout
    LAYOUT_BLAZEFACE: Head.Layout
    LAYOUT_PICODET: Head.Layout
    LAYOUT_NANODET: Head.Layout
    LAYOUT_RTMDET: Head.Layout
    LAYOUT_FCOS: Head.Layout
    LAYOUT_RETINANET: Head.Layout
    LAYOUT_EFFICIENTDET: Head.Layout
    class BoxFormat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        BOX_FORMAT_UNSPECIFIED: _ClassVar[Head.BoxFormat]
        BOX_FORMAT_XYXY: _ClassVar[Head.BoxFormat]
        BOX_FORMAT_CXCYWH: _ClassVar[Head.BoxFormat]
        BOX_FORMAT_XYWH: _ClassVar[Head.BoxFormat]
        BOX_FORMAT_CXCYWHR: _ClassVar[Head.BoxFormat]
        BOX_FORMAT_YXYX: _ClassVar[Head.BoxFormat]
    BOX_FORMAT_UNSPECIFIED: Head.BoxFormat
    BOX_FORMAT_XYXY: Head.BoxFormat
    BOX_FORMAT_CXCYWH: Head.BoxFormat
    BOX_FORMAT_XYWH: Head.BoxFormat
    BOX_FORMAT_CXCYWHR: Head.BoxFormat
    BOX_FORMAT_YXYX: Head.BoxFormat
    class Activation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ACTIVATION_UNSPECIFIED: _ClassVar[Head.Activation]
        ACTIVATION_NONE: _ClassVar[Head.Activation]
        ACTIVATION_SIGMOID: _ClassVar[Head.Activation]
        ACTIVATION_SOFTMAX: _ClassVar[Head.Activation]
    ACTIVATION_UNSPECIFIED: Head.Activation
    ACTIVATION_NONE: Head.Activation
    ACTIVATION_SIGMOID: Head.Activation
    ACTIVATION_SOFTMAX: Head.Activation
    class Resize(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        RESIZE_UNSPECIFIED: _ClassVar[Head.Resize]
        RESIZE_LETTERBOX: _ClassVar[Head.Resize]
        RESIZE_TOP_LEFT: _ClassVar[Head.Resize]
        RESIZE_STRETCH: _ClassVar[Head.Resize]
        RESIZE_UNKNOWN: _ClassVar[Head.Resize]
    RESIZE_UNSPECIFIED: Head.Resize
    RESIZE_LETTERBOX: Head.Resize
    RESIZE_TOP_LEFT: Head.Resize
    RESIZE_STRETCH: Head.Resize
    RESIZE_UNKNOWN: Head.Resize
    class Coding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CODING_UNSPECIFIED: _ClassVar[Head.Coding]
        CODING_SIDES: _ClassVar[Head.Coding]
        CODING_SIZE: _ClassVar[Head.Coding]
        CODING_LOG_SIZE: _ClassVar[Head.Coding]
    CODING_UNSPECIFIED: Head.Coding
    CODING_SIDES: Head.Coding
    CODING_SIZE: Head.Coding
    CODING_LOG_SIZE: Head.Coding
    class Unit(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNIT_UNSPECIFIED: _ClassVar[Head.Unit]
        UNIT_PIXEL: _ClassVar[Head.Unit]
        UNIT_STRIDE: _ClassVar[Head.Unit]
        UNIT_ANCHOR: _ClassVar[Head.Unit]
    UNIT_UNSPECIFIED: Head.Unit
    UNIT_PIXEL: Head.Unit
    UNIT_STRIDE: Head.Unit
    UNIT_ANCHOR: Head.Unit
    class ScoreRule(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SCORE_RULE_UNSPECIFIED: _ClassVar[Head.ScoreRule]
        SCORE_RULE_PRODUCT: _ClassVar[Head.ScoreRule]
        SCORE_RULE_SQRT: _ClassVar[Head.ScoreRule]
    SCORE_RULE_UNSPECIFIED: Head.ScoreRule
    SCORE_RULE_PRODUCT: Head.ScoreRule
    SCORE_RULE_SQRT: Head.ScoreRule
    class KeypointOrigin(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        KEYPOINT_ORIGIN_UNSPECIFIED: _ClassVar[Head.KeypointOrigin]
        KEYPOINT_ORIGIN_CELL: _ClassVar[Head.KeypointOrigin]
        KEYPOINT_ORIGIN_BOX: _ClassVar[Head.KeypointOrigin]
    KEYPOINT_ORIGIN_UNSPECIFIED: Head.KeypointOrigin
    KEYPOINT_ORIGIN_CELL: Head.KeypointOrigin
    KEYPOINT_ORIGIN_BOX: Head.KeypointOrigin
    class Anchors(_message.Message):
        __slots__ = ("sides",)
        SIDES_FIELD_NUMBER: _ClassVar[int]
        sides: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, sides: _Optional[_Iterable[float]] = ...) -> None: ...
    class ScalePerInputEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class ZeroPointPerInputEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class ClassNamesPerClassEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: str
        def __init__(self, key: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    CLASS_COUNT_FIELD_NUMBER: _ClassVar[int]
    KEYPOINT_COUNT_FIELD_NUMBER: _ClassVar[int]
    BOX_FORMAT_FIELD_NUMBER: _ClassVar[int]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_CLASS_FIELD_NUMBER: _ClassVar[int]
    VARIANCES_FIELD_NUMBER: _ClassVar[int]
    STRIDES_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    SCALE_PER_INPUT_FIELD_NUMBER: _ClassVar[int]
    ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    ZERO_POINT_PER_INPUT_FIELD_NUMBER: _ClassVar[int]
    INPUT_SIZE_FIELD_NUMBER: _ClassVar[int]
    NORMALIZED_FIELD_NUMBER: _ClassVar[int]
    RESIZE_FIELD_NUMBER: _ClassVar[int]
    COORD_START_FIELD_NUMBER: _ClassVar[int]
    SCORE_INDEX_FIELD_NUMBER: _ClassVar[int]
    ID_INDEX_FIELD_NUMBER: _ClassVar[int]
    ANGLE_INDEX_FIELD_NUMBER: _ClassVar[int]
    KEYPOINT_DIMS_FIELD_NUMBER: _ClassVar[int]
    KEYPOINTS_NORMALIZED_FIELD_NUMBER: _ClassVar[int]
    EXTRAS_FIRST_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_LAST_FIELD_NUMBER: _ClassVar[int]
    MASK_COUNT_FIELD_NUMBER: _ClassVar[int]
    BIN_COUNT_FIELD_NUMBER: _ClassVar[int]
    ANCHOR_SIZES_FIELD_NUMBER: _ClassVar[int]
    CLASS_NAMES_FIELD_NUMBER: _ClassVar[int]
    CLASS_NAMES_PER_CLASS_FIELD_NUMBER: _ClassVar[int]
    EXTRA_COUNT_FIELD_NUMBER: _ClassVar[int]
    CELL_OFFSET_FIELD_NUMBER: _ClassVar[int]
    CODING_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    ANCHORS_PER_CELL_FIELD_NUMBER: _ClassVar[int]
    ANCHORS_PER_CELL_PER_STRIDE_FIELD_NUMBER: _ClassVar[int]
    SCORE_RULE_FIELD_NUMBER: _ClassVar[int]
    KEYPOINT_ORIGIN_FIELD_NUMBER: _ClassVar[int]
    layout: Head.Layout
    class_count: int
    keypoint_count: int
    box_format: Head.BoxFormat
    activation: Head.Activation
    background_class: int
    variances: _containers.RepeatedScalarFieldContainer[float]
    strides: _containers.RepeatedScalarFieldContainer[int]
    scale: float
    scale_per_input: _containers.ScalarMap[str, float]
    zero_point: int
    zero_point_per_input: _containers.ScalarMap[str, int]
    input_size: Size
    normalized: bool
    resize: Head.Resize
    coord_start: int
    score_index: int
    id_index: int
    angle_index: int
    keypoint_dims: int
    keypoints_normalized: bool
    extras_first: bool
    channels_last: bool
    mask_count: int
    bin_count: int
    anchor_sizes: _containers.RepeatedCompositeFieldContainer[Head.Anchors]
    class_names: _containers.RepeatedScalarFieldContainer[str]
    class_names_per_class: _containers.ScalarMap[int, str]
    extra_count: int
    cell_offset: float
    coding: Head.Coding
    unit: Head.Unit
    anchors_per_cell: int
    anchors_per_cell_per_stride: _containers.RepeatedScalarFieldContainer[int]
    score_rule: Head.ScoreRule
    keypoint_origin: Head.KeypointOrigin
    def __init__(self, layout: _Optional[_Union[Head.Layout, str]] = ..., class_count: _Optional[int] = ..., keypoint_count: _Optional[int] = ..., box_format: _Optional[_Union[Head.BoxFormat, str]] = ..., activation: _Optional[_Union[Head.Activation, str]] = ..., background_class: _Optional[int] = ..., variances: _Optional[_Iterable[float]] = ..., strides: _Optional[_Iterable[int]] = ..., scale: _Optional[float] = ..., scale_per_input: _Optional[_Mapping[str, float]] = ..., zero_point: _Optional[int] = ..., zero_point_per_input: _Optional[_Mapping[str, int]] = ..., input_size: _Optional[_Union[Size, _Mapping]] = ..., normalized: bool = ..., resize: _Optional[_Union[Head.Resize, str]] = ..., coord_start: _Optional[int] = ..., score_index: _Optional[int] = ..., id_index: _Optional[int] = ..., angle_index: _Optional[int] = ..., keypoint_dims: _Optional[int] = ..., keypoints_normalized: bool = ..., extras_first: bool = ..., channels_last: bool = ..., mask_count: _Optional[int] = ..., bin_count: _Optional[int] = ..., anchor_sizes: _Optional[_Iterable[_Union[Head.Anchors, _Mapping]]] = ..., class_names: _Optional[_Iterable[str]] = ..., class_names_per_class: _Optional[_Mapping[int, str]] = ..., extra_count: _Optional[int] = ..., cell_offset: _Optional[float] = ..., coding: _Optional[_Union[Head.Coding, str]] = ..., unit: _Optional[_Union[Head.Unit, str]] = ..., anchors_per_cell: _Optional[int] = ..., anchors_per_cell_per_stride: _Optional[_Iterable[int]] = ..., score_rule: _Optional[_Union[Head.ScoreRule, str]] = ..., keypoint_origin: _Optional[_Union[Head.KeypointOrigin, str]] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ("score_threshold", "score_threshold_per_class", "iou_threshold", "iou_threshold_per_class", "max_detections", "max_per_class", "max_candidates", "multi_label", "class_agnostic", "classes", "method", "sigma", "overlap", "trust_objectness", "multi_label_of_layout", "score_threshold_by_class", "iou_threshold_by_class", "masks")
    class Method(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        METHOD_UNSPECIFIED: _ClassVar[Options.Method]
        METHOD_OF_LAYOUT: _ClassVar[Options.Method]
        METHOD_GREEDY: _ClassVar[Options.Method]
        METHOD_NONE: _ClassVar[Options.Method]
        METHOD_SOFT_GAUSSIAN: _ClassVar[Options.Method]
        METHOD_SOFT_LINEAR: _ClassVar[Options.Method]
        METHOD_BLEND: _ClassVar[Options.Method]
    METHOD_UNSPECIFIED: Options.Method
    METHOD_OF_LAYOUT: Options.Method
    METHOD_GREEDY: Options.Method
    METHOD_NONE: Options.Method
    METHOD_SOFT_GAUSSIAN: Options.Method
    METHOD_SOFT_LINEAR: Options.Method
    METHOD_BLEND: Options.Method
    class Overlap(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        OVERLAP_UNSPECIFIED: _ClassVar[Options.Overlap]
        OVERLAP_IOU: _ClassVar[Options.Overlap]
        OVERLAP_IOS: _ClassVar[Options.Overlap]
        OVERLAP_DIOU: _ClassVar[Options.Overlap]
        OVERLAP_PROBIOU: _ClassVar[Options.Overlap]
    OVERLAP_UNSPECIFIED: Options.Overlap
    OVERLAP_IOU: Options.Overlap
    OVERLAP_IOS: Options.Overlap
    OVERLAP_DIOU: Options.Overlap
    OVERLAP_PROBIOU: Options.Overlap
    class Classes(_message.Message):
        __slots__ = ("ids", "all", "names")
        IDS_FIELD_NUMBER: _ClassVar[int]
        ALL_FIELD_NUMBER: _ClassVar[int]
        NAMES_FIELD_NUMBER: _ClassVar[int]
        ids: _containers.RepeatedScalarFieldContainer[int]
        all: bool
        names: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, ids: _Optional[_Iterable[int]] = ..., all: bool = ..., names: _Optional[_Iterable[str]] = ...) -> None: ...
    class Thresholds(_message.Message):
        __slots__ = ("by_name", "by_id")
        class ByNameEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: float
            def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
        class ByIdEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: int
            value: float
            def __init__(self, key: _Optional[int] = ..., value: _Optional[float] = ...) -> None: ...
        BY_NAME_FIELD_NUMBER: _ClassVar[int]
        BY_ID_FIELD_NUMBER: _ClassVar[int]
        by_name: _containers.ScalarMap[str, float]
        by_id: _containers.ScalarMap[int, float]
        def __init__(self, by_name: _Optional[_Mapping[str, float]] = ..., by_id: _Optional[_Mapping[int, float]] = ...) -> None: ...
    SCORE_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    SCORE_THRESHOLD_PER_CLASS_FIELD_NUMBER: _ClassVar[int]
    IOU_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    IOU_THRESHOLD_PER_CLASS_FIELD_NUMBER: _ClassVar[int]
    MAX_DETECTIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_PER_CLASS_FIELD_NUMBER: _ClassVar[int]
    MAX_CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    MULTI_LABEL_FIELD_NUMBER: _ClassVar[int]
    CLASS_AGNOSTIC_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SIGMA_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_FIELD_NUMBER: _ClassVar[int]
    TRUST_OBJECTNESS_FIELD_NUMBER: _ClassVar[int]
    MULTI_LABEL_OF_LAYOUT_FIELD_NUMBER: _ClassVar[int]
    SCORE_THRESHOLD_BY_CLASS_FIELD_NUMBER: _ClassVar[int]
    IOU_THRESHOLD_BY_CLASS_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    score_threshold: float
    score_threshold_per_class: _containers.RepeatedScalarFieldContainer[float]
    iou_threshold: float
    iou_threshold_per_class: _containers.RepeatedScalarFieldContainer[float]
    max_detections: int
    max_per_class: int
    max_candidates: int
    multi_label: bool
    class_agnostic: bool
    classes: Options.Classes
    method: Options.Method
    sigma: float
    overlap: Options.Overlap
    trust_objectness: bool
    multi_label_of_layout: bool
    score_threshold_by_class: Options.Thresholds
    iou_threshold_by_class: Options.Thresholds
    masks: bool
    def __init__(self, score_threshold: _Optional[float] = ..., score_threshold_per_class: _Optional[_Iterable[float]] = ..., iou_threshold: _Optional[float] = ..., iou_threshold_per_class: _Optional[_Iterable[float]] = ..., max_detections: _Optional[int] = ..., max_per_class: _Optional[int] = ..., max_candidates: _Optional[int] = ..., multi_label: bool = ..., class_agnostic: bool = ..., classes: _Optional[_Union[Options.Classes, _Mapping]] = ..., method: _Optional[_Union[Options.Method, str]] = ..., sigma: _Optional[float] = ..., overlap: _Optional[_Union[Options.Overlap, str]] = ..., trust_objectness: bool = ..., multi_label_of_layout: bool = ..., score_threshold_by_class: _Optional[_Union[Options.Thresholds, _Mapping]] = ..., iou_threshold_by_class: _Optional[_Union[Options.Thresholds, _Mapping]] = ..., masks: bool = ...) -> None: ...

class RowSubset(_message.Message):
    __slots__ = ("rows", "row_count")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    rows: bytes
    row_count: int
    def __init__(self, rows: _Optional[bytes] = ..., row_count: _Optional[int] = ...) -> None: ...

class PostprocessRequest(_message.Message):
    __slots__ = ("inputs", "head", "model", "options", "image_sizes", "row_subset", "id", "model_revision", "max_queue_seconds", "sent_at_seconds")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    HEAD_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    IMAGE_SIZES_FIELD_NUMBER: _ClassVar[int]
    ROW_SUBSET_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_REVISION_FIELD_NUMBER: _ClassVar[int]
    MAX_QUEUE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    SENT_AT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.RepeatedCompositeFieldContainer[Tensor]
    head: Head
    model: str
    options: Options
    image_sizes: _containers.RepeatedCompositeFieldContainer[Size]
    row_subset: RowSubset
    id: str
    model_revision: str
    max_queue_seconds: float
    sent_at_seconds: float
    def __init__(self, inputs: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., head: _Optional[_Union[Head, _Mapping]] = ..., model: _Optional[str] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., image_sizes: _Optional[_Iterable[_Union[Size, _Mapping]]] = ..., row_subset: _Optional[_Union[RowSubset, _Mapping]] = ..., id: _Optional[str] = ..., model_revision: _Optional[str] = ..., max_queue_seconds: _Optional[float] = ..., sent_at_seconds: _Optional[float] = ...) -> None: ...

class Detections(_message.Message):
    __slots__ = ("counts", "valid_counts", "invalid_counts", "truncated", "boxes", "scores", "classes", "indices", "extras", "keypoints", "rotated", "extra_count", "keypoint_count", "padded_count", "masks", "class_names", "known_names", "image_sizes")
    class ClassNamesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: str
        def __init__(self, key: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    VALID_COUNTS_FIELD_NUMBER: _ClassVar[int]
    INVALID_COUNTS_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    BOXES_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    INDICES_FIELD_NUMBER: _ClassVar[int]
    EXTRAS_FIELD_NUMBER: _ClassVar[int]
    KEYPOINTS_FIELD_NUMBER: _ClassVar[int]
    ROTATED_FIELD_NUMBER: _ClassVar[int]
    EXTRA_COUNT_FIELD_NUMBER: _ClassVar[int]
    KEYPOINT_COUNT_FIELD_NUMBER: _ClassVar[int]
    PADDED_COUNT_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    CLASS_NAMES_FIELD_NUMBER: _ClassVar[int]
    KNOWN_NAMES_FIELD_NUMBER: _ClassVar[int]
    IMAGE_SIZES_FIELD_NUMBER: _ClassVar[int]
    counts: _containers.RepeatedScalarFieldContainer[int]
    valid_counts: _containers.RepeatedScalarFieldContainer[int]
    invalid_counts: _containers.RepeatedScalarFieldContainer[int]
    truncated: _containers.RepeatedScalarFieldContainer[bool]
    boxes: bytes
    scores: bytes
    classes: bytes
    indices: bytes
    extras: bytes
    keypoints: bytes
    rotated: bool
    extra_count: int
    keypoint_count: int
    padded_count: int
    masks: _containers.RepeatedCompositeFieldContainer[Masks]
    class_names: _containers.ScalarMap[int, str]
    known_names: str
    image_sizes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, counts: _Optional[_Iterable[int]] = ..., valid_counts: _Optional[_Iterable[int]] = ..., invalid_counts: _Optional[_Iterable[int]] = ..., truncated: _Optional[_Iterable[bool]] = ..., boxes: _Optional[bytes] = ..., scores: _Optional[bytes] = ..., classes: _Optional[bytes] = ..., indices: _Optional[bytes] = ..., extras: _Optional[bytes] = ..., keypoints: _Optional[bytes] = ..., rotated: bool = ..., extra_count: _Optional[int] = ..., keypoint_count: _Optional[int] = ..., padded_count: _Optional[int] = ..., masks: _Optional[_Iterable[_Union[Masks, _Mapping]]] = ..., class_names: _Optional[_Mapping[int, str]] = ..., known_names: _Optional[str] = ..., image_sizes: _Optional[_Iterable[int]] = ...) -> None: ...

class Masks(_message.Message):
    __slots__ = ("size", "windows", "bits")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    BITS_FIELD_NUMBER: _ClassVar[int]
    size: Size
    windows: bytes
    bits: bytes
    def __init__(self, size: _Optional[_Union[Size, _Mapping]] = ..., windows: _Optional[bytes] = ..., bits: _Optional[bytes] = ...) -> None: ...

class Timing(_message.Message):
    __slots__ = ("queue_seconds", "compute_seconds")
    QUEUE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    queue_seconds: float
    compute_seconds: float
    def __init__(self, queue_seconds: _Optional[float] = ..., compute_seconds: _Optional[float] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class PostprocessResponse(_message.Message):
    __slots__ = ("detections", "error", "timing", "id")
    DETECTIONS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    TIMING_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    detections: Detections
    error: Error
    timing: Timing
    id: str
    def __init__(self, detections: _Optional[_Union[Detections, _Mapping]] = ..., error: _Optional[_Union[Error, _Mapping]] = ..., timing: _Optional[_Union[Timing, _Mapping]] = ..., id: _Optional[str] = ...) -> None: ...

class Parameter(_message.Message):
    __slots__ = ("name", "bool_value", "int_value", "float_value", "string_value")
    NAME_FIELD_NUMBER: _ClassVar[int]
    BOOL_VALUE_FIELD_NUMBER: _ClassVar[int]
    INT_VALUE_FIELD_NUMBER: _ClassVar[int]
    FLOAT_VALUE_FIELD_NUMBER: _ClassVar[int]
    STRING_VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    bool_value: bool
    int_value: int
    float_value: float
    string_value: str
    def __init__(self, name: _Optional[str] = ..., bool_value: bool = ..., int_value: _Optional[int] = ..., float_value: _Optional[float] = ..., string_value: _Optional[str] = ...) -> None: ...

class RunOperatorRequest(_message.Message):
    __slots__ = ("name", "inputs", "parameters")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    name: str
    inputs: _containers.RepeatedCompositeFieldContainer[Tensor]
    parameters: _containers.RepeatedCompositeFieldContainer[Parameter]
    def __init__(self, name: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., parameters: _Optional[_Iterable[_Union[Parameter, _Mapping]]] = ...) -> None: ...

class RunOperatorResponse(_message.Message):
    __slots__ = ("outputs", "timing")
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    TIMING_FIELD_NUMBER: _ClassVar[int]
    outputs: _containers.RepeatedCompositeFieldContainer[Tensor]
    timing: Timing
    def __init__(self, outputs: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., timing: _Optional[_Union[Timing, _Mapping]] = ...) -> None: ...

class GetServerInfoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetServerInfoResponse(_message.Message):
    __slots__ = ("version", "devices", "models", "operators", "shared_memory", "max_message_bytes", "max_result_bytes", "connection_age_seconds")
    class Device(_message.Message):
        __slots__ = ("name", "description")
        NAME_FIELD_NUMBER: _ClassVar[int]
        DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
        name: str
        description: str
        def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ...) -> None: ...
    class Model(_message.Message):
        __slots__ = ("head", "options", "revision")
        HEAD_FIELD_NUMBER: _ClassVar[int]
        OPTIONS_FIELD_NUMBER: _ClassVar[int]
        REVISION_FIELD_NUMBER: _ClassVar[int]
        head: Head
        options: Options
        revision: str
        def __init__(self, head: _Optional[_Union[Head, _Mapping]] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., revision: _Optional[str] = ...) -> None: ...
    class ModelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: GetServerInfoResponse.Model
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[GetServerInfoResponse.Model, _Mapping]] = ...) -> None: ...
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    OPERATORS_FIELD_NUMBER: _ClassVar[int]
    SHARED_MEMORY_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_RESULT_BYTES_FIELD_NUMBER: _ClassVar[int]
    CONNECTION_AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    version: str
    devices: _containers.RepeatedCompositeFieldContainer[GetServerInfoResponse.Device]
    models: _containers.MessageMap[str, GetServerInfoResponse.Model]
    operators: _containers.RepeatedScalarFieldContainer[str]
    shared_memory: bool
    max_message_bytes: int
    max_result_bytes: int
    connection_age_seconds: float
    def __init__(self, version: _Optional[str] = ..., devices: _Optional[_Iterable[_Union[GetServerInfoResponse.Device, _Mapping]]] = ..., models: _Optional[_Mapping[str, GetServerInfoResponse.Model]] = ..., operators: _Optional[_Iterable[str]] = ..., shared_memory: bool = ..., max_message_bytes: _Optional[int] = ..., max_result_bytes: _Optional[int] = ..., connection_age_seconds: _Optional[float] = ...) -> None: ...

class RegisterRegionRequest(_message.Message):
    __slots__ = ("shared_memory_name", "cuda", "holder")
    class CudaMemory(_message.Message):
        __slots__ = ("ipc_handle", "device_index")
        IPC_HANDLE_FIELD_NUMBER: _ClassVar[int]
        DEVICE_INDEX_FIELD_NUMBER: _ClassVar[int]
        ipc_handle: bytes
        device_index: int
        def __init__(self, ipc_handle: _Optional[bytes] = ..., device_index: _Optional[int] = ...) -> None: ...
    class Holder(_message.Message):
        __slots__ = ("process_id", "file_descriptor")
        PROCESS_ID_FIELD_NUMBER: _ClassVar[int]
        FILE_DESCRIPTOR_FIELD_NUMBER: _ClassVar[int]
        process_id: int
        file_descriptor: int
        def __init__(self, process_id: _Optional[int] = ..., file_descriptor: _Optional[int] = ...) -> None: ...
    SHARED_MEMORY_NAME_FIELD_NUMBER: _ClassVar[int]
    CUDA_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    shared_memory_name: str
    cuda: RegisterRegionRequest.CudaMemory
    holder: RegisterRegionRequest.Holder
    def __init__(self, shared_memory_name: _Optional[str] = ..., cuda: _Optional[_Union[RegisterRegionRequest.CudaMemory, _Mapping]] = ..., holder: _Optional[_Union[RegisterRegionRequest.Holder, _Mapping]] = ...) -> None: ...

class RegisterRegionResponse(_message.Message):
    __slots__ = ("region_id", "size_bytes")
    REGION_ID_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    region_id: str
    size_bytes: int
    def __init__(self, region_id: _Optional[str] = ..., size_bytes: _Optional[int] = ...) -> None: ...

class MergeRequest(_message.Message):
    __slots__ = ("parts", "offsets", "weights", "method", "overlap", "threshold", "class_agnostic", "bounded_scores")
    class Method(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        METHOD_UNSPECIFIED: _ClassVar[MergeRequest.Method]
        METHOD_GREEDY: _ClassVar[MergeRequest.Method]
        METHOD_ENCLOSE: _ClassVar[MergeRequest.Method]
        METHOD_FUSE: _ClassVar[MergeRequest.Method]
    METHOD_UNSPECIFIED: MergeRequest.Method
    METHOD_GREEDY: MergeRequest.Method
    METHOD_ENCLOSE: MergeRequest.Method
    METHOD_FUSE: MergeRequest.Method
    class Offset(_message.Message):
        __slots__ = ("x", "y")
        X_FIELD_NUMBER: _ClassVar[int]
        Y_FIELD_NUMBER: _ClassVar[int]
        x: float
        y: float
        def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ...) -> None: ...
    PARTS_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    CLASS_AGNOSTIC_FIELD_NUMBER: _ClassVar[int]
    BOUNDED_SCORES_FIELD_NUMBER: _ClassVar[int]
    parts: _containers.RepeatedCompositeFieldContainer[Detections]
    offsets: _containers.RepeatedCompositeFieldContainer[MergeRequest.Offset]
    weights: _containers.RepeatedScalarFieldContainer[float]
    method: MergeRequest.Method
    overlap: Options.Overlap
    threshold: float
    class_agnostic: bool
    bounded_scores: bool
    def __init__(self, parts: _Optional[_Iterable[_Union[Detections, _Mapping]]] = ..., offsets: _Optional[_Iterable[_Union[MergeRequest.Offset, _Mapping]]] = ..., weights: _Optional[_Iterable[float]] = ..., method: _Optional[_Union[MergeRequest.Method, str]] = ..., overlap: _Optional[_Union[Options.Overlap, str]] = ..., threshold: _Optional[float] = ..., class_agnostic: bool = ..., bounded_scores: bool = ...) -> None: ...

class MergeResponse(_message.Message):
    __slots__ = ("detections", "timing")
    DETECTIONS_FIELD_NUMBER: _ClassVar[int]
    TIMING_FIELD_NUMBER: _ClassVar[int]
    detections: Detections
    timing: Timing
    def __init__(self, detections: _Optional[_Union[Detections, _Mapping]] = ..., timing: _Optional[_Union[Timing, _Mapping]] = ...) -> None: ...
