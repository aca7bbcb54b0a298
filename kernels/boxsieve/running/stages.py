"""What a back end offers."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from enum import IntEnum
from typing import Any, Protocol

from boxsieve.basics.arrays import Array
from boxsieve.basics.control import UNATTENDED, Control
from boxsieve.planning.plan import Plan, Tensor
from boxsieve.planning.source_table import Sources
from boxsieve.results.detections import Detections

Bound = tuple[Plan, Mapping[str, Array]]
"""A plan and the placed arrays that it was made for."""


class Conversion(IntEnum):
    """What `take_rows` does to a row's box."""

    NONE = 0
    TO_CORNER = 1
    TO_CENTER = 2


class Stages(Protocol):
    """One call's access to a back end. The stages take and return placed arrays."""

    control: Control

    def place(self, array: Array) -> Array:
        """`array` where the stages can read it. Its strides may change."""

    def place_table(self, table: Array) -> Array:
        """As `place`, for a C-ordered host array that no stage writes. Calls may share the placed one."""

    def place_joined(self, arrays: Sequence[Array]) -> Array:
        """Host arrays of one shape and dtype, placed as one along their first axis."""

    def deliver(self, array: Array) -> Array:
        """A stage's result, where the call's inputs live."""

    def sieve(self, plan: Plan, inputs: Mapping[str, Array], *, deliver: bool = True) -> dict[str, Array]:
        """Select, rank, suppress and gather. Returns the plan's outputs by name."""

    def detect(self, plan: Plan, inputs: Mapping[str, Array], **attributes: Any) -> Detections:
        """`sieve`'s outputs and `attributes`, as a result."""

    def pick_rows(self, plan: Plan, inputs: Mapping[str, Array]) -> Array:
        """The "wide_indices" of a plan with one image and no limit, without padding, delivered."""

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


class Dedicated(Protocol):
    """What a `Postprocessor` owns of a back end: a workspace, and the outputs that every call overwrites."""

    outputs: dict[str, Array]

    def take(self, name: str, value: Any) -> Array:
        """As `as_array`, but only from where the example lives."""

    def run(self, plan: Plan, inputs: dict[str, Array], original: Any) -> None:
        """`inputs` were taken from `original`, and may also hold "photos", on the host."""


class Backend(Protocol):
    name: str
    description: str
    thread_limit: int
    """How many host threads it can keep busy."""

    def stages(
        self, control: Control = UNATTENDED, *, resident: bool = False, originals: Iterable[Any] = ()
    ) -> AbstractContextManager[Stages]:
        """`resident`: the inputs are on the device. `originals`, the caller's own, then choose the stream."""

    def dedicate(self, plans: Sequence[Plan], example: Mapping[str, Array], photos: Array) -> Dedicated:
        """For plans with one width, over inputs like `example`, which are where this back end reads them."""

    def warm_up(self) -> None:
        """Compile everything, so that no later call does."""

    def memory_bytes(self) -> int:
        """The device memory held."""

    def take_upload_seconds(self) -> float:
        """The time that this thread has spent sending inputs to the device, since it last asked."""

    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether the device refused memory with an error that is not a `MemoryError`."""

    def is_fatal(self, error: Exception) -> bool:
        """Whether the device cannot be used again in this process."""
