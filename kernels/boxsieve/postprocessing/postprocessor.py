"""`Postprocessor`: a `postprocess` call, prepared once."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, on_host, to_host
from boxsieve.basics.contradictions import check_counts
from boxsieve.basics.control import UNATTENDED
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.head import Head
from boxsieve.heads.naming import label
from boxsieve.heads.photos import photo_table, plain_sizes
from boxsieve.planning.options import Options
from boxsieve.planning.plan import Signature, signature
from boxsieve.postprocessing.options import as_options
from boxsieve.postprocessing.prepared import PreparedCall, named_arrays
from boxsieve.postprocessing.request import prepare
from boxsieve.results.detections import Detections, from_fields, locate
from boxsieve.running.backends import backend_of
from boxsieve.running.inputs import kind_of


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
        call, arrays = prepare(example, head, as_options(options, option_fields))
        if call.plan.width is None:
            rule = "a number, since a Postprocessor allocates its results once"
            raise checks.refuse("max_detections", rule, None, "set one, or call postprocess")
        if call.plan.prototypes is not None:
            problem = "must be False for a Postprocessor, since their size is known only after a wait"
            raise InvalidInput(problem, field="masks", cure="or call postprocess")
        backend = self._backend = backend_of(arrays.values(), device)
        on_the_host = [name for name, array in arrays.items() if on_host(array)]
        if 0 < len(on_the_host) < len(arrays):
            problem = f"{on_the_host[0]} is on the host, but the other inputs are not"
            raise InvalidInput(f"{problem}; move it to {backend.name}")
        self._signatures, self._resident = _signatures(arrays), not on_the_host
        self._workspace = backend.new_workspace() if self._resident else None
        sized = call._replace(tables={"photos": np.zeros((call.plan.image_count, 2, 3), np.float32)})
        self._plain, self._sized = call, sized._replace(plan=sized.plan_for(arrays))
        self._checked_kind: object = None
        self._sizes: object = None  # Those that `_sized` was last made from.

        with backend.stages(UNATTENDED, self._resident, (example,)):
            pass  # In the thread's own workspace, this refuses to be captured.
        with backend.stages(UNATTENDED, self._resident, (example,), self._workspace) as stages:
            self._results = stages.allocate_results(call.plan.layout(call.plan.width, UNATTENDED))
            if self._resident:  # Twice, since a run in which the workspace grew is not recorded.
                for each in (self._plain, self._sized) * 2:
                    each.launch(stages, arrays, self._results)
                to_host(self._results.array("truncated"))  # A graph would not wait for these runs.
            self._delivered = stages.deliver_results(self._results)
        self._found = from_fields({**self._delivered.arrays(), **call.attributes})

    def __call__(self, inputs: Any, image_sizes: Any = None) -> Detections:
        """The next call overwrites the results. A graph keeps the `image_sizes` of its capture."""
        call = self._plain if image_sizes is None else self._with_sizes(image_sizes)
        if (kind := kind_of(inputs)) and kind == self._checked_kind:
            arrays = {"output": inputs}
        else:
            arrays = named_arrays(inputs, call.head, call.options)
            if (signatures := _signatures(arrays)) != self._signatures:
                _check_alike(signatures, self._signatures)
                self._signatures = signatures
            self._checked_kind = kind if arrays.get("output") is inputs else None
        with self._backend.stages(
            UNATTENDED, self._resident, () if kind else (inputs,), self._workspace
        ) as stages:
            call.launch(stages, arrays, self._results)
            if not self._resident:
                stages.deliver_results(self._results, self._delivered)
                check_counts(self._found.counts.tolist())
        locate(self._found, call.attributes.get("image_sizes"))
        return self._found

    def __reduce__(self) -> NoReturn:
        """A copy's results would no longer view the memory that its kernels write."""
        raise TypeError("a Postprocessor cannot be copied or pickled; build another where it is needed")

    def _with_sizes(self, image_sizes: Any) -> PreparedCall:
        sizes, plan = plain_sizes(image_sizes), self._plain.plan
        if sizes is None or sizes != self._sizes:
            photos = photo_table(self._plain.head, image_sizes, plan.image_count, plan.row_count)
            self._sized = self._sized._replace(
                tables={"photos": photos}, attributes={"image_sizes": photos[:, ::-1, 2]}
            )
            self._sizes = sizes
        return self._sized


Signatures = Mapping[str, tuple[Signature, int | None]]
"""Each input's, and the GPU that it is on."""


def _signatures(arrays: Mapping[str, Array]) -> Signatures:
    return {
        name: (signature(each), None if type(each) is np.ndarray else each.data.device_id)
        for name, each in arrays.items()
    }


def _check_alike(got: Signatures, wanted: Signatures) -> None:
    """Libraries disagree on the stride of an axis that is never stepped along, so those may differ."""

    def essence(signatures: Signatures) -> dict[str, object]:
        return {
            name: (
                shape,
                dtype,
                [step for size, step in zip(shape, strides, strict=True) if size > 1 and all(shape)],
            )
            for name, ((shape, strides, dtype), _) in signatures.items()
        }

    def described(signatures: Signatures) -> str:
        return ", ".join(
            f"{name} of {dtype} {list(shape)} with strides {list(strides)}"
            for name, ((shape, strides, dtype), _) in signatures.items()
        )

    (_, home), *_ = wanted.values()
    for name, (_, place) in got.items():
        if place != home:
            where = "the host" if home is None else f"cuda:{home}"
            raise InvalidInput(f"{label(name)} must be on {where}, as in the example; move it there")
    if essence(got) != essence(wanted):
        raise InvalidInput(
            f"must be like the example, {described(wanted)}, got {described(got)}",
            field="inputs",
            cure="build a Postprocessor for each kind of input, or call postprocess",
        )
