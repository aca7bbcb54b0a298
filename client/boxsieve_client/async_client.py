"""`AsyncClient`: the asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import grpc

from boxsieve import Detections, Head, InvalidInput, Options
from boxsieve.engine import MergeRules, checks, prepare_merge
from boxsieve_client.answers import ON_ERROR, Answer
from boxsieve_client.calls.query import Query, make_query
from boxsieve_client.calls.remote_ops import OperatorCall, RemoteOps
from boxsieve_client.calls.session import Session
from boxsieve_client.connection.addresses import Address
from boxsieve_client.connection.channel import Endpoint, Methods
from boxsieve_client.connection.credentials import Tls
from boxsieve_client.connection.retries import Backlog
from boxsieve_client.errors import ServiceError, service_error
from boxsieve_client.frame import Frame, as_frame, frame_id
from boxsieve_client.server_info import ServerInfo
from boxsieve_client.transports.requests import EncodedRequest
from boxsieve_client.transports.transport import NeedsSetup

Frames = Iterable[Any] | AsyncIterable[Any]

# grpc.aio puts this in place of a call's status when a write finds the call over.
_MASKED = "Internal error from Core"
_CALL_IS_OVER = (grpc.RpcError, grpc.aio.InternalError, asyncio.InvalidStateError)


class AsyncClient:
    """`Client` for asyncio, with the same arguments. Tasks of one event loop may share it."""

    def __init__(
        self,
        address: Address = "localhost:50051",
        *,
        tls: Tls | bool | None = None,
        token: str | None = None,
        transport: str = "auto",
        timeout: float | None = 60.0,
        retry: bool = True,
        frames_in_flight: int = 8,
    ) -> None:
        self._session = Session(Endpoint(address, tls, token, retry), transport, timeout, frames_in_flight)
        self.ops = RemoteOps(self._run_operator)

    @cached_property
    def _methods(self) -> Methods:
        """Made at first use, since a channel belongs to the loop that is running when it is made."""
        return self._session.endpoint.connect(grpc.aio)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """End every call, and release shared memory."""
        self._session.closed = True
        await self._methods.channel.close()
        await asyncio.to_thread(self._session.close)

    async def server_info(self) -> ServerInfo:
        """See `Client.server_info`."""
        return await asyncio.to_thread(self._session.server_info)

    async def postprocess(
        self,
        inputs: Any,
        head: Head | str | None = None,
        options: Options | None = None,
        *,
        model: str | None = None,
        image_sizes: Any = None,
        **option_fields: Any,
    ) -> Detections:
        """See `Client.postprocess`."""
        answer = await self._answer(
            inputs, head, options, model=model, image_sizes=image_sizes, **option_fields
        )
        found: Detections = answer.unwrap()
        return found

    def stream(
        self,
        frames: Frames,
        head: Head | str | None = None,
        options: Options | None = None,
        *,
        model: str | None = None,
        on_error: str = "raise",
        **option_fields: Any,
    ) -> AsyncGenerator[Any, None]:
        """See `Client.stream`. `frames` may be asynchronous, and is read by a task on this event loop."""
        checks.choice("on_error", on_error, ON_ERROR)
        query = make_query(head, model, options, option_fields)
        return _Stream(self, query).results(frames, lambda answer: answer.unwrap(on_error))

    async def merge(
        self,
        parts: Any,
        *,
        offsets: Any = None,
        weights: Any = None,
        method: str = "greedy",
        overlap: str = "iou",
        threshold: float = 0.5,
        class_agnostic: bool = False,
    ) -> Detections:
        """`boxsieve.merge`, run by the server."""
        request = prepare_merge(
            parts, offsets, weights, MergeRules(method, overlap, threshold, class_agnostic)
        )
        merged: Detections = (await self._send(self._session.pack_merge(request))).unwrap()
        return merged

    async def _answer(
        self,
        inputs: Any,
        head: Head | str | None = None,
        options: Options | None = None,
        *,
        model: str | None = None,
        image_sizes: Any = None,
        **option_fields: Any,
    ) -> Answer:
        """`postprocess` for the load tester, with the status and the server's times. See `answers`."""
        query = make_query(head, model, options, option_fields)
        try:
            packet = await _pack(self._session.pack_frame, query, Frame(inputs, image_sizes))
        except (InvalidInput, ServiceError) as error:
            return Answer.failure(error)
        return await self._send(packet)

    def _answers(
        self,
        frames: Frames,
        head: Head | str | None = None,
        options: Options | None = None,
        *,
        model: str | None = None,
        **option_fields: Any,
    ) -> AsyncGenerator[Answer, None]:
        """`stream` for the load tester, with each frame's status and the server's times. See `answers`."""
        query = make_query(head, model, options, option_fields)
        return _Stream(self, query).results(frames, lambda answer: answer)

    async def _run_operator(self, call: OperatorCall) -> Any:
        answer = await self._send(await _pack(self._session.pack_operator, call))
        return call.finish(answer.unwrap())

    async def _send(self, packet: EncodedRequest) -> Answer:
        method = self._methods.unary[packet.rpc.name]
        try:
            reply = await method(
                packet.body,
                timeout=self._session.timeout,
                metadata=self._session.endpoint.metadata(packet.body),
            )
        except grpc.RpcError as error:
            reply = service_error(error)
        return await self._settle(packet, reply)

    async def _settle(self, packet: EncodedRequest, reply: bytes | ServiceError) -> Answer:
        return self._session.transport.settle(packet, reply) or await self._send(packet)


async def _pack(pack: Callable[..., EncodedRequest], *arguments: Any) -> EncodedRequest:
    while True:
        try:
            return pack(*arguments)
        except NeedsSetup as need:
            setup = need.setup
        await asyncio.to_thread(setup)


async def _each(frames: Frames) -> AsyncIterator[Any]:
    if isinstance(frames, AsyncIterable):
        async for frame in frames:
            yield frame
    else:
        for frame in frames:
            yield frame


class _Call:
    """One gRPC call of a stream. A task of its own writes the outbox to it."""

    def __init__(self, call: Any, outbox: asyncio.Queue[bytes | None]) -> None:
        self._call = call
        # Unlike `read`, iterating gives the replies that came before a write failed.
        self.replies: AsyncIterator[bytes] = aiter(call)
        self._writer = asyncio.create_task(_write(call, outbox))

    def cancel(self) -> None:
        self._writer.cancel()
        self._call.cancel()


async def _write(call: Any, outbox: asyncio.Queue[bytes | None]) -> None:
    with suppress(*_CALL_IS_OVER):  # The reader reports why.
        while (body := await outbox.get()) is not None:
            await call.write(body)
        await call.done_writing()


class _Stream:
    """A feeder task packs frames while the caller's task reads their answers."""

    def __init__(self, client: AsyncClient, query: Query) -> None:
        self._client, self._session, self._query = client, client._session, query
        # In the order of the frames: each one's packet or refusal, then None.
        self._pending: asyncio.Queue[EncodedRequest | Answer | None] = asyncio.Queue()
        self._permits = asyncio.Semaphore(self._session.frames_in_flight)
        self._backlog = Backlog(asyncio.Queue, self._session.patience_s)
        self._call: _Call | None = None

    async def results(self, frames: Frames, unwrap: Callable[[Answer], Any]) -> AsyncGenerator[Any, None]:
        feeder = asyncio.create_task(self._feed(frames))
        try:
            while (item := await self._pending.get()) is not None:
                result = unwrap(await self._receive(item) if isinstance(item, EncodedRequest) else item)
                self._permits.release()
                yield result
            await feeder  # Raises what the source raised.
            if self._call:
                with suppress(grpc.RpcError):  # Every frame has its answer, however the call now ends.
                    await anext(self._call.replies, None)
        finally:
            feeder.cancel()
            if self._call:
                self._call.cancel()

    async def _feed(self, frames: Frames) -> None:
        try:
            await self._permits.acquire()
            async for frame in _each(frames):
                await self._enqueue(as_frame(frame))
                await self._permits.acquire()
        finally:
            self._backlog.end()
            self._pending.put_nowait(None)

    async def _enqueue(self, frame: Frame) -> None:
        try:
            packet = await _pack(self._session.pack_frame, self._query, frame)
        except InvalidInput as error:
            self._pending.put_nowait(Answer.failure(error).labelled(frame_id(frame)))
        else:
            self._backlog.add(packet.body)
            self._pending.put_nowait(packet)

    async def _receive(self, packet: EncodedRequest) -> Answer:
        while True:
            call = self._call = self._call or self._open(packet, self._backlog.next_outbox())
            reply = await _next_reply(call)
            if isinstance(reply, bytes):
                self._backlog.answered()
                return await self._client._settle(packet, reply)
            call.cancel()
            self._call = None
            if reply and reply.details() == _MASKED:
                reply = await self._refusal_of(packet)
            await asyncio.sleep(self._backlog.pause_after(reply))
            self._session.check_open()

    def _open(self, oldest: EncodedRequest, outbox: asyncio.Queue[bytes | None], **keywords: Any) -> _Call:
        metadata = self._session.endpoint.metadata(oldest.body)
        return _Call(self._client._methods.stream(metadata=metadata, **keywords), outbox)

    async def _refusal_of(self, packet: EncodedRequest) -> Any:
        """The status that was masked, if the server still gives it: that of a call which writes nothing."""
        self._session.check_open()
        outbox: asyncio.Queue[bytes | None] = asyncio.Queue()
        outbox.put_nowait(None)
        call = self._open(packet, outbox, timeout=self._session.timeout)
        try:
            return await _next_reply(call)
        finally:
            call.cancel()


async def _next_reply(call: _Call) -> bytes | grpc.RpcError | None:
    try:
        return await anext(call.replies, None)
    except grpc.RpcError as error:
        return error
