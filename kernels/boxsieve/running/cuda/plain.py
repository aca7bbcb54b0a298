"""Plain jobs: the usual frames, whose kernels are compiled without the code for everything else.

One table gives both the host's test and what the compiler may assume, so the two cannot disagree.
"""

from operator import attrgetter, contains

from boxsieve.planning.job import NO_LIMIT, Activation, BoxFormat, Job, LabelRule, NanRule, Overlap, Storage

_FLOATS = (Storage.FLOAT32, Storage.FLOAT16)
_ABSENT = (0,)

PLAIN_VALUES: dict[str, tuple[int, ...]] = {
    "scores.storage": _FLOATS,
    "objectness.storage": _FLOATS,
    "boxes.storage": _FLOATS,
    "extras.storage": _FLOATS,
    "anchors.address": _ABSENT,
    "row_counts.address": _ABSENT,
    "row_numbers.address": _ABSENT,
    "score_bounds.address": _ABSENT,
    "grid_count": _ABSENT,
    "has_maps": _ABSENT,
    "box_class_stride": (0,),
    "images_per_box_set": (1,),
    "has_background": (0,),
    "y_first": (0,),
    "activation": (Activation.NONE,),
    "nan_rule": (NanRule.DROP_ROW, NanRule.RANK_FIRST),
    "label_rule": (LabelRule.COLUMN,),
    "box_format": (BoxFormat.CXCYWH, BoxFormat.XYXY),
    "overlap": (Overlap.IOU,),
    "max_per_class": (NO_LIMIT,),
}
_values_of = attrgetter(*PLAIN_VALUES)


def suffix_for(job: Job) -> str:
    """What to add to the name of a frame's kernel."""
    return "_plain" if all(map(contains, PLAIN_VALUES.values(), _values_of(job))) else ""


def as_plain_source() -> str:
    """The definition that plain.cu needs."""
    statements = []
    for name, values in PLAIN_VALUES.items():
        *others, last = (f"decltype(job.{name})({int(value)})" for value in values)
        choices = "".join(f"job.{name} == {value} ? {value} : " for value in others)
        statements.append(f"  job.{name} = {choices}{last};\n")
    return f"__device__ inline Job as_plain(Job job) {{\n{''.join(statements)}  return job;\n}}\n"
