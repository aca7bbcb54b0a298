"""The kernels' sizes. No answer depends on them, and none has yet been tuned on a GPU."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Every size is a power of two. The smallest legal values are in `SMALLEST`."""

    threads: int = 256  # per block, where an image has many blocks
    wide_threads: int = 512  # where one block ranks or suppresses
    chunk_bits: int = 11  # 300 detections of a real frame need its best 800 to 1,750 candidates
    strip: int = 2048  # ranks; a multiple of wide_threads
    grid_lanes: int = 8  # threads that share a box's neighbours; at most 16
    frame_kept: int = 4096  # the most boxes that one block keeps under a limit
    frame_candidates: int = 2048  # the most candidates that one block takes without a limit
    grid_candidates: int = 4096  # from this many the spatial grid is tried
    busy_threads: int = 2**17  # enough threads in flight to keep a large GPU's memory busy

    @property
    def chunk(self) -> int:
        return 1 << self.chunk_bits


SMALLEST = Tuning(
    threads=32,
    wide_threads=64,
    chunk_bits=7,
    strip=128,
    grid_lanes=2,
    frame_kept=320,
    frame_candidates=64,
    grid_candidates=256,
    busy_threads=256,
)
"""For tests, so that small inputs cross every boundary."""

ACTIVE = Tuning()
