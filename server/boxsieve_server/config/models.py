"""Named models: a head, default options and its inputs, from the TOML file's `[models.NAME]` tables."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache, partial
from math import prod
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from boxsieve import Head, InvalidInput, Options
from boxsieve.engine import (
    LAYOUTS,
    Plan,
    checks,
    head_from_file,
    is_rotated,
    named_arrays,
    prepare,
    stated_class_count,
)
from boxsieve_protos.models import encode_model
from boxsieve_protos.options import LIMITS
from boxsieve_protos.tensors import checked_shape
from boxsieve_server.errors import UnknownModel

ANY_SIZE = -1
IMAGE_SIZES = "image_sizes"
UNLIMITED = "unlimited"  # TOML has no None.

_TENSOR_DTYPES = ("float32", "float16", "bfloat16", "float64", "int8", "uint8")
_SIZE_DTYPES = ("int32", "int64", "float32")

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class Model:
    """`inputs` only describes, for tools that make requests from metadata. No request is held to it."""

    head: Head
    options: Options
    inputs: Mapping[str, TensorSpec] | None = None
    head_file: Path | None = field(default=None, compare=False)

    @cached_property
    def revision(self) -> str:
        return encode_model(self.head, self.options).revision

    def stated_plan(self) -> Plan | None:
        """The plan for the stated inputs, if only their batch size is free. Raises `InvalidInput`."""
        if self.inputs is None:
            return None
        specs = {name: spec for name, spec in self.inputs.items() if name != IMAGE_SIZES}
        named_arrays({name: np.empty([0] * len(spec.shape)) for name, spec in specs.items()}, self.head)
        if any(ANY_SIZE in spec.shape[name != "anchors" :] for name, spec in specs.items()):
            return None
        arrays = {
            name: np.broadcast_to(np.zeros((), spec.dtype), checked_shape(name, [*map(abs, spec.shape)]))
            for name, spec in specs.items()
        }
        head = self.head  # Masks may take their size from each request's photos.
        return prepare(arrays, replace(head, input_size=head.input_size or (1, 1)), self.options).plan


class Catalog:
    """The models being served, and the caches of what follows from them. Used on the event loop only."""

    def __init__(self, models: Mapping[str, Model]) -> None:
        self.models = models
        self._cache_clearers: list[Callable[[], None]] = []

    def replace(self, models: Mapping[str, Model]) -> None:
        self.models = models
        for clear in self._cache_clearers:
            clear()

    def cached(self, function: Callable[..., _Result], size: int | None = None) -> Callable[..., _Result]:
        """The function, remembering its results until the models are replaced."""
        remembering = lru_cache(size)(function)
        self._cache_clearers.append(remembering.cache_clear)
        return remembering

    def find(self, name: str) -> Model:
        if name not in self.models:
            names = ", ".join(self.models)
            known = f"its models are {names}" if names else "it has none; name them in --config"
            raise UnknownModel(f"the server has no model {reprlib.repr(name)}; {known}")
        return self.models[name]


def parse_models(tables: Any, folder: Path = Path()) -> dict[str, Model]:
    """Raises `InvalidInput`, naming the key at fault. Files that heads name are found from `folder`."""
    if not isinstance(tables, dict):
        raise checks.refuse("models", "a table per model, written [models.NAME]", tables)
    return {name: _parse_model(f"models.{name}", table, folder) for name, table in tables.items()}


def _parse_model(key: str, table: Any, folder: Path) -> Model:
    _check_undivided(key, table)
    _check_table(key, table, Model)
    if "head" not in table:
        raise InvalidInput(f'{key}.head is missing; add one, such as head = {{ layout = "yolov8" }}')
    head, head_file = _parse_head(f"{key}.head", table["head"], folder)
    model = Model(
        head,
        _parse_options(f"{key}.options", table.get("options", {})),
        _parse_inputs(f"{key}.inputs", table["inputs"]) if "inputs" in table else None,
        head_file,
    )
    try:
        model.stated_plan()
    except InvalidInput as error:
        raise InvalidInput(f"{key}.inputs does not suit the model's head and options: {error}") from None
    try:
        _check_options_suit(model.head, model.options)
    except InvalidInput as error:
        raise InvalidInput(f"{key}.options: {error}") from None
    return model


def _check_undivided(key: str, table: Any) -> None:
    """TOML reads [models.v1.5] as a table 5 within the model v1."""
    for name, value in table.items() if isinstance(table, dict) else ():
        is_model = isinstance(value, dict) and ("head" in value or name[:1].isdigit())
        if is_model and name not in (valid := _keys_of(Model)):
            cure = f'quote a name that has a dot: [models."{key.removeprefix("models.")}.{name}"]'
            raise checks.refuse(f"a key of {key}", f"one of {', '.join(valid)}", name, cure)


def _check_options_suit(head: Head, options: Options) -> None:
    """Plan for no rows of as many classes, which needs no knowledge of the model's tensors."""
    if (class_count := stated_class_count(head)) is None:
        return
    has_background = LAYOUTS[head.layout].background_last and head.activation != "sigmoid"
    stand_in = head if has_background else Head("boxes_scores", box_format=head.box_format)
    boxes = np.empty((1, 0, 4 + is_rotated(head)), np.float32)
    scores = np.empty((1, 0, class_count + has_background), np.float32)
    prepare({"boxes": boxes, "scores": scores}, replace(stand_in, scale=None, zero_point=None), options)


def _parse_head(key: str, value: Any, folder: Path) -> tuple[Head, Path | None]:
    if isinstance(value, str):
        value = {"file" if value.lower().endswith((".onnx", ".json")) else "layout": value}
    table = (
        {name: item for name, item in value.items() if name != "file"} if isinstance(value, dict) else value
    )
    _check_table(key, table, Head)
    if not value.keys() & {"layout", "file"}:
        raise InvalidInput(f"{key}.layout is missing; it is one of {', '.join(LAYOUTS)}")
    file = folder / str(value["file"]) if "file" in value else None
    try:
        return head_from_file(file, **table) if file else Head(**table), file
    except InvalidInput as error:
        raise InvalidInput(f"{key}: {error}") from None


def _parse_options(key: str, table: Any) -> Options:
    _check_table(key, table, Options)
    limits = {name: _parse_limit(f"{key}.{name}", table[name]) for name in LIMITS if name in table}
    try:
        return Options(**table | limits)
    except InvalidInput as error:
        raise InvalidInput(f"{key}: {error}") from None


def _parse_limit(key: str, value: Any) -> int | None:
    if value == UNLIMITED:
        return None
    return checks.integer(key, value, cure=f'write "{UNLIMITED}" for no limit')


def _parse_inputs(key: str, tables: Any) -> dict[str, TensorSpec]:
    if not isinstance(tables, dict):
        raise checks.refuse(key, "a table such as { output0 = { shape = [-1, 84, 8400] } }", tables)
    return {name: _parse_input(f"{key}.{name}", table, name == IMAGE_SIZES) for name, table in tables.items()}


def _parse_input(key: str, table: Any, holds_sizes: bool) -> TensorSpec:
    _check_table(key, table, TensorSpec)
    if "shape" not in table:
        raise InvalidInput(f"{key}.shape is missing; add one, with {ANY_SIZE} for an axis of any size")
    shape = checks.each(f"{key}.shape", table["shape"], partial(checks.integer, low=ANY_SIZE))
    if holds_sizes and shape[1:] != (2,):
        raise checks.refuse(f"{key}.shape", "[B, 2], a height and a width for each image", list(shape))
    if not 2 <= len(shape) <= 5:
        raise checks.refuse(f"{key}.shape", "2 to 5 sizes, with the batch axis", list(shape))
    dtypes = _SIZE_DTYPES if holds_sizes else _TENSOR_DTYPES
    return TensorSpec(shape, np.dtype(checks.choice(f"{key}.dtype", table.get("dtype", dtypes[0]), dtypes)))


def _keys_of(kind: type[Head | Options | Model | TensorSpec]) -> list[str]:
    return [each.name for each in fields(kind) if each.compare]


def _check_table(key: str, table: Any, kind: type[Head | Options | Model | TensorSpec]) -> None:
    valid = _keys_of(kind)
    if not isinstance(table, dict):
        raise checks.refuse(key, f"a table with keys from {', '.join(valid)}", table)
    for name in table:
        if kind in (Model, Options) and name in _keys_of(Head):
            raise InvalidInput(f"{key}.{name} describes the model's output; move it into head")
        checks.choice(f"a key of {key}", name, valid)
