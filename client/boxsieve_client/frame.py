"""`Frame`: one request of a stream."""

from dataclasses import dataclass
from typing import Any

from boxsieve_protos.rpc import MAX_ID_LENGTH


@dataclass(frozen=True, eq=False)
class Frame:
    """A stream's input, with what varies from frame to frame.

    Attributes:
        inputs: As for `postprocess`.
        image_sizes: (height, width) of each image's photo.
        id: A label of yours. It goes to the server as text, and is quoted in this frame's error.
    """

    inputs: Any
    image_sizes: Any = None
    id: object = None


def as_frame(frame: Any) -> Frame:
    return frame if isinstance(frame, Frame) else Frame(frame)


def frame_id(frame: Frame) -> str:
    return "" if frame.id is None else str(frame.id)[:MAX_ID_LENGTH].encode(errors="replace").decode()
