"""`Stream`: a feeder encodes frames, a window ahead, while the caller takes their answers."""

import itertools
import math
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import grpc

from boxsieve import InvalidInput
from boxsieve.engine import checks
from boxsieve_client.answers import Answer
from boxsieve_client.calls.encoding import encode_frame
from boxsieve_client.calls.query import Query
from boxsieve_client.calls.session import Session
from boxsieve_client.calls.waiting import NO_MORE_FRAMES, Frames, Reply
from boxsieve_client.connection.retries import Backlog
from boxsieve_client.errors import CLOSED_CHANNEL, SIZE_FLAGS, ServiceError
from boxsieve_client.frame import Frame, as_frame, label_of
from boxsieve_client.transports.requests import POSTPROCESS, EncodedRequest
from boxsieve_protos.rpc import AGE_LIMIT_BYTES

# grpc.aio puts this in place of a call's status when a write finds the call over.
_MASKED = "Internal error from Core"
_DEFAULT_RESUME_TIMEOUT_S = 60.0
# How long a call stays on one of several replicas, if the server does not say.
_DEFAULT_CALL_AGE_S = 60.0
# How long leaving a stream waits for the caller's generator to give its next frame, and so be free.
_SOURCE_WAIT_S = 1.0


class Stream:
    def __init__(self, session: Session, frames: Frames, query_for: Callable[[Frame], Query]) -> None:
        self._session, self._waiting, self._query_for = session, session.waiting, query_for
        self._source: Any = self._waiting.Source(frames)
        # Each frame's id with its request or refusal, then what the source raised, if anything, then None.
        self._pending, self._permits = self._waiting.Queue(), self._waiting.Queue()
        endpoint, _, timeout, _ = session.settings
        self._backlog = Backlog(
            self._waiting.Queue, (timeout or _DEFAULT_RESUME_TIMEOUT_S) if endpoint.retry else None
        )
        self._feeder: Any = None
        self._call: Any = None
        self._move_at = math.inf
        self._is_moving = self._stopped = False

    async def next_answer(self) -> Answer | None:
        """None after the last."""
        if os.getpid() != self._session.process_id:
            message = "a stream cannot go on in a fork of the process that began it; begin it after forking"
            raise ServiceError(grpc.StatusCode.FAILED_PRECONDITION, message)
        self._feeder = self._feeder or self._waiting.Task(self._feed())
        item = await self._waiting.result(self._pending.get())
        if item is None:
            if self._call:  # Every frame has its answer, however the call now ends.
                await self._call.next_reply()
            return None
        if isinstance(item, BaseException):
            raise item
        frame_id, request = item
        answer: Answer = await self._receive(request) if isinstance(request, EncodedRequest) else request
        answer.frame_id = frame_id
        self._permits.put_nowait(None)
        return answer

    async def close(self, *, was_cancelled: bool) -> None:
        if os.getpid() != self._session.process_id:
            return
        self._stopped = True
        self._permits.put_nowait(None)
        self._backlog.end()
        if self._call:
            self._call.cancel()
        if self._feeder:
            await self._feeder.stop_within(0 if was_cancelled else _SOURCE_WAIT_S)

    async def _feed(self) -> None:
        window = self._session.settings.frames_in_flight
        try:
            for number in itertools.count():
                if number >= window:
                    await self._waiting.result(self._permits.get())
                if (
                    self._stopped
                    or (frame := await self._source.next_frame()) is NO_MORE_FRAMES
                    or self._stopped
                ):
                    break
                await self._enqueue(as_frame(frame), is_first=not number)
        except BaseException as error:
            self._pending.put_nowait(error)
        finally:
            self._source = None
            self._backlog.end()
            self._pending.put_nowait(None)

    async def _enqueue(self, frame: Frame, is_first: bool) -> None:
        outcome: EncodedRequest | Answer
        try:
            outcome = await self._encode(frame)
        except InvalidInput as error:
            outcome = Answer.failure(error)
        else:
            if is_first or self._refusal_of_size(outcome):
                await self._session.refresh_info()
            outcome = self._refusal_of_size(outcome) or outcome
        if isinstance(outcome, EncodedRequest):
            self._backlog.add(outcome)
        self._pending.put_nowait((frame.id, outcome))

    async def _encode(self, frame: Frame) -> EncodedRequest:
        expires = None
        if frame.max_age_seconds is not None:
            max_age = checks.number("max_age_seconds", frame.max_age_seconds, 0)
            expires = checks.number("captured_at", frame.captured_at) + max_age
            if expires <= time.monotonic():
                return EncodedRequest(POSTPROCESS, b"", expires=expires)
        query, label = self._query_for(frame), label_of(frame.id)
        request = await encode_frame(
            self._session, query, frame.inputs, frame.image_sizes, label, reuses_inputs=True
        )
        request.expires = expires
        return request

    def _refusal_of_size(self, request: EncodedRequest) -> Answer | None:
        """gRPC would end the whole call for it."""
        limit = self._session.info.latest.max_message_bytes
        size = len(request.body) + (0 if request.expires is None else AGE_LIMIT_BYTES)
        if not limit or size <= limit:
            return None
        message = (
            f"the request has {size} bytes, above the server's limit of {limit} ({SIZE_FLAGS}); "
            "send fewer images at a time"
        )
        return Answer(grpc.StatusCode.RESOURCE_EXHAUSTED, message=message)

    async def _receive(self, request: EncodedRequest) -> Answer:
        while not isinstance(reply := await self._next_reply(request), bytes):
            self._call.cancel()
            self._call = None
            self._session.check_open()
            if reply is not None or not self._is_moving:
                if reply and reply.details() == _MASKED:
                    reply = await self._refusal_of_call(request)
                await self._waiting.sleep(self._backlog.pause_after(reply))
        self._backlog.answered()
        if time.monotonic() > self._move_at:
            # The call answers what it has been sent and ends. The balancer then places the next one.
            self._move_at, self._is_moving = math.inf, True
            self._backlog.next_outbox()
        answer = await self._session.read_answer(request, reply)
        answer.was_dropped = (
            request.expires is not None and answer.status is grpc.StatusCode.DEADLINE_EXCEEDED
        )
        return answer

    async def _next_reply(self, oldest: EncodedRequest) -> Reply:
        if not self._call:
            self._call = self._open(oldest, self._backlog.next_outbox())
            is_replicated = self._session.settings.endpoint.target.replicated
            age = self._session.info.latest.connection_age_seconds
            self._move_at = time.monotonic() + (age or (_DEFAULT_CALL_AGE_S if is_replicated else math.inf))
            self._is_moving = False
        reply: Reply = await self._call.next_reply()
        return reply

    def _open(self, oldest: EncodedRequest, outbox: Any, timeout: float | None = None) -> Any:
        metadata = self._session.settings.endpoint.metadata(oldest.body)
        try:
            start = partial(self._session.calls.stream, metadata=metadata, timeout=timeout)
            return self._waiting.StreamCall(start, outbox)
        except CLOSED_CHANNEL:
            self._session.check_open()
            raise

    async def _refusal_of_call(self, oldest: EncodedRequest) -> Any:
        """The status that was masked, if the server still gives it: that of a call which writes nothing."""
        outbox = self._waiting.Queue()
        outbox.put_nowait(None)
        call = self._open(oldest, outbox, self._session.settings.timeout)
        try:
            return await call.next_reply()
        finally:
            call.cancel()
