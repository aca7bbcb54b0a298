"""A stream of requests, each answered in order. A bad one gets an error reply, and the stream goes on."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

import grpc

from boxsieve_server.admission.budget import Ticket
from boxsieve_server.admission.control import RESERVATION_SECONDS
from boxsieve_server.admission.lateness import Lateness
from boxsieve_server.errors import Dropped, Expired, NotServing
from boxsieve_server.rpc.dispatcher import WATCH_SECONDS, Context, Dispatcher, Endpoint, Handler, stated_size
from boxsieve_server.rpc.reports import RequestRecord

Refusal: TypeAlias = Callable[[str, grpc.StatusCode, str], bytes]
"""Serializes a stream's error reply from a request's id, a code and a message."""

# One stream reads no further while it holds this much of the byte budget.
_GREATEST_SHARE = 1 / 8


def stream_handler(dispatcher: Dispatcher, endpoint: Endpoint, refusal: Refusal) -> Handler:
    async def handle(_: object, context: Context) -> None:
        try:
            with dispatcher.admission.admitted(dispatcher.admission.streams):
                await _Stream(dispatcher, endpoint, refusal, context).serve()
        except Exception as error:
            await dispatcher.refuse(RequestRecord(endpoint.name, context), error)

    return grpc.stream_stream_rpc_method_handler(handle)


@dataclass(slots=True)
class _Frame:
    """`outcome` is its reply or its error, or the future of one of those."""

    record: RequestRecord
    outcome: bytes | Exception | asyncio.Future[bytes]
    ticket: Ticket
    likely_reply_bytes: int = 0

    def settle_by(self, answer: asyncio.Future[bytes]) -> None:
        if not answer.cancelled():
            self.settle(answer.exception() or answer.result())

    def settle(self, outcome: bytes | BaseException) -> None:
        """From now on it holds only its reply."""
        self.likely_reply_bytes = 0
        if self.ticket.size:
            self.ticket.resize(len(outcome) if isinstance(outcome, bytes) else 0)


class _Stream:
    """One task reads frames, at most a window ahead, while another writes their answers."""

    def __init__(
        self, dispatcher: Dispatcher, endpoint: Endpoint, refusal: Refusal, context: Context
    ) -> None:
        self._dispatcher, self._endpoint, self._refusal, self._context = (
            dispatcher,
            endpoint,
            refusal,
            context,
        )
        self._frames: deque[_Frame] = deque()
        self._frame_came, self._frame_left = asyncio.Event(), asyncio.Event()
        self._lateness = Lateness()
        self._reservation: Ticket | None = None
        self._reading_since = self._writing_since = math.inf

    async def serve(self) -> None:
        closed = self._dispatcher.admission.closed
        reader = asyncio.create_task(self._read_frames())
        writer = asyncio.create_task(self._write_answers(reader))
        reader.add_done_callback(lambda _: self._frame_came.set())

        def stop_reading(_: object) -> None:
            reader.cancel()

        closed.add_done_callback(stop_reading)
        try:
            while not (await asyncio.wait([writer], timeout=WATCH_SECONDS))[0]:
                self._check_stalls()
            writer.result()
            if reader.cancelled():
                self._dispatcher.admission.check_open()
            reader.result()
        except asyncio.CancelledError as error:
            # A frame that is being written has been reported.
            for frame in islice(self._frames, self._writing_since < math.inf, None):
                self._dispatcher.reporter.failed(frame.record, error)
            raise
        finally:
            closed.remove_done_callback(stop_reading)
            for task in (reader, writer):
                if not task.cancel() and not task.cancelled():
                    task.exception()  # Otherwise asyncio logs the second of two failures.
            while self._frames:
                self._drop(self._frames.popleft())

    def _check_stalls(self) -> None:
        now, patience = time.monotonic(), self._dispatcher.settings.stall_seconds
        if self._reservation and now - self._reading_since > RESERVATION_SECONDS:
            self._reservation.release()
        if now - self._writing_since > patience:
            raise Expired(f"the client took no answer for {patience:g} s (--stall-seconds)")

    async def _read_frames(self) -> None:
        admission, window = self._dispatcher.admission, self._dispatcher.settings.stream_window
        frames, share = self._frames, admission.budget.limit * _GREATEST_SHARE
        admission.check_size(size := stated_size(self._context) or 0)
        while True:
            self._reservation = ticket = await admission.reserve_frame(size)
            self._reading_since, body = time.monotonic(), None
            try:
                body = await self._context.read()
            finally:
                self._reservation = None
                ticket.move(admission.budget, size := len(body) if isinstance(body, bytes) else 0)
            if not isinstance(body, bytes):
                return
            frames.append(self._begin(body, ticket))
            del body
            self._frame_came.set()
            while (
                len(frames) >= window
                or sum([max(f.ticket.size, f.likely_reply_bytes) for f in frames]) > share
            ):
                self._frame_left.clear()
                await self._frame_left.wait()

    def _begin(self, body: bytes, ticket: Ticket) -> _Frame:
        dispatcher = self._dispatcher
        frame = _Frame(RequestRecord(self._endpoint.name, self._context), b"", ticket)
        try:
            computation = dispatcher.read_computation(self._endpoint, frame.record, body)
            if computation.sent_at is not None:
                computation.max_queue_seconds -= self._lateness.of_frame(computation.sent_at)
                if computation.max_queue_seconds <= 0:
                    raise Dropped
            if not (reply := dispatcher.batcher.answer_if_slight(computation)):
                frame.likely_reply_bytes = computation.likely_reply_bytes()
                frame.outcome = answer = dispatcher.start(computation, frame.record, ticket)
                answer.add_done_callback(frame.settle_by)
                return frame
            frame.outcome = reply
        except Exception as error:
            frame.outcome = error
        frame.settle(frame.outcome)
        return frame

    async def _write_answers(self, reader: asyncio.Task[None]) -> None:
        while self._frames or not reader.done():
            if self._frames:
                await self._write_answer(self._frames[0])
                self._drop(self._frames.popleft())
                self._frame_left.set()
            else:
                self._frame_came.clear()
                await self._frame_came.wait()

    async def _write_answer(self, frame: _Frame) -> None:
        try:
            if isinstance(outcome := frame.outcome, Exception):
                raise outcome
            reply = outcome if isinstance(outcome, bytes) else await outcome
        except NotServing:  # The stream ends, so that its client sends the frame to another replica.
            raise
        except Exception as error:
            request_id = frame.record.id
            code, message, _ = self._dispatcher.reporter.failed(frame.record, error)
            reply = self._refusal(request_id, code, message)
        else:
            self._dispatcher.reporter.succeeded(frame.record)
        self._writing_since = time.monotonic()
        await self._context.write(reply)
        self._writing_since = math.inf

    def _drop(self, frame: _Frame) -> None:
        if isinstance(frame.outcome, asyncio.Future):
            self._dispatcher.batcher.withdraw(frame.outcome)
        frame.ticket.release()
