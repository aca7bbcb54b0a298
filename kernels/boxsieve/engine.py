"""The one door through which the server, the client and their codec use more than the public names.

A host prepares a call, reads its cost, and runs it under its own `Control`. Nothing here is public.
"""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, Protocol

from boxsieve import ops
from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, dtype_named, to_host
from boxsieve.basics.control import UNATTENDED, Cancellation, Control
from boxsieve.basics.errors import Cancelled, ResultTooLarge
from boxsieve.heads.describing import describe
from boxsieve.heads.generating import generate_frame
from boxsieve.heads.head import as_head
from boxsieve.heads.input_sizes import implied_input_size
from boxsieve.heads.naming import listed_outputs
from boxsieve.merging.merge import prepare_merge
from boxsieve.planning.cost import Cost, plan_cost
from boxsieve.planning.plan import Plan
from boxsieve.postprocessing.batching import can_join, run_joined
from boxsieve.postprocessing.options import as_options, check_options
from boxsieve.postprocessing.prefilter import RowSubset, prefilter
from boxsieve.postprocessing.request import Request, prepare
from boxsieve.results import packing
from boxsieve.running.backends import backend_for, cuda_device_count
from boxsieve.running.inputs import as_array
from boxsieve.running.stages import Backend, Bound, Stages, run_plan

__all__ = [
    "Array",
    "Backend",
    "Call",
    "Cancellation",
    "Cancelled",
    "Control",
    "Cost",
    "Plan",
    "Request",
    "ResultTooLarge",
    "RowSubset",
    "as_array",
    "as_head",
    "as_options",
    "backend_for",
    "check_options",
    "checks",
    "cuda_device",
    "cuda_device_count",
    "describe",
    "dtype_named",
    "generate_frame",
    "implied_input_size",
    "listed_outputs",
    "measure_cost",
    "packing",
    "prefilter",
    "prepare",
    "prepare_merge",
    "prepare_operator",
    "run",
    "to_host",
]


class Call(Protocol):
    """Checked and planned, with no back end loaded."""

    @property
    def cost(self) -> Cost:
        """From shapes and options alone, as if every candidate passed the filter."""

    def bind(self, stages: Stages) -> Bound | None:
        """The plan that picks its candidates, with its inputs placed; None if nothing is picked."""

    def run(self, stages: Stages) -> Any:
        """What the public function returns."""


def prepare_operator(name: str, arguments: Mapping[str, Any]) -> Call:
    call: Call = getattr(ops, name).__wrapped__(**arguments)
    return call


def measure_cost(call: Call, backend: Backend, control: Control = UNATTENDED) -> Cost:
    """The cost by the candidates that really pass the filter. It takes one read of the scores."""
    with backend.stages(control) as stages:
        if (bound := call.bind(stages)) is None:
            return call.cost
        plan, inputs = bound
        counts = run_plan(stages, plan.counting, inputs)["valid_counts"].tolist()
    measured = plan_cost(plan, counts, call.call.mask_pixels if isinstance(call, Request) else 0)
    return measured if plan.width is None else call.cost._replace(work=measured.work)


def run(calls: Sequence[Call], backend: Backend, control: Control = UNATTENDED) -> list[Any]:
    """Each call's result on the host, or the first error. On a GPU, frames with one plan share launches."""
    if len(calls) == 1:
        control.check_cancelled()
        with backend.stages(control) as stages:
            return [calls[0].run(stages)]
    groups: dict[object, dict[int, Any]] = {}
    for position, call in enumerate(calls):
        key = call.plan if isinstance(call, Request) and can_join(call, backend) else position
        groups.setdefault(key, {})[position] = call
    results: dict[int, Any] = {}
    for group in groups.values():
        control.check_cancelled()
        first, *others = group.values()
        with backend.stages(control) as stages:
            answers = run_joined([first, *others], stages) if others else [first.run(stages)]
        results.update(zip(group, answers, strict=True))
    return [results[position] for position in range(len(calls))]


def cuda_device() -> ModuleType:
    """Device memory and its sharing between processes. Asking loads CuPy."""
    from boxsieve.running.cuda import device

    return device
