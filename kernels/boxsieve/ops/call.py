"""An operator checks its arguments and returns an `OperatorCall`, so that a host can cost it first."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, get_args

from boxsieve.basics.arrays import Array
from boxsieve.planning.cost import Cost, plan_cost
from boxsieve.running.backends import stages_for
from boxsieve.running.stages import Bound, Stages, counted_cost

P = ParamSpec("P")
R = TypeVar("R")

Place = Callable[[Array], Array]


class OperatorCall(NamedTuple, Generic[R]):
    arrays: tuple[Array, ...]
    originals: tuple[Any, ...]  # what the caller passed for them
    device: str | None
    compute: Callable[[Stages], R]
    planned: Callable[[Place], Bound] | None = None  # of an operator that suppresses
    copied_bytes: int = 0  # the results that are no plan's outputs

    @property
    def cost(self) -> Cost:
        if self.planned is None:
            return Cost(work=sum(array.size for array in self.arrays), result_bytes=self.copied_bytes)
        cost = plan_cost(self.planned(lambda array: array)[0])
        return cost._replace(result_bytes=max(cost.result_bytes, self.copied_bytes))

    def measure_cost(self, stages: Stages) -> Cost:
        return counted_cost(stages, self.planned(stages.place), self.cost) if self.planned else self.cost

    def run(self, stages: Stages) -> R:
        if self.copied_bytes:
            stages.control.check_result_size(self.copied_bytes, self.arrays[0].nbytes)
        return self.compute(stages)


def operator(prepare: Callable[P, OperatorCall[R]]) -> Callable[P, R]:
    """The public function, which runs the call at once. Its `__wrapped__` is `prepare`."""

    @wraps(prepare)
    def run(*positional: P.args, **keywords: P.kwargs) -> R:
        call = prepare(*positional, **keywords)
        with stages_for(call.arrays, call.device, originals=call.originals) as stages:
            return call.run(stages)

    declared = inspect.signature(prepare)
    vars(run)["__signature__"] = declared.replace(return_annotation=get_args(declared.return_annotation)[0])
    return run
