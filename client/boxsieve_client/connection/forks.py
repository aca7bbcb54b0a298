"""Whether gRPC can be used in a forked process.

It survives a fork only if no thread was inside it: otherwise the child may hang or abort. So a fork holds
back new calls, waits briefly for those under way, and ends the calls that keep idle slots registered. A
stream cannot be waited for, and gRPC's asyncio thread never leaves.
"""

import ctypes
import os
import threading
import time
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import grpc

from boxsieve_client.errors import ServiceError

_LONGEST_WAIT_S, _POLL_S = 0.5, 0.001


class _ForkGuard:
    """Entered around each blocking call.

    Attributes:
        pools: Each has a method `clear`.
    """

    def __init__(self) -> None:
        self.pools: WeakSet[Any] = WeakSet()
        self._used_asyncio = False
        self._asyncio_channels: WeakSet[Any] = WeakSet()
        self._lock = threading.RLock()
        self._calls: set[object] = set()
        self._streams: set[object] = set()
        self._unsafe_because = ""

    def __enter__(self) -> None:
        with self._lock:
            self._calls.add(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        self._calls.discard(threading.get_ident())

    def track(self, start: Callable[[], Any], *, is_stream: bool) -> Any:
        """Start a call for which gRPC keeps a thread polling until it ends."""
        calls, token = self._streams if is_stream else self._calls, object()
        calls.add(token)
        is_open = False
        try:
            call = start()
            is_open = call.add_callback(lambda: calls.discard(token))
            return call
        finally:
            if not is_open:
                calls.discard(token)

    def note_asyncio(self, channel: Any) -> None:
        self._used_asyncio = True
        self._asyncio_channels.add(channel)

    def check(self) -> None:
        if self._unsafe_because:
            raise ServiceError(
                grpc.StatusCode.FAILED_PRECONDITION,
                f"gRPC cannot run in this process, a fork of one that {self._unsafe_because}; "
                'fork before that, or start processes with multiprocessing.get_context("spawn")',
            )

    def before_fork(self) -> None:
        self._lock.acquire()
        deadline = time.monotonic() + _LONGEST_WAIT_S
        while self._calls and not self._streams and time.monotonic() < deadline:
            for pool in list(self.pools):
                pool.clear()
            time.sleep(_POLL_S)

    def after_in_parent(self) -> None:
        self._lock.release()

    def after_in_child(self) -> None:
        self._lock, self.pools = threading.RLock(), WeakSet()
        for channel in self._asyncio_channels:  # Freeing one, even at exit, would crash this process.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(channel))
        if self._used_asyncio:
            self._unsafe_because = "had used an AsyncClient"
        elif self._streams or self._calls:
            self._unsafe_because = "had a stream open" if self._streams else "was in the middle of a call"


fork_guard = _ForkGuard()
os.register_at_fork(
    before=fork_guard.before_fork,
    after_in_parent=fork_guard.after_in_parent,
    after_in_child=fork_guard.after_in_child,
)
