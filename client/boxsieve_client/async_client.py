"""`AsyncClient`: the asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import grpc

from boxsieve import Detections, Head, InvalidInput, Options, checks
from boxsieve.merging import MergeRules, prepare_merge
from boxsieve_client.answers import ON_ERROR, Answer
from boxsieve_client.channel import CHANNEL_OPTIONS, Methods, size_metadata
from boxsieve_client.errors import ServiceError, ended_early, service_error
from boxsieve_client.frame import Frame, as_frame, frame_id
from boxsieve_client.packer import Packer
from boxsieve_client.packets import Packet
from boxsieve_client.query import Query, make_query
from boxsieve_client.remote_ops import OperatorCall, RemoteOps
from boxsieve_client.server_info import ServerInfo
from boxsieve_client.transports import NeedsSetup

Frames = Iterable[Any] | AsyncIterable[Any]


class AsyncClient:
    """`Client` for asyncio, with the same arguments. Tasks of one event loop may share it."""

    def __init__(
        self,
        address: str = "localhost:50051",
        *,
        transport: str = "auto",
        timeout: float | None = 60.0,
        frames_in_flight: int = 8,
    ) -> None:
        self._packer = Packer(address, transport, timeout, frames_in_flight)
        self.ops = RemoteOps(self._run_operator)

    @cached_property
    def _methods(self) -> Methods:
        """Made at first use, since a channel belongs to the loop that is running when it is made."""
        return Methods(grpc.aio.insecure_channel(self._packer.address, CHANNEL_OPTIONS))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """End every call, and release shared memory."""
        await self._methods.channel.close()
        await asyncio.to_thread(self._packer.close)

    async def server_info(self) -> ServerInfo:
        """See `Client.server_info`."""
        return await asyncio.to_thread(self._packer.server_info)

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
        merged: Detections = (await self._send(self._packer.pack_merge(request))).unwrap()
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
            packet = await _pack(self._packer.pack_frame, query, Frame(inputs, image_sizes))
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
        answer = await self._send(await _pack(self._packer.pack_operator, call))
        return call.finish(answer.unwrap())

    async def _send(self, packet: Packet) -> Answer:
        method = self._methods.unary[packet.rpc.name]
        try:
            reply = await method(
                packet.body, timeout=self._packer.timeout, metadata=size_metadata(packet.body)
            )
        except grpc.RpcError as error:
            reply = service_error(error)
        return await self._settle(packet, reply)

    async def _settle(self, packet: Packet, reply: bytes | ServiceError) -> Answer:
        return self._packer.transport.settle(packet, reply) or await self._send(packet)


async def _pack(pack: Callable[..., Packet], *arguments: Any) -> Packet:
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


class _Stream:
    """A feeder task packs and writes frames while the caller's task reads their answers."""

    def __init__(self, client: AsyncClient, query: Query) -> None:
        self._client, self._packer, self._query = client, client._packer, query
        # In the order of the frames: each one's packet or refusal, then None.
        self._pending: asyncio.Queue[Packet | Answer | None] = asyncio.Queue()
        self._permits = asyncio.Semaphore(self._packer.frames_in_flight)
        self._call: Any = None

    async def results(self, frames: Frames, unwrap: Callable[[Answer], Any]) -> AsyncGenerator[Any, None]:
        feeder = asyncio.create_task(self._feed(frames))
        try:
            while (item := await self._pending.get()) is not None:
                result = unwrap(await self._receive(item) if isinstance(item, Packet) else item)
                self._permits.release()
                yield result
            await feeder  # Raises what the source raised.
            if self._call:
                with suppress(grpc.RpcError):  # Every frame has its answer, however the call now ends.
                    await self._call.done_writing()
                    await self._call.read()
        finally:
            feeder.cancel()
            if self._call:
                self._call.cancel()

    async def _feed(self, frames: Frames) -> None:
        try:
            await self._permits.acquire()
            async for frame in _each(frames):
                await self._write(as_frame(frame))
                await self._permits.acquire()
        finally:
            self._pending.put_nowait(None)

    async def _write(self, frame: Frame) -> None:
        try:
            packet = await _pack(self._packer.pack_frame, self._query, frame)
        except InvalidInput as error:
            self._pending.put_nowait(Answer.failure(error).labelled(frame_id(frame)))
            return
        if self._call is None:
            self._call = self._client._methods.stream(metadata=size_metadata(packet.body))
        self._pending.put_nowait(packet)
        with suppress(grpc.RpcError, asyncio.InvalidStateError):  # The reader reports why the call ended.
            await self._call.write(packet.body)

    async def _receive(self, packet: Packet) -> Answer:
        try:
            reply = await self._call.read()
        except grpc.RpcError as error:
            # grpc.aio replaces the call's status with this when a write finds the call over.
            write_failed = error.details() == "Internal error from Core"
            raise (ended_early() if write_failed else service_error(error)) from None
        if not isinstance(reply, bytes):
            raise ended_early()
        return await self._client._settle(packet, reply)
