"""The `Job`: everything that the stages of either back end know about a call. See native/common/job.h."""

from functools import partial
from typing import Any

from boxsieve.planning.declarations import declared

HEADER = "common/job.h"
_declared = partial(declared, HEADER)

NO_LIMIT: int = _declared("kNoLimit")
ABSENT: int = _declared("kAbsent")
MAX_STRIDES: int = _declared("kMaxStrides")
MAX_MAPS: int = _declared("kMaxMaps")

Storage: Any = _declared("Storage")
BoxFormat: Any = _declared("BoxFormat")
Activation: Any = _declared("Activation")
NanRule: Any = _declared("NanRule")
LabelRule: Any = _declared("LabelRule")
CornerRule: Any = _declared("CornerRule")
Coding: Any = _declared("Coding")
ScoreKind: Any = _declared("ScoreKind")
Overlap: Any = _declared("Overlap")
Method: Any = _declared("Method")
SOFT_METHODS = (Method.SOFT_GAUSSIAN, Method.SOFT_LINEAR)

View: Any = _declared("View")
Map: Any = _declared("Map")
Results: Any = _declared("Results")
Job: Any = _declared("Job")
