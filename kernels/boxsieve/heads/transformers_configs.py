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


def head_fields(config: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(config, str | os.PathLike):
        try:
            config = json.loads(Path(config).read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise InvalidInput(f"{os.fspath(config)} cannot be read as a config.json: {error}") from None

    def setting(name: str, default: Any = None) -> Any:
        return config.get(name, default) if isinstance(config, Mapping) else getattr(config, name, default)

    model_type = setting("model_type")
    if "layout" not in given and model_type not in _SOFTMAX_MODELS + _SIGMOID_MODELS:
        cure = "give $layout too: detr if its scores are a softmax with a background, or rtdetr if sigmoids"
        rule = f"one of {', '.join(_SOFTMAX_MODELS + _SIGMOID_MODELS)}"
        raise checks.refuse("the config's model_type", rule, model_type, cure)
    has_sigmoids = model_type in _SIGMOID_MODELS and setting("use_focal_loss", True)
    layout = "rtdetr" if has_sigmoids else "detr"
    return {"layout": layout, "resize": "stretch", "class_names": setting("id2label")} | dict(given)
