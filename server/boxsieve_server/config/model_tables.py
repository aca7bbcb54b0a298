"""The TOML file's `[models.NAME]` tables. `Head` and `Options` give their own keys, and check the values."""

import re
from collections.abc import Collection
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from boxsieve import Head, InvalidInput, Options
from boxsieve.engine import check_options, checks
from boxsieve_protos.options import LIMITS
from boxsieve_server.config.models import ANY_SIZE, UNLIMITED, Model, TensorSpec

_HEAD_KEYS = [*(each.name for each in fields(Head)), "file"]
_OPTION_KEYS = [each.name for each in fields(Options)]
_Size = Annotated[int, Field(ge=ANY_SIZE, strict=True)]


def check_keys(table: Any, valid: Collection[str]) -> Any:
    """Pydantic would refuse an unknown key without saying which one was meant."""
    if not isinstance(table, dict):
        raise InvalidInput(f"must be a table with keys from {', '.join(valid)}, got {checks.shown(table)}")
    for key in [key for key in table if key not in valid]:
        if key in _HEAD_KEYS:
            raise InvalidInput(f"{key} describes a model's output; move it into the model's head")
        if isinstance(table[key], dict) and "head" in valid and ("head" in table[key] or key[:1].isdigit()):
            raise InvalidInput(f'has a table {key}; quote a name that has a dot, as in [models."v1.5"]')
        checks.choice("a key", key, valid)
    return table


class _Table(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        return check_keys(table, cls.model_fields)


class _Tensor(_Table):
    shape: list[_Size] = Field(min_length=2, max_length=5)
    dtype: Literal["float32", "float16", "bfloat16", "float64", "int8", "uint8"] = "float32"


class _ImageSizes(_Table):
    shape: tuple[_Size, Literal[2]]
    dtype: Literal["int32", "int64", "float32"] = "int32"


class _Inputs(BaseModel, extra="allow"):
    __pydantic_extra__: dict[str, _Tensor]
    image_sizes: _ImageSizes | None = None

    def specs(self) -> dict[str, TensorSpec]:
        tables = self.__pydantic_extra__ | dict(self)
        return {name: TensorSpec(tuple(it.shape), np.dtype(it.dtype)) for name, it in tables.items() if it}


def _read_head(value: Any, info: ValidationInfo) -> tuple[Head, Path | None]:
    if isinstance(value, str):
        value = {"file" if value.lower().endswith((".onnx", ".json")) else "layout": value}
    table = dict(check_keys(value, _HEAD_KEYS))
    if "file" in table:
        file = Path(info.context or "", str(table.pop("file")))
        return (Head.from_transformers if file.suffix.lower() == ".json" else Head.from_onnx)(
            file, **table
        ), file
    if "layout" not in table:
        raise InvalidInput('layout is missing; add one, such as layout = "yolov8", or name a file')
    return Head(**table), None


def _read_options(table: Any) -> Options:
    unlimited = {key: None for key in LIMITS if check_keys(table, _OPTION_KEYS).get(key) == UNLIMITED}
    return Options(**table | unlimited)


class _Model(_Table):
    head: Annotated[Any, AfterValidator(_read_head)]
    options: Annotated[Any, AfterValidator(_read_options)] = Options()
    inputs: _Inputs | None = None

    def checked(self) -> Model:
        (head, head_file), part = self.head, "inputs"
        model = Model(head, self.options, self.inputs.specs() if self.inputs else None, head_file)
        try:
            model.check_inputs()
            part = "options"
            check_options(head, self.options)
        except InvalidInput as error:
            fault = f"{part} do not suit the head: {_in_toml(error)}"
            if not _was_once_allowed(error):
                raise InvalidInput(fault) from None
            return replace(model, fault=fault)
        return model


def _was_once_allowed(error: InvalidInput) -> bool:
    """A file that an earlier release loaded must still start the server, for its other models."""
    needs_field = re.search("extra_count|max_detections", error.cure) and "transpose" not in error.cure
    return bool(needs_field) or error.field in ("method", "input_size", "class_names")


_MODELS: TypeAdapter[Any] = TypeAdapter(dict[str, Annotated[_Model, AfterValidator(_Model.checked)]])


def parse_models(tables: Any, folder: Path = Path()) -> dict[str, Model]:
    """Raises `InvalidInput`, naming each key at fault. Files that heads name are found from `folder`."""
    if not isinstance(tables, dict):
        raise checks.refuse("models", "a table for each model, written [models.NAME]", tables)
    try:
        return dict(_MODELS.validate_python(tables, context=folder))
    except ValidationError as error:
        faults = [f"models.{'.'.join(map(str, it['loc']))}: {describe_fault(it)}" for it in error.errors()]
        raise InvalidInput("\n".join(faults)) from None


def describe_fault(fault: Any) -> str:
    """One of a `ValidationError`'s."""
    if error := fault.get("ctx", {}).get("error"):
        return _in_toml(error) if isinstance(error, InvalidInput) else str(error)
    rule = "must be a table" if fault["type"] == "model_type" else fault["msg"]
    return f"{rule}, got {checks.shown(fault['input'])}"


def _in_toml(error: InvalidInput) -> str:
    """The library's message, with a cure that can be pasted into the file."""

    def spell(name: str, value: str) -> str:
        value = value.replace("(", "[").replace(")", "]").replace("True", "true").replace("False", "false")
        return f"{name} = {value}" if value else name

    return error.worded(spell).replace("pass None for no limit", f'write "{UNLIMITED}" for no limit')
