"""`Frame`: one request of a stream."""

import time
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from boxsieve import Detections, Options
from boxsieve_protos.rpc import MAX_ID_LENGTH


@dataclass(frozen=True, eq=False)
class Frame:
    """A stream's input, with what varies from frame to frame.

    Attributes:
        inputs: As for `postprocess`.
        image_sizes: (height, width) of each image's photo.
        id: A label of yours, which comes back as the `id` of its answer or error. The server gets its text.
        model: One of the server's models, in place of the stream's head or model.
        options: A mapping overrides those of the stream's options, and an `Options` replaces them all.
        max_age_seconds: It is dropped, not computed, if it is older than this when its turn comes.
        captured_at: When its age began, by `time.monotonic()`. Unset, when the `Frame` was made.
    """

    inputs: Any
    image_sizes: Any = None
    id: object = None
    _: KW_ONLY
    model: str | None = None
    options: Options | Mapping[str, Any] | None = None
    max_age_seconds: float | None = None
    captured_at: float = field(default_factory=time.monotonic, repr=False)


class FrameDetections(Detections):
    """A stream's `Detections`. `id` is a slot, so that `vars` still gives only the fields."""

    __slots__ = ("id",)
    id: object


def with_id(found: Detections, frame_id: object) -> FrameDetections:
    labelled = FrameDetections(**vars(found), image_sizes=found.image_sizes)
    object.__setattr__(labelled, "id", frame_id)
    return labelled


def as_frame(frame: Any) -> Frame:
    return frame if isinstance(frame, Frame) else Frame(frame)


def label_of(frame_id: object) -> str:
    return "" if frame_id is None else str(frame_id)[:MAX_ID_LENGTH].encode(errors="replace").decode()
