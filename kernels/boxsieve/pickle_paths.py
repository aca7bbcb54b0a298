"""A pickle names the module that held each class when it was written. Those names still find them."""

import sys
from types import ModuleType

from boxsieve.basics.checks import HashableDict
from boxsieve.heads.head import Head
from boxsieve.planning.options import Options
from boxsieve.results.detections import Detections, ImageDetections

_FORMER_MODULES: dict[str, dict[str, type]] = {
    "boxsieve.checks": {"HashableDict": HashableDict},
    "boxsieve.detections": {"Detections": Detections, "ImageDetections": ImageDetections},
    "boxsieve.head": {"Head": Head, "PerInput": HashableDict},
    "boxsieve.options": {"Options": Options},
}

for name, classes in _FORMER_MODULES.items():
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(classes)
