"""When each request is sent, and from when its latency counts."""

import asyncio
import itertools
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from boxsieve_client.load.stages import Stage
from boxsieve_client.load.tally import NOT_SENT, OK, WRONG_ANSWER, Outcome, Tally

Send = Callable[[], Awaitable[Outcome]]

# An open loop that is behind when time is up goes on for this long, so that jitter is not an error.
_CATCH_UP_S = 1.0
_LOOP_TIMER_SLACK_S = 0.005
_SHORTEST_STAGE_S = 0.05


class StageRun:
    """One worker's share of a stage, beginning at `start` on the monotonic clock.

    Latency and errors are those of the requests that began in the measured window, all of which are waited
    for: dropping the stragglers would drop the tail. Throughput counts the answers that came in the window.
    """

    def __init__(self, stage: Stage, send: Send, start: float, seed: int = 0) -> None:
        self.tally = Tally()
        self._stage, self._send, self._start, self._seed = stage, send, start, seed
        self._opens = start + stage.warm_up_s
        self._closes = math.inf if stage.request_count else self._opens + stage.duration_s
        self._left = stage.request_count or math.inf
        self._answered_in_window = 0

    async def run(self) -> Tally:
        await _sleep_until(self._start)
        began, cpu_before, waits_before = time.monotonic(), time.process_time(), _seconds_without_a_core()
        async with asyncio.TaskGroup() as tasks:
            if self._stage.rate is None:
                for _ in range(self._stage.in_flight):
                    tasks.create_task(self._keep_one_in_flight())
            else:
                await self._send_on_schedule(self._schedule(self._stage.rate), tasks)
        ended = time.monotonic()
        seconds = max(ended - began, _SHORTEST_STAGE_S)
        self.tally.busy_share = (time.process_time() - cpu_before) / seconds
        self.tally.starved_share = (_seconds_without_a_core() - waits_before) / seconds
        self.tally.elapsed_s = ended - self._opens if self._stage.request_count else self._stage.duration_s
        self.tally.throughput = self._answered_in_window / self.tally.elapsed_s
        return self.tally

    def _admit(self, began: float) -> bool:
        if began < self._opens:
            return True
        self._left -= 1
        return self._left >= 0 and began < self._closes

    async def _request(self, began: float) -> None:
        outcome = await self._send()
        if began >= self._opens or outcome.status == WRONG_ANSWER:
            self.tally.record(began, outcome)
        if outcome.status == OK and self._opens <= outcome.finished < self._closes:
            self._answered_in_window += 1
        elif outcome.status != OK:
            await asyncio.sleep(0)  # a call can fail without ever letting other tasks run

    async def _keep_one_in_flight(self) -> None:
        while self._admit(now := time.monotonic()):
            await self._request(now)

    def _schedule(self, rate: float) -> Iterator[float]:
        if self._stage.poisson:
            draw = random.Random(self._seed).expovariate
            offsets: Iterator[float] = itertools.accumulate(draw(rate) for _ in itertools.count())
        else:
            offsets = (self._stage.phase_s + number / rate for number in itertools.count())
        return itertools.takewhile(self._admit, (self._start + offset for offset in offsets))

    async def _send_on_schedule(self, schedule: Iterator[float], tasks: asyncio.TaskGroup) -> None:
        """Latency counts from when a request was due, so a stall is charged to all that it delayed."""
        places = asyncio.Semaphore(self._stage.in_flight)
        held_until = 0.0
        for due in schedule:
            if due < self._opens <= time.monotonic():
                continue  # a backlog from the warm-up must not use up the measured time
            await _sleep_until(due)
            full = places.locked()
            await places.acquire()
            now = time.monotonic()
            if now > self._closes + _CATCH_UP_S:
                self._record_unsent(itertools.chain([due], schedule))
                return
            held_until = now if full else held_until
            if due >= self._opens and due <= held_until:
                self.tally.held_count += 1
            elif due >= self._opens:
                self.tally.send_lag.record(now - due)
            tasks.create_task(self._request(due)).add_done_callback(lambda _: places.release())

    def _record_unsent(self, schedule: Iterator[float]) -> None:
        if missed := sum(due >= self._opens for due in schedule):
            self.tally.record_errors(NOT_SENT, "still waiting to be sent when the time was up", missed)


def _seconds_without_a_core() -> float:
    """How long this thread has been ready to run while others had the cores."""
    try:
        return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    except OSError:  # A sandbox such as gVisor keeps no such count.
        return 0


async def _sleep_until(moment: float) -> None:
    """The event loop's timers tick in milliseconds, as long as a whole request, so a thread ends the wait."""
    await asyncio.sleep(max(moment - time.monotonic() - _LOOP_TIMER_SLACK_S, 0))
    if moment > time.monotonic():
        await asyncio.to_thread(lambda: time.sleep(max(moment - time.monotonic(), 0)))
