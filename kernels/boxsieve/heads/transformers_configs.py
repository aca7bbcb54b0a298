"""A head's fields, from the config of a Hugging Face detector."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput

_SOFTMAX_MODELS = ("detr", "table-transformer", "yolos")
_SIGMOID_MODELS = (
    *("rt_detr", "rt_detr_v2", "d_fine", "deimv2", "rf_detr", "lw_detr"),
    *("deformable_detr", "conditional_detr", "dab-detr"),
)
_OWL_RESIZES = {"owlvit": "stretch", "owlv2": "top_left"}
_OWL_DEFAULT_SIDE = 768  # A config.json may leave out a default.


def head_fields(config: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(config, str | os.PathLike):
        try:
            config = json.loads(Path(config).read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise InvalidInput(f"{os.fspath(config)} cannot be read as a config.json: {error}") from None
    model_type, known_types = (
        _setting(config, "model_type"),
        (*_SOFTMAX_MODELS, *_SIGMOID_MODELS, *_OWL_RESIZES),
    )
    fields = {"class_names": _setting(config, "id2label")}
    if model_type not in known_types:
        if "layout" not in given:
            cure = 'set ${layout="detr"} if its scores are a softmax, or ${layout="rtdetr"} if sigmoids'
            raise checks.refuse(
                "the config's model_type", f"one of {', '.join(known_types)}", model_type, cure
            )
        fields["resize"] = "unknown"
    elif model_type in _OWL_RESIZES:
        # The classes are the caller's text queries, and a box takes the best of them.
        side = _setting(_setting(config, "vision_config"), "image_size", _OWL_DEFAULT_SIDE)
        fields = {"layout": "detr", "activation": "sigmoid", "input_size": (side, side)}
        fields["resize"] = _OWL_RESIZES[model_type]
    else:
        has_sigmoids = model_type in _SIGMOID_MODELS and _setting(config, "use_focal_loss", True)
        fields |= {"layout": "rtdetr" if has_sigmoids else "detr", "resize": "stretch"}
    return fields | dict(given)


def _setting(config: Any, name: str, default: Any = None) -> Any:
    return config.get(name, default) if isinstance(config, Mapping) else getattr(config, name, default)
