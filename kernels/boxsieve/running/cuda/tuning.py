"""The kernels' sizes. No answer depends on them. `make gpu-tune` sweeps them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """The smallest legal values are in `SMALLEST`."""

    threads: int = 256  # per block, where an image has many blocks
    wide_threads: int = 512  # where one block ranks or suppresses
    chunk_bits: int = 11  # the candidates that one block ranks at a time, and the most in a window
    strip: int = 2048  # ranks; a multiple of wide_threads
    grid_lanes: int = 16  # threads launched for each box of the grid; at most 32
    merge_lanes: int = 2  # threads that share a key in a merge, eight runs each; at most 32
    frame_kept: int = 4096  # the most boxes that one block keeps under a limit
    frame_candidates: int = 2048  # the most candidates that one block takes without a limit
    window_pairs: int = 2**25  # the most that a batch's windows may hold, as images x size x size
    busy_threads: int = 2**17  # enough threads in flight to keep a large GPU's memory busy

    def __post_init__(self) -> None:
        legal = (
            all(
                size.bit_count() == 1
                for size in (self.threads, self.wide_threads, self.strip, self.grid_lanes, self.merge_lanes)
            )
            and 32 <= self.threads <= min(self.strip, 1024)
            and 64 <= self.wide_threads <= min(self.chunk, self.strip, 1024)
            and max(self.grid_lanes, self.merge_lanes) <= 32
        )
        if not legal:
            raise ValueError(f"the kernels cannot use {self}")

    @property
    def chunk(self) -> int:
        return 1 << self.chunk_bits


SMALLEST = Tuning(
    threads=32,
    wide_threads=64,
    chunk_bits=7,
    strip=128,
    grid_lanes=2,
    merge_lanes=1,
    frame_kept=320,
    frame_candidates=64,
    window_pairs=2**17,
    busy_threads=256,
)
"""For tests, so that small inputs cross every boundary."""

ACTIVE = Tuning()
