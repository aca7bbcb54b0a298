"""Bodies on their way in and replies on their way out, which last as long as their clients like.

What a connection has received, less what gRPC has handed over, is the part of its bodies that has arrived.
That is counted in the budget. A transfer is ended if it stalls, outgrows its limit or has no room.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from boxsieve_server import allocator
from boxsieve_server.admission import sockets
from boxsieve_server.admission.budget import NO_MEMORY, Budget, Share
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import Expired, OverLimit

# Sockets are looked at when the process has grown by this much or is busy with a long read, and otherwise
# twice a second.
_POLL_SECONDS, _GROWTH_BYTES, _SCAN_SECONDS = 0.02, 8 * 2**20, 0.5
# A client may copy its body before it sends the first byte.
_FIRST_BYTE_SECONDS, _COPIED_BYTES_A_SECOND = 0.5, 64 * 2**20
_QUICK_READ_SECONDS = 0.004  # A body that took less time, or less CPU, to receive is also quick to copy.
_UNEXPLAINED_BYTES = 2**20  # Such as the beginnings of calls that gRPC has not yet handed over.

ByteCounts = dict[sockets.Address, int]


@dataclass(slots=True, eq=False)
class Transfer:
    """A read or a write.

    Attributes:
        most_bytes: The limit of a body.
        may_idle: Whether it is for a stream's next body, which may never come.
        size_at_end: Its share when the server ended it. gRPC lets go of that a moment later.
        has_arrived: Whether its body is whole and waits to be copied, so that ending it would free nothing.
    """

    share: Share
    end: Callable[[Exception], None]
    most_bytes: int = 0
    may_idle: bool = False
    cpu_seconds_before: float = 0.0
    size_at_end: int | None = None
    has_arrived: bool = False
    began: float = field(default_factory=time.monotonic)


@dataclass(slots=True)
class Connection:
    """Attributes:
    explained_bytes: A generous count of what it has received that is no part of a body under way.
    overstated_bytes: By how much that count has proved too high.
    """

    call_count: int = 0
    explained_bytes: int = 0
    overstated_bytes: int = 0
    reads: set[Transfer] = field(default_factory=set)

    def arrived(self, received: int) -> int:
        return max(received - self.explained_bytes + self.overstated_bytes, 0)

    def finish_read(self, read: Transfer, size: int | None) -> None:
        """`size` is None if no body came of it."""
        self.reads.remove(read)
        if size is None:
            size = read.size_at_end or read.most_bytes
        self.explained_bytes += size + size // 128 + 256  # Framing, encryption and headers.


class Transfers:
    def __init__(self, settings: Settings, budget: Budget) -> None:
        self._settings, self._budget = settings, budget
        self._connections: dict[sockets.Address, Connection] = {}
        self.writes: set[Transfer] = set()
        self.cpu_seconds = 0.0  # The process's, as of the last poll. Asking for each frame would cost more.
        threading.Thread(
            target=self._watch, args=[asyncio.get_running_loop()], name="watch", daemon=True
        ).start()

    def connection(self, address: sockets.Address) -> Connection:
        return self._connections.get(address) or self._connections.setdefault(address, Connection())

    def end_reads(self, error: Exception) -> None:
        for read in self._reads():
            self._end(read, error)

    def note_arrival(self, address: sockets.Address, read: Transfer) -> int | None:
        """The most that a large body may have, and None for a small one. It may have come since any scan."""
        read.has_arrived, small = True, self._budget.small
        if read.share.is_reserved:
            return read.share.size
        if (
            time.monotonic() - read.began < _QUICK_READ_SECONDS
            or time.process_time() - read.cpu_seconds_before < _QUICK_READ_SECONDS
        ):
            return None
        connection = self._connections[address]
        unread = (connection.call_count - len(connection.reads)) * self._settings.window_bytes
        arrived = connection.arrived(sockets.received_from(address)) - unread
        if arrived <= small * len(connection.reads):
            return None
        self._count(connection, arrived)
        is_large = read.share.size > small or read.size_at_end is not None
        return min(arrived, self._settings.largest_request) if is_large else None

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        """In a thread, since looking at many sockets and returning memory both take long."""
        at_start = at_scan = allocator.resident_bytes()
        next_scan = 0.0
        while not loop.is_closed():
            self.cpu_seconds = time.process_time()
            time.sleep(_POLL_SECONDS)
            is_busy = time.process_time() - self.cpu_seconds > _POLL_SECONDS / 4
            with suppress(OSError, RuntimeError):  # No file descriptor is free, or the loop has closed.
                resident, is_due = allocator.resident_bytes(), time.monotonic() >= next_scan
                if not (is_due or resident >= at_scan + _GROWTH_BYTES or (is_busy and self._has_long_read())):
                    continue
                connections = self._connections.copy()
                explained = {address: each.explained_bytes for address, each in connections.items()}
                received = sockets.received_bytes()
                loop.call_soon_threadsafe(self._count_arrivals, connections, explained, received)
                # Freed memory is kept for reuse while there is room, but not all of it by a quiet server.
                limit, held = self._budget.limit, self._budget.held
                is_quiet = is_due and held <= self._budget.small
                if resident - at_start > limit // 4 + (0 if is_quiet else max(limit, held)):
                    allocator.return_freed_memory()
                at_scan, next_scan = allocator.resident_bytes(), time.monotonic() + _SCAN_SECONDS

    def _has_long_read(self) -> bool:
        """A body that arrives into reused memory makes nothing grow. Waiting for a next frame is no read."""
        began_by, small = time.monotonic() - _POLL_SECONDS, self._budget.small
        return any(
            read.began < began_by and not (read.may_idle and read.most_bytes > small)
            for read in self._reads()
        )

    def _reads(self) -> list[Transfer]:
        return [read for connection in self._connections.values() for read in connection.reads]

    def _count_arrivals(
        self, connections: dict[sockets.Address, Connection], explained: ByteCounts, received: ByteCounts
    ) -> None:
        for address, connection in connections.items():
            if address in received:
                connection.overstated_bytes = max(
                    connection.overstated_bytes, explained[address] - received[address]
                )
                self._count(connection, connection.arrived(received[address]))
            elif not connection.call_count:
                self._connections.pop(address, None)
        self._thin_out_large_reads()
        self._end_stalled_and_crowded()

    def _count(self, connection: Connection, arrived: int) -> None:
        """Nothing tells a connection's bodies apart, so those without a reservation get equal parts."""
        if not (reads := list(connection.reads)):
            connection.explained_bytes += arrived
            return
        for read in reads:
            # A body that is too slow to arrive in time has no right to keep others waiting.
            due = read.began + _FIRST_BYTE_SECONDS + read.share.size / _COPIED_BYTES_A_SECOND
            late_seconds = time.monotonic() - due
            if (
                read.share.is_reserved
                and arrived < read.share.size * late_seconds / self._settings.stall_seconds
            ):
                self._budget.resize(read.share, 0)
        unreserved = [read for read in reads if not read.share.is_reserved]
        excess = arrived - sum(read.share.size for read in reads if read.share.is_reserved)
        for read in unreserved:
            if read.size_at_end is None:
                self._budget.resize(read.share, max(excess, 0) // len(unreserved))
        unread = connection.call_count * self._settings.window_bytes + _UNEXPLAINED_BYTES
        if arrived > unread + sum(read.most_bytes for read in reads):
            for read in reads:
                self._end(read, OverLimit(above_limit(read.most_bytes)))

    def _thin_out_large_reads(self) -> None:
        """Those that have come least far make room for the furthest, so that one always finishes."""
        large = [read for read in self._reads() if read.share.size > self._budget.small]
        unreserved = sorted(
            (read for read in large if not read.share.is_reserved), key=lambda read: read.share.size
        )
        for read in unreserved[:-1]:
            if self._budget.has_no_room_for(unreserved[-1].share):
                self._end(read, OverLimit(NO_MEMORY))

    def _end_stalled_and_crowded(self) -> None:
        """Where room is short, large transfers go by their size, and then small ones by their age."""
        now, patience, budget = time.monotonic(), self._settings.stall_seconds, self._budget
        transfers = [*self._reads(), *self.writes]
        for each in sorted(transfers, key=lambda each: (-max(each.share.size, budget.small), each.began)):
            if now - each.began > (math.inf if each.may_idle else patience):
                what = "the client took no answer" if each in self.writes else "the request did not arrive"
                self._end(each, Expired(f"{what} within {patience:g} s (--stall-seconds)"))
            elif each.share.size and now - each.began > _POLL_SECONDS and budget.has_no_room_for(each.share):
                self._end(each, OverLimit(NO_MEMORY))

    def _end(self, transfer: Transfer, error: Exception) -> None:
        if transfer.size_at_end is None and not transfer.has_arrived:
            transfer.size_at_end = transfer.share.size
            self._budget.resize(transfer.share, 0)
            transfer.end(error)


def above_limit(most_bytes: int) -> str:
    return (
        f"the request has more than {most_bytes:,} bytes; if it stated that size in boxsieve-request-bytes, "
        "state the size of the whole serialized message, and otherwise that is this method's limit"
    )
