"""Makes a saturated event loop meet the calls that are queued behind it.

gRPC hands over one new call at a time and keeps the rest where admission can neither count nor refuse
them. A loop that reads a large body for each call that it takes would never catch up. So after a run of
bodies, reading pauses until no more calls arrive.

Runs are measured in bytes, because refusing a small call costs over half as much as serving it. A backlog
of those is left to gRPC, which cancels calls once about a thousand wait.
"""

import asyncio
from collections import deque

# A pause that finds no backlog wastes its millisecond, once in 120 YOLOv8 frames.
_USUAL_RUN_BYTES, _BACKLOG_RUN_BYTES = 320 * 2**20, 32 * 2**20
_QUIET_SECONDS = 0.001  # Several times what handing over a queued call takes.
_LEAST_BACKLOG = 16
_MOST_ARRIVALS_PER_PAUSE = 64  # So that a flood of refusals cannot stop all serving.


class ReadPacer:
    """`body_bytes` is the size of the last body that was read, and is taken for that of the next."""

    def __init__(self) -> None:
        self.body_bytes = self._arrival_count = 0
        self._run_left = _USUAL_RUN_BYTES
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._resuming: asyncio.Task[None] | None = None

    def note_arrival(self) -> None:
        self._arrival_count += 1

    async def wait_to_read(self) -> None:
        if self._run_left > 0:
            self._run_left -= self.body_bytes
            return
        if not self._waiting:
            self._resuming = asyncio.create_task(self._resume_reads())
        self._waiting.append(asyncio.get_running_loop().create_future())
        await self._waiting[-1]

    async def _resume_reads(self) -> None:
        while self._waiting:
            has_backlog = max(await self._pause(), len(self._waiting)) >= _LEAST_BACKLOG
            self._run_left = _BACKLOG_RUN_BYTES if has_backlog else _USUAL_RUN_BYTES
            while self._waiting and self._run_left > 0:
                if not (waiter := self._waiting.popleft()).cancelled():
                    waiter.set_result(None)
                    self._run_left -= self.body_bytes

    async def _pause(self) -> int:
        """Returns how many calls arrived."""
        first, seen = self._arrival_count, -1
        while seen != self._arrival_count and self._arrival_count - first < _MOST_ARRIVALS_PER_PAUSE:
            seen = self._arrival_count
            await asyncio.sleep(_QUIET_SECONDS)
            for _ in range(3):  # From gRPC's event to a handler's start, however long the loop's turn takes.
                await asyncio.sleep(0)
        return self._arrival_count - first
