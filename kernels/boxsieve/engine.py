"""The one door through which the server, the client and their codec use more than the public names.

A host prepares a call, reads its cost, and runs it under its own `Control`. Nothing here is public.
"""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, Protocol

from boxsieve import ops
from boxsieve.basics import checks
from boxsieve.basics.control import UNATTENDED, Cancellation, Control
from boxsieve.heads.describing import describe
from boxsieve.heads.generating import generate_frame
from boxsieve.heads.input_sizes import implied_input_size
from boxsieve.heads.naming import listed_outputs
from boxsieve.merging.merge import prepare_merge
from boxsieve.planning.cost import Cost
from boxsieve.postprocessing.batching import can_join, run_joined
from boxsieve.postprocessing.options import as_options, check_options
from boxsieve.postprocessing.request import Request, prepare
from boxsieve.running import packing
from boxsieve.running.backends import backend_for
from boxsieve.running.inputs import as_array
from boxsieve.running.stages import Backend, Stages

__all__ = [
    "Backend",
    "Call",
    "Cancellation",
    "Control",
    "Cost",
    "as_array",
    "as_options",
    "backend_for",
    "check_options",
    "checks",
    "cuda_device",
    "describe",
    "generate_frame",
    "implied_input_size",
    "listed_outputs",
    "packing",
    "prepare",
    "prepare_merge",
    "prepare_operator",
    "run",
]


class Call(Protocol):
    """Checked and planned, with no back end loaded."""

    @property
    def cost(self) -> Cost:
        """From shapes and options alone, as if every candidate passed the filter."""

    def measure_cost(self, stages: Stages) -> Cost:
        """By the candidates that really pass the filter. It takes one read of the scores."""

    def run(self, stages: Stages) -> Any:
        """What the public function returns."""


def prepare_operator(name: str, arguments: Mapping[str, Any]) -> Call:
    call: Call = getattr(ops, name).__wrapped__(**arguments)
    return call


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
