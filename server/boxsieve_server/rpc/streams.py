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

from boxsieve_server.admission.budget import Budget, Ticket
from boxsieve_server.admission.control import RESERVATION_SECONDS
from boxsieve_server.errors import Expired, NotServing
from boxsieve_server.rpc.dispatcher import Context, Dispatcher, Endpoint, Handler, stated_size
from boxsieve_server.rpc.reports import RequestRecord

Refusal: TypeAlias = Callable[[str, grpc.StatusCode, str], bytes]
"""Serializes a stream's error reply from a request's id, a code and a message."""

# One stream reads no further while it holds this much of the byte budget.
_GREATEST_SHARE = 1 / 8
# Stalls are looked for this often, since a timer for every read and write would slow small frames.
_WATCH_SECONDS = 0.5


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
    record: RequestRecord
    answer: asyncio.Future[bytes]
    ticket: Ticket
    budget: Budget
    likely_reply_bytes: int

    @property
    def weight(self) -> int:
        return self.ticket.size if self.answer.done() else max(self.ticket.size, self.likely_reply_bytes)

    def shrink_to_reply(self, answer: asyncio.Future[bytes]) -> None:
        if self.ticket.size and not answer.cancelled():
            self.ticket.move(self.budget, 0 if answer.exception() else len(answer.result()))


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
            while not (await asyncio.wait([writer], timeout=_WATCH_SECONDS))[0]:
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
        share = admission.budget.limit * _GREATEST_SHARE
        admission.check_size(first_size := stated_size(self._context) or 0)
        ticket = await admission.reserve_frame(first_size)
        while (size := await self._read_frame(ticket)) is not None:
            while len(self._frames) >= window or sum([each.weight for each in self._frames]) > share:
                self._frame_left.clear()
                await self._frame_left.wait()
            ticket = await admission.reserve_frame(size)

    async def _read_frame(self, ticket: Ticket) -> int | None:
        """Start the next frame and return its size, or None once the client has sent its last."""
        self._reservation, self._reading_since = ticket, time.monotonic()
        body = None
        try:
            body = await self._context.read()
        finally:
            self._reservation = None
            ticket.move(self._dispatcher.admission.budget, len(body) if isinstance(body, bytes) else 0)
        if not isinstance(body, bytes):
            return None
        record, likely_reply_bytes = RequestRecord(self._endpoint.name, self._context), 0
        try:
            computation = self._dispatcher.read_computation(self._endpoint, record, body)
            if reply := self._dispatcher.batcher.answer_if_slight(computation):
                answer = asyncio.get_running_loop().create_future()
                answer.set_result(reply)
            else:
                likely_reply_bytes = computation.likely_reply_bytes()
                answer = self._dispatcher.start(computation, record, ticket)
        except Exception as error:
            answer = asyncio.get_running_loop().create_future()
            answer.set_exception(error)
        frame = _Frame(record, answer, ticket, self._dispatcher.admission.budget, likely_reply_bytes)
        answer.add_done_callback(frame.shrink_to_reply)
        self._frames.append(frame)
        self._frame_came.set()
        return len(body)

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
            reply = await frame.answer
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
        self._dispatcher.batcher.withdraw(frame.answer)
        frame.ticket.release()
