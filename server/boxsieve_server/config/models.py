"""Named models: each a head, default options and a description of its inputs."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import prod
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from boxsieve import Head, InvalidInput, Options
from boxsieve.engine import prepare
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
    """`inputs` only describes, for tools that make requests from metadata. No request is held to it.

    `fault` says why its calls will be refused, if they will.
    """

    head: Head
    options: Options
    inputs: Mapping[str, TensorSpec] | None = None
    head_file: Path | None = field(default=None, compare=False)
    fault: str = ""

    @cached_property
    def revision(self) -> str:
        return encode_model(self.head, self.options).revision

    def check_inputs(self) -> None:
        """Holds the stated inputs against the head: their shapes too, if only the batch size is free."""
        specs = {name: spec for name, spec in (self.inputs or {}).items() if name != IMAGE_SIZES}
        arrays = {
            name: np.broadcast_to(np.zeros((), spec.dtype), checked_shape(name, [*map(abs, spec.shape)]))
            for name, spec in specs.items()
        }
        is_fixed = not any(ANY_SIZE in spec.shape[name != "anchors" :] for name, spec in specs.items())
        try:
            prepare(arrays, replace(self.head, input_size=self.head.input_size or (1, 1)), self.options)
        except InvalidInput as error:
            if error.field == "input_size" and not self.head.input_size:
                return  # Masks may take their size from each request's photos.
            if self.inputs is not None and (is_fixed or error.field in ("inputs", "mask_count")):
                raise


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
