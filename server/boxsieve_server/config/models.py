"""Named models: each a head, default options and a description of its inputs."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import prod
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from boxsieve import Head, Options
from boxsieve.engine import (
    LAYOUTS,
    Plan,
    is_rotated,
    named_arrays,
    prepare,
    stated_class_count,
)
from boxsieve_protos.models import encode_model
from boxsieve_protos.tensors import checked_shape
from boxsieve_server.errors import UnknownModel

ANY_SIZE = -1
IMAGE_SIZES = "image_sizes"
UNLIMITED = "unlimited"  # TOML has no None.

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


def check_options_suit(head: Head, options: Options) -> None:
    """Plan for no rows of as many classes, which needs no knowledge of the model's tensors."""
    if (class_count := stated_class_count(head)) is None:
        return
    has_background = LAYOUTS[head.layout].background_last and head.activation != "sigmoid"
    stand_in = head if has_background else Head("boxes_scores", box_format=head.box_format)
    boxes = np.empty((1, 0, 4 + is_rotated(head)), np.float32)
    scores = np.empty((1, 0, class_count + has_background), np.float32)
    prepare({"boxes": boxes, "scores": scores}, replace(stand_in, scale=None, zero_point=None), options)
