"""`Postprocessor`: a `postprocess` call, prepared once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, on_host
from boxsieve.basics.contradictions import check_counts
from boxsieve.basics.control import UNATTENDED
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.head import Head
from boxsieve.heads.naming import mask_input
from boxsieve.heads.photos import photo_table, plain_sizes
from boxsieve.planning.options import Options
from boxsieve.planning.plan import Plan, Signature, signature
from boxsieve.postprocessing.options import as_options
from boxsieve.postprocessing.request import Request, named_arrays, prepare
from boxsieve.results.detections import Detections, from_fields, locate
from boxsieve.running.backends import backend_of
from boxsieve.running.inputs import as_host_array
from boxsieve.running.stages import Backend, Dedicated


class Postprocessor:
    """`postprocess`, prepared once for inputs with `example`'s shapes, strides, types and device.

    It owns its workspace, tables and results. On device input a call therefore allocates nothing, copies
    nothing and waits for nothing, and can be captured in a CUDA graph, which is valid while this object
    lives. It serves one thread at a time.

    Args:
        example: As `postprocess`'s `inputs`. It is not kept.
        head, options, device: As in `postprocess`. `max_detections` must not be None.

    Raises:
        InvalidInput: An argument is wrong.
        DeviceUnavailable: CUDA was asked for and cannot be used.
    """

    def __init__(
        self,
        example: Any,
        head: Head | str,
        options: Options | None = None,
        *,
        device: str | None = None,
        **option_fields: Any,
    ) -> None:
        request = prepare(example, head, as_options(options, option_fields))
        if request.plan.width is None:
            rule = "a number, since a Postprocessor allocates its results once"
            raise checks.refuse("max_detections", rule, None, "set one, or call postprocess")
        if request.plan.prototypes is not None:
            problem = "must be False for a Postprocessor, since their size is known only after a wait"
            raise InvalidInput(problem, field="masks", cure="or call postprocess")
        backend = backend_of(request.inputs.values(), device)
        if len(set(map(on_host, request.inputs.values()))) > 1:
            name = next(name for name, array in request.inputs.items() if on_host(array))
            raise InvalidInput(
                f"{name} is on the host, but the other inputs are not; move it to {backend.name}"
            )
        self._mask_input = mask_input(request.head) or ""
        self._head, self._signatures = request.head, _signatures(request.inputs)
        photos = np.zeros((request.plan.image_count, 2, 3), np.float32)
        self._sizes: object = None  # Those that `_photos` was last made from.
        self._plan, self._photos = request.plan, photos
        self._plan_with_photos = request._replace(tables={"photos": photos}).plan_for(request.inputs)
        self._dedicated: Dedicated
        if backend.name != "cpu" and all(map(on_host, request.inputs.values())):
            self._dedicated = _Uploader(backend, request)
        else:
            self._dedicated = backend.dedicate((self._plan, self._plan_with_photos), request.inputs, photos)
        self._found = from_fields(self._dedicated.outputs | request.attributes)
        self._input_sizes = self._found.image_sizes

    def __call__(self, inputs: Any, image_sizes: Any = None) -> Detections:
        """The next call overwrites the results. A graph keeps the `image_sizes` of its capture."""
        arrays = named_arrays(inputs, self._head, self._dedicated.take)
        arrays.pop(self._mask_input, None)
        if (signatures := _signatures(arrays)) != self._signatures:
            _check_alike(signatures, self._signatures)
            self._signatures = signatures
        if image_sizes is None:
            self._dedicated.run(self._plan, arrays, inputs)
        else:
            sizes = plain_sizes(image_sizes)
            if sizes is None or sizes != self._sizes:
                photos = photo_table(self._head, image_sizes, self._plan.image_count, self._plan.row_count)
                self._sizes, self._photos = sizes, photos
            arrays["photos"] = self._photos
            self._dedicated.run(self._plan_with_photos, arrays, inputs)
        locate(self._found, self._input_sizes if image_sizes is None else self._photos[:, ::-1, 2])
        return self._found


class _Uploader:
    """For host input to a GPU, which has to be copied and waited for in any case."""

    take = staticmethod(as_host_array)

    def __init__(self, backend: Backend, request: Request) -> None:
        self._backend, self._request = backend, request._replace(inputs={})
        layout = request.plan.layout(request.plan.width or 0, UNATTENDED)
        self.outputs = layout.host_views(np.zeros(layout.byte_count, np.uint8))

    def run(self, plan: Plan, inputs: dict[str, Array], original: Any) -> None:
        tables = {"photos": inputs.pop("photos")} if "photos" in inputs else {}
        request = self._request._replace(inputs=inputs, tables=tables, plan=plan)
        with self._backend.stages() as stages:
            for name, array in stages.sieve(*request.bind(stages)).items():
                self.outputs[name][...] = array
        check_counts(self.outputs["counts"].tolist())


def _signatures(arrays: Mapping[str, Array]) -> dict[str, Signature]:
    return {name: signature(array) for name, array in arrays.items()}


def _check_alike(got: Mapping[str, Signature], wanted: Mapping[str, Signature]) -> None:
    """Libraries disagree on the stride of an axis that is never stepped along, so those may differ."""

    def essence(signatures: Mapping[str, Signature]) -> dict[str, object]:
        return {
            name: (
                shape,
                dtype,
                [step for size, step in zip(shape, strides, strict=True) if size > 1 and all(shape)],
            )
            for name, (shape, strides, dtype) in signatures.items()
        }

    def described(signatures: Mapping[str, Signature]) -> str:
        return ", ".join(
            f"{name} of {dtype} {list(shape)} with strides {list(strides)}"
            for name, (shape, strides, dtype) in signatures.items()
        )

    if essence(got) != essence(wanted):
        raise InvalidInput(
            f"must be like the example, {described(wanted)}, got {described(got)}",
            field="inputs",
            cure="build a Postprocessor for each kind of input, or call postprocess",
        )
