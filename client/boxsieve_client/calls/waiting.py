"""The two ways to wait. Calls are written once, as coroutines that wait only through one of these.

`Blocking` never suspends, so `finish` runs such a coroutine to its end without an event loop.
"""

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import grpc

from boxsieve_client.connection.channel import Endpoint, Methods
from boxsieve_client.connection.forks import fork_guard

_Result = TypeVar("_Result")

Frames = Iterable[Any] | AsyncIterable[Any]
Reply = bytes | grpc.RpcError | None
"""A stream's next message, or how its call ended."""

NO_MORE_FRAMES = object()

_CALL_IS_OVER = (grpc.RpcError, grpc.aio.InternalError, asyncio.InvalidStateError)
# A generator cannot be entered twice, and a stream that was left may still be waiting in it.
_source_locks: WeakValueDictionary[tuple[int, int], Any] = WeakValueDictionary()


def finish(coroutine: Coroutine[Any, Any, _Result]) -> _Result:
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: _Result = end.value
        return result
    raise AssertionError("a blocking call was suspended")


def _lock_of(iterator: object, new_lock: Any) -> Any:
    return _source_locks.setdefault((os.getpid(), id(iterator)), new_lock)


class Blocking:
    Queue: Any = SimpleQueue

    class Source:
        def __init__(self, frames: Any) -> None:
            self._frames = iter(frames)
            self._lock = _lock_of(self._frames, threading.Lock())

        async def next_frame(self) -> Any:
            with self._lock:
                return next(self._frames, NO_MORE_FRAMES)

    class Task:
        def __init__(self, coroutine: Coroutine[Any, Any, None]) -> None:
            self._thread = threading.Thread(target=finish, args=[coroutine], name="boxsieve", daemon=True)
            self._thread.start()

        async def stop_within(self, seconds: float) -> None:
            if self._thread is not threading.current_thread():  # The collector may close a stream there.
                self._thread.join(seconds)

    class StreamCall:
        def __init__(self, start: Callable[..., Any], outbox: Any) -> None:
            bodies = (request.body_now() for request in iter(outbox.get, None))
            self._call = fork_guard.track(lambda: start(bodies), is_stream=True)
            self.cancel = self._call.cancel

        async def next_reply(self) -> Reply:
            try:
                return next(self._call, None)
            except grpc.RpcError as error:
                return error

    def connect(self, endpoint: Endpoint, blocking: Methods) -> Methods:
        return blocking

    async def result(self, outcome: Any) -> Any:
        """What a queue's `get`, or a method of a channel, gives."""
        return outcome

    async def offload(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        return function(*arguments)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class Asynchronous:
    Queue: Any = asyncio.Queue

    class Source:
        def __init__(self, frames: Frames) -> None:
            self._frames: Any = aiter(frames) if isinstance(frames, AsyncIterable) else iter(frames)
            self._lock = (
                _lock_of(self._frames, asyncio.Lock()) if hasattr(self._frames, "__anext__") else None
            )

        async def next_frame(self) -> Any:
            if self._lock is None:
                return next(self._frames, NO_MORE_FRAMES)
            async with self._lock:
                return await anext(self._frames, NO_MORE_FRAMES)

    class Task:
        def __init__(self, coroutine: Coroutine[Any, Any, None]) -> None:
            self._task = asyncio.create_task(coroutine)

        async def stop_within(self, seconds: float) -> None:
            """Cancelling it at once would end the caller's generator too."""
            try:
                if seconds and not self._task.done():
                    await asyncio.wait([self._task], timeout=seconds)
            finally:
                self._task.cancel()

    class StreamCall:
        def __init__(self, start: Callable[..., Any], outbox: Any) -> None:
            self._call = start()
            # Unlike `read`, iterating gives the replies that came before a write failed.
            self._replies = aiter(self._call)
            self._writer = asyncio.create_task(self._write(outbox))

        async def next_reply(self) -> Reply:
            try:
                return await anext(self._replies, None)
            except grpc.RpcError as error:
                return error

        def cancel(self) -> None:
            self._writer.cancel()
            self._call.cancel()

        async def _write(self, outbox: Any) -> None:
            with suppress(*_CALL_IS_OVER):  # The reader reports why.
                while (request := await outbox.get()) is not None:
                    await self._call.write(request.body_now())
                await self._call.done_writing()

    def connect(self, endpoint: Endpoint, blocking: Methods) -> Methods:
        methods = endpoint.connect(grpc.aio)
        fork_guard.note_asyncio(methods.channel)
        return methods

    def result(self, outcome: Any) -> Any:
        return outcome

    async def offload(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        return await asyncio.to_thread(function, *arguments)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


Waiting = Blocking | Asynchronous
