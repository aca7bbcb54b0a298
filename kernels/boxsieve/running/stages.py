"""What a back end offers. Every call, whoever makes it, runs its plans in the same way:

with backend.stages(control) as stages:
    results = backend.compile(plan).run(stages, placed_inputs)
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from enum import IntEnum
from typing import Any, Protocol

from boxsieve.basics.arrays import Array
from boxsieve.basics.control import UNATTENDED, Control
from boxsieve.planning.allocation import ResultLayout
from boxsieve.planning.cost import Cost, plan_cost
from boxsieve.planning.plan import Plan, Tensor
from boxsieve.planning.source_table import Sources

Bound = tuple[Plan, Mapping[str, Array]]
"""A plan and the placed arrays that it was made for."""


class Conversion(IntEnum):
    """What `take_rows` does to a row's box."""

    NONE = 0
    TO_CORNER = 1
    TO_CENTER = 2


class Results(Protocol):
    """A plan's outputs, in one allocation."""

    def array(self, name: str) -> Array: ...

    def arrays(self) -> dict[str, Array]: ...

    def kept_indices(self, stages: Any) -> Array:
        """The first image's `wide_indices`, without padding. On a device this may wait."""


class Program(Protocol):
    """A plan, made ready for one back end. Any thread may run it."""

    def run(self, stages: Any, inputs: Mapping[str, Array], into: Results | None = None) -> Results:
        """Select, rank, suppress and gather, from placed inputs into new memory or `into`."""


class Stages(Protocol):
    """One call's access to a back end. The stages take and return placed arrays. On the host nothing moves.

    Attributes:
        resident: The call's inputs are on a device, and so its results stay there.
    """

    backend: "Backend"
    control: Control
    resident: bool

    def place(self, array: Array) -> Array:
        """`array` where the stages can read it. Its strides may change."""
        return array

    def place_inputs(self, inputs: dict[str, Array]) -> dict[str, Array]:
        """As `place`, for a program alone, which needs only addresses. It is `inputs` if nothing moved."""
        return inputs

    def place_table(self, name: str, table: Array) -> Array:
        """As `place_inputs`, for a C-ordered host array that calls often repeat."""
        return table

    def place_joined(self, arrays: Sequence[Array]) -> Array:
        """As `place_inputs`, for host arrays of one shape and dtype, as one along their first axis."""

    def allocate_results(self, layout: ResultLayout) -> Results:
        """For a program to write into, call after call."""

    def deliver(self, array: Array) -> Array:
        """A stage's result, where the call's inputs live."""
        return array

    def deliver_results(self, results: Any, into: Any = None) -> Results:
        """As `deliver`. `into` is what an earlier delivery of the same results returned."""
        return results  # type: ignore[no-any-return]

    def draw_masks(
        self, layout: Tensor, protos: Array, coefficients: Array, windows: Array, byte_count: int
    ) -> Array:
        """The bits of the windows that boxsieve.planning.masks describes."""

    def list_valid_rows(
        self, rows: Array, threshold: float, score_index: int, id_index: int
    ) -> tuple[Array, Array]:
        """Per image, the count of valid rows, and their positions followed by -1."""

    def take_rows(
        self, rows: Array, picks: Array, conversion: Conversion = Conversion.NONE, coord_start: int = 0
    ) -> Array:
        """rows[b, picks[b, i]] for picks of shape [B, N], and all -1 where a pick is -1."""

    def spread_picks(self, picks: Array) -> Array:
        """Each pick at its own position, and -1 elsewhere."""

    def list_triples(self, picks: Array, counts: Array, class_count: int) -> Array:
        """Rows of image, class and pick, from picks of shape [B * C, M]."""

    def join_sources(self, sources: Sources) -> Array:
        """The table that boxsieve.planning.source_table describes, placed. The sources need not be."""

    def argwhere(self, condition: Array) -> Array:
        """The int32 coordinates of the non-zero elements."""

    def reshape_indices(
        self, indices: Array, old: Sequence[int], new: Sequence[int]
    ) -> tuple[Array, int | None]:
        """The indices in the new shape, and the first row that lies outside the old one."""


def run_plan(
    stages: Stages, plan: Plan, inputs: Mapping[str, Array], *, deliver: bool = True
) -> dict[str, Array]:
    """The plan's outputs by name."""
    results = stages.backend.compile(plan).run(stages, inputs)
    return (stages.deliver_results(results) if deliver else results).arrays()


def counted_cost(stages: Stages, bound: Bound, worst: Cost, mask_pixels: int = 0) -> Cost:
    """`worst`, lowered to what the plan's real candidates cost."""
    plan, inputs = bound
    counted = plan_cost(plan, run_plan(stages, plan.counting, inputs)["valid_counts"].tolist(), mask_pixels)
    return counted if plan.width is None else worst._replace(work=counted.work)


class Backend(Protocol):
    """The defaults are for one that has no device."""

    name: str
    description: str
    thread_limit: int
    """How many host threads it can keep busy."""

    def compile(self, plan: Plan) -> Program:
        """Programs are cached, so this is a look-up for a plan that has run before."""

    def stages(
        self,
        control: Control = UNATTENDED,
        resident: bool = False,
        originals: Iterable[Any] = (),
        workspace: Any = None,
    ) -> AbstractContextManager[Stages]:
        """If the inputs are `resident` on the device, the caller's `originals` choose the stream."""

    def new_workspace(self) -> Any:
        """For `stages`, in place of the thread's own. Calls in it never wait, so a graph can hold them."""
        return None

    def warm_up(self) -> None:
        """Compile everything, so that no later call does."""
        return

    def memory_bytes(self) -> int:
        """The device memory held."""
        return 0

    def take_upload_seconds(self) -> float:
        """The time that this thread has spent sending inputs to the device, since it last asked."""
        return 0.0

    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether the device refused memory with an error that is not a `MemoryError`."""
        return False

    def is_fatal(self, error: Exception) -> bool:
        """Whether the device cannot be used again in this process."""
        return False
