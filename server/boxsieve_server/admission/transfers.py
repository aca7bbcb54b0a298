"""Bodies on their way in and replies on their way out, which last as long as their clients like.

What a connection has received, less what gRPC has handed over, is the part of its bodies that has arrived.
That is counted in the budget. A transfer is ended if it stalls, outgrows its limit or has no room.
"""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from boxsieve_server import allocator
from boxsieve_server.admission import sockets
from boxsieve_server.admission.budget import Budget, Share
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import Expired, OverLimit

# Sockets are looked at whenever the process has grown by this much, and otherwise twice a second.
_POLL_SECONDS, _GROWTH_BYTES, _SCAN_SECONDS = 0.02, 8 * 2**20, 0.5
_UNEXPLAINED_BYTES = 2**20  # Such as the beginnings of calls that gRPC has not yet handed over.

NO_MEMORY = (
    "the server has no memory free for this call (--max-in-flight-bytes); retry later, or send less at a time"
)


@dataclass(slots=True, eq=False)
class Transfer:
    """`most_bytes` is the limit of a body. `may_idle` is for a stream's next one, which may never come."""

    share: Share
    end: Callable[[Exception], None]
    most_bytes: int = 0
    may_idle: bool = False
    began: float = field(default_factory=time.monotonic)


@dataclass(slots=True)
class Connection:
    """`explained_bytes` are those that it has received and that are not part of a body under way."""

    call_count: int = 0
    explained_bytes: int = 0
    reads: set[Transfer] = field(default_factory=set)

    def finish_read(self, read: Transfer, size: int) -> None:
        if read in self.reads:
            self.reads.remove(read)
            self.explained_bytes += size + size // 128 + 256  # Framing, encryption and headers.


class Transfers:
    def __init__(self, settings: Settings, budget: Budget) -> None:
        self._settings, self._budget = settings, budget
        self._connections: dict[sockets.Address, Connection] = {}
        self.writes: set[Transfer] = set()

    def connection(self, address: sockets.Address) -> Connection:
        return self._connections.get(address) or self._connections.setdefault(address, Connection())

    def end_reads(self, error: Exception) -> None:
        for read, connection in self._reads().items():
            self._end(read, connection, error)

    async def watch(self) -> None:
        at_start = resident_at_scan = allocator.resident_bytes()
        next_scan, prefaulting = 0.0, None
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(OSError):  # The process has no file descriptor left, for now.
                resident = allocator.resident_bytes()
                if resident < resident_at_scan + _GROWTH_BYTES and time.monotonic() < next_scan:
                    continue
                await self._count_arrivals()
                self._end_stalled_and_crowded()
                # gRPC will copy the next body twice. Freed memory beyond that goes back to the system.
                copies = 2 * max((read.share.size for read in self._reads()), default=0)
                if resident - at_start > self._budget.held + copies + self._budget.limit // 4:
                    await asyncio.to_thread(allocator.return_freed_memory)
                if copies > 2 * self._budget.small and (not prefaulting or prefaulting.done()):
                    prefaulting = asyncio.create_task(allocator.prefault(copies))
                resident_at_scan, next_scan = allocator.resident_bytes(), time.monotonic() + _SCAN_SECONDS

    def _reads(self) -> dict[Transfer, Connection]:
        return {read: connection for connection in self._connections.values() for read in connection.reads}

    async def _count_arrivals(self) -> None:
        explained = {address: each.explained_bytes for address, each in self._connections.items()}
        received = await asyncio.to_thread(sockets.received_bytes)
        for address, explained_before in explained.items():
            connection = self._connections[address]
            if address in received:
                connection.explained_bytes -= max(explained_before - received[address], 0)
                self._count(connection, max(received[address] - connection.explained_bytes, 0))
            elif not connection.call_count:
                del self._connections[address]

    def _count(self, connection: Connection, arrived: int) -> None:
        """Nothing tells a connection's bodies apart, so those without a reservation get equal parts."""
        if not (reads := list(connection.reads)):
            connection.explained_bytes += arrived
            return
        unreserved = [read for read in reads if not read.share.is_reserved]
        excess = arrived - sum(read.share.size for read in reads if read.share.is_reserved)
        for read in unreserved:
            self._budget.resize(read.share, max(excess, 0) // len(unreserved))
        unread = connection.call_count * self._settings.window_bytes + _UNEXPLAINED_BYTES
        if arrived > unread + sum(read.most_bytes for read in reads):
            for read in reads:
                self._end(read, connection, OverLimit(above_limit(read.most_bytes)))

    def _end_stalled_and_crowded(self) -> None:
        """Where room is short, large transfers go by their size, and then small ones by their age."""
        now, patience, budget = time.monotonic(), self._settings.stall_seconds, self._budget
        transfers = self._reads() | dict.fromkeys(self.writes)
        for each in sorted(transfers, key=lambda each: (-max(each.share.size, budget.small), each.began)):
            connection = transfers[each]
            if now - each.began > (math.inf if each.may_idle else patience):
                what = "the request did not arrive" if connection else "the client took no answer"
                self._end(each, connection, Expired(f"{what} within {patience:g} s (--stall-seconds)"))
            elif each.share.size and now - each.began > _POLL_SECONDS and budget.has_no_room_for(each.share):
                self._end(each, connection, OverLimit(NO_MEMORY))

    def _end(self, transfer: Transfer, connection: Connection | None, error: Exception) -> None:
        if connection:
            connection.finish_read(transfer, transfer.share.size)
        self.writes.discard(transfer)
        self._budget.resize(transfer.share, 0)
        transfer.end(error)


def above_limit(most_bytes: int) -> str:
    return (
        f"the request has more than {most_bytes:,} bytes, which is the size that it stated in "
        "boxsieve-request-bytes, or else the limit of this method"
    )
