"""A stream of frames on a GPU repeats one call, whose checks take longer than launching its kernels."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from boxsieve.basics.arrays import Array, is_cupy_array
from boxsieve.heads.photos import plain_sizes
from boxsieve.planning.plan import signature
from boxsieve.postprocessing.request import Request
from boxsieve.results.detections import Detections
from boxsieve.running.backends import backend_of
from boxsieve.running.stages import Backend

_MOST_REPEATS = 256


class Repeat(NamedTuple):
    request: Request  # Without its inputs.
    backend: Backend
    attributes: dict[str, Any]
    head: object  # As it was given. Holding it, and the request's options, keeps their ids their own.

    def run(self, frame: Array) -> Detections:
        with self.backend.stages(resident=True) as stages:
            inputs = {"output": frame}
            for name, table in self.request.tables.items():
                inputs[name] = stages.place_table(table)
            return stages.detect(self.request.plan, inputs, **self.attributes)


REPEATS: dict[Hashable, Repeat] = {}


def key_of(inputs: Any, head: object, options: object, image_sizes: Any, device: object) -> Hashable:
    """None unless the input is one CuPy array, and the rest is quick to compare."""
    if not is_cupy_array(inputs) or not (device is None or type(device) is str):
        return None
    sizes = None if image_sizes is None else plain_sizes(image_sizes)
    if sizes is None and image_sizes is not None:
        return None
    return id(head), id(options), sizes, device, inputs.data.device_id, signature(inputs)


def remember(key: Hashable, request: Request, head: object, device: str | None) -> None:
    if len(REPEATS) >= _MOST_REPEATS:
        REPEATS.clear()
    backend = backend_of(request.inputs.values(), device)
    REPEATS[key] = Repeat(request._replace(inputs={}), backend, request.attributes, head)
