"""A `postprocess` call with its inputs, for a host that reads its cost first and runs it later."""

from typing import Any, NamedTuple

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.head import Head
from boxsieve.planning.cost import Cost
from boxsieve.planning.job import LabelRule
from boxsieve.planning.options import Options
from boxsieve.planning.plan import Plan
from boxsieve.postprocessing.prefilter import RowSubset, prefilter
from boxsieve.postprocessing.prepared import Arrays, PreparedCall, prepared_call
from boxsieve.results.detections import Detections
from boxsieve.running.backends import cpu_kernels
from boxsieve.running.stages import Stages, counted_cost


class Request(NamedTuple):
    call: PreparedCall
    inputs: Arrays

    @property
    def plan(self) -> Plan:
        return self.call.plan

    @property
    def cost(self) -> Cost:
        return self.call.cost

    def measure_cost(self, stages: Stages) -> Cost:
        return counted_cost(stages, self.call.bind(stages, self.inputs), self.cost, self.call.mask_pixels)

    def prefilter(self) -> tuple[Arrays, RowSubset | None]:
        return prefilter(self.call, self.inputs)

    def run(self, stages: Stages) -> Detections:
        return self.call.run(stages, self.inputs)


class SharedRequest(Request):
    """Another process can write to its inputs, and the kernels trust a box or an id that they have checked.

    So they run on a copy. The prefilter trusts only ids, so without those it scans the inputs in place,
    and just its rows are copied.
    """

    def measure_cost(self, stages: Stages) -> Cost:
        return Request(self.call, {name: a.copy() for name, a in self.inputs.items()}).measure_cost(stages)

    def run(self, stages: Stages) -> Detections:
        return self._copy().run(stages)

    def _copy(self) -> Request:
        call, inputs, plan = self.call, self.inputs, self.plan
        if plan.row_axes and call.full_row_count is None and plan.template.label_rule == LabelRule.COLUMN:
            inputs, subset = prefilter(*prepared_call(inputs, call.head, call.options, None))
            assert subset is not None
            call = call.of_rows(inputs, *subset)
        return Request(call, {name: a.copy() if a is self.inputs[name] else a for name, a in inputs.items()})


def prepare(
    inputs: Any,
    head: Head | str,
    options: Options | None,
    *,
    image_sizes: Any = None,
    row_subset: tuple[Any, int] | None = None,
    is_shared: bool = False,
) -> Request:
    """With a `row_subset`, the inputs hold only the rows of those dense int32 numbers, of so many.

    Inputs that are shared with another process must be C-ordered host arrays.
    """
    kind = SharedRequest if is_shared else Request
    if row_subset is None:
        return kind(*prepared_call(inputs, head, options, image_sizes))
    rows, full_row_count = row_subset
    call, arrays = prepared_call(inputs, head, options, image_sizes, full_row_count)
    if len(rows) != call.plan.row_count or not cpu_kernels().rows_ascend(rows, full_row_count):
        raise InvalidInput(
            f"a prefiltered input of {call.plan.row_count} rows needs as many row numbers, ascending and "
            f"below {full_row_count}, got {checks.shown(rows)}"
        )
    return kind(call.with_rows(rows), arrays)
