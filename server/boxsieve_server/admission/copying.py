"""Reads bodies so that large ones which arrive together do not stop the event loop together.

gRPC copies a body twice, on the event loop, in the last step of its read. That step is held back here.
"""

import asyncio
import time
import types
from collections.abc import Awaitable, Generator
from contextlib import suppress
from typing import Any

from boxsieve_server import allocator
from boxsieve_server.admission.budget import Budget, Share

_PAUSE_PER_COPY = 0.25  # Other calls get the event loop for this share of the time that a copy took.

Steps = Generator[Any, None, Any]


class BodyReader:
    def __init__(self, budget: Budget) -> None:
        self._budget, self._copying = budget, asyncio.Lock()

    @types.coroutine
    def read(self, reading: Awaitable[Any], share: Share) -> Steps:
        steps = reading.__await__()
        arrival = next(steps)
        with suppress(Exception):  # The read's last step reports it.
            yield arrival
        if share.size <= self._budget.small:
            return (yield from steps)
        # Only the last step frees gRPC's buffer, so it runs even if the call is cancelled.
        return (yield from asyncio.shield(self._copy(steps, share.size)))

    async def _copy(self, steps: Steps, size: int) -> Any:
        await self._copying.acquire()
        await allocator.prefault(2 * size)
        began = time.perf_counter()
        try:
            return await _finish(steps)
        finally:
            pause = (time.perf_counter() - began) * _PAUSE_PER_COPY
            asyncio.get_running_loop().call_later(pause, self._copying.release)


@types.coroutine
def _finish(steps: Steps) -> Steps:
    return (yield from steps)
