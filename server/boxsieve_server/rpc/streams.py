"""A stream of requests, each answered in order. A bad one gets an error reply, and the stream goes on."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import grpc

from boxsieve_server.admission.budget import Share
from boxsieve_server.admission.lateness import Lateness
from boxsieve_server.errors import Dropped, NotServing, OverLimit
from boxsieve_server.rpc.calls import REPLY_COPIES, Call, Method
from boxsieve_server.rpc.dispatcher import Dispatcher, Endpoint
from boxsieve_server.rpc.reports import RequestRecord
from boxsieve_server.scheduling.computations import Computation

Refusal: TypeAlias = Callable[[str, grpc.StatusCode, str], bytes]
"""Serializes a stream's error reply from a request's id, a code and a message."""


def stream_method(dispatcher: Dispatcher, endpoint: Endpoint, refusal: Refusal) -> Method:
    async def serve(call: Call) -> None:
        with dispatcher.admission.admitted(dispatcher.admission.streams):
            await _Stream(dispatcher, endpoint, refusal, call).serve()

    return Method(serve, streams=True, most_bytes=dispatcher.settings.largest_request)


@dataclass(slots=True)
class _Frame:
    """`reply` is None while its job is with the batcher, which will give the `answer`."""

    record: RequestRecord
    share: Share
    reply: bytes | None = None
    job: Computation | None = None
    answer: asyncio.Future[bytes] | None = None


class _Stream:
    """One task reads frames, at most a window ahead, while another writes their answers."""

    def __init__(self, dispatcher: Dispatcher, endpoint: Endpoint, refusal: Refusal, call: Call) -> None:
        self._dispatcher, self._endpoint, self._refusal, self._call = dispatcher, endpoint, refusal, call
        self._budget, self._reporter = dispatcher.budget, dispatcher.reporter
        self._frames: deque[_Frame] = deque()
        self._frame_came, self._frame_left = asyncio.Event(), asyncio.Event()
        self._lateness = Lateness()

    async def serve(self) -> None:
        admission = self._dispatcher.admission
        reader = asyncio.create_task(self._read_frames())
        reader.add_done_callback(lambda _: self._frame_came.set())

        def stop_reading(_: object) -> None:
            reader.cancel()

        admission.closed.add_done_callback(stop_reading)
        try:
            await self._write_answers(reader)
            if reader.cancelled():
                admission.check_open()
            reader.result()
        except asyncio.CancelledError as error:
            for frame in self._frames:
                if frame.reply is None:
                    self._reporter.failed(frame.record, error)
            raise
        finally:
            admission.closed.remove_done_callback(stop_reading)
            if not reader.cancel() and not reader.cancelled():
                reader.exception()  # Otherwise asyncio logs the second of two failures.
            while self._frames:
                frame = self._frames.popleft()
                self._budget.resize(frame.share, 0)
                if frame.answer:
                    frame.job = None
                    self._dispatcher.batcher.withdraw(frame.answer)

    async def _read_frames(self) -> None:
        size = self._call.stated_size()
        while await self._read_frame(size):
            size = None  # Nothing is reserved for later frames, which may never come.
            self._frame_came.set()
            while self._frames and not self._may_read_ahead():
                self._frame_left.clear()
                await self._frame_left.wait()

    async def _until_oldest(self) -> None:
        """Only the oldest frame may reserve memory, or it could wait for what those behind it hold."""
        while self._frames:
            self._frame_left.clear()
            await self._frame_left.wait()

    def _may_read_ahead(self) -> bool:
        """Only into the first half of the budget, and the more a stream holds, the sooner it stops."""
        held = sum([frame.share.size for frame in self._frames])
        has_room = self._budget.held + 8 * held <= self._budget.limit // 2
        return has_room and len(self._frames) < self._dispatcher.settings.stream_window

    async def _read_frame(self, stated_size: int | None) -> bool:
        share = Share()
        try:
            await self._budget.reserve(share, stated_size or 0)
            if (body := await self._call.read(share, stated_size, may_idle=not share.is_reserved)) is None:
                return False
            self._frames.append(await self._start(body, share))
        except BaseException:
            self._budget.resize(share, 0)
            raise
        return True

    async def _start(self, body: bytes, share: Share) -> _Frame:
        dispatcher, call = self._dispatcher, self._call.record
        frame = _Frame(RequestRecord(call.method, call.context, call.metadata), share)
        try:
            job = await dispatcher.decode(self._endpoint, frame.record, body, share, self._until_oldest)
            if job.sent_at is not None:
                job.max_queue_seconds -= self._lateness.of_frame(job.sent_at)
                if job.max_queue_seconds <= 0:
                    raise Dropped
            if reply := dispatcher.batcher.answer_inline(job):
                self._answered(frame, reply)
            else:
                frame.job, frame.answer = job, dispatcher.submit(job, frame.record)
                frame.answer.add_done_callback(lambda answer: self._on_answer(frame, answer))
        except OverLimit:  # The stream ends, so that its client sends the frame again.
            raise
        except Exception as error:
            self._refuse(frame, error)
        return frame

    def _on_answer(self, frame: _Frame, answer: asyncio.Future[bytes]) -> None:
        """A reply counts from when it is made, however many are ahead of it."""
        if frame.job and not answer.cancelled() and not answer.exception():
            self._answered(frame, answer.result())

    def _answered(self, frame: _Frame, reply: bytes) -> None:
        if frame.reply is None:
            self._reporter.succeeded(frame.record)
            self._keep_only(frame, reply)

    def _refuse(self, frame: _Frame, error: Exception) -> None:
        request_id = frame.record.id
        code, message, _ = self._reporter.failed(frame.record, error)
        self._keep_only(frame, self._refusal(request_id, code, message))

    def _keep_only(self, frame: _Frame, reply: bytes) -> None:
        frame.reply, frame.job, frame.answer = reply, None, None
        self._budget.resize(frame.share, REPLY_COPIES * len(reply))

    async def _write_answers(self, reader: asyncio.Task[None]) -> None:
        while self._frames or not reader.done():
            if self._frames:
                await self._call.write(await self._reply_to(self._frames[0]), self._frames[0].share)
                self._frames.popleft()
                self._frame_left.set()
            else:
                self._frame_came.clear()
                await self._frame_came.wait()

    async def _reply_to(self, frame: _Frame) -> bytes:
        try:
            if frame.job and frame.answer:
                reply = await self._dispatcher.finish(frame.job, frame.answer, frame.record, frame.share)
                self._answered(frame, reply)
        except NotServing:  # The stream ends, so that its client sends the frame to another replica.
            raise
        except Exception as error:
            self._refuse(frame, error)
        assert frame.reply is not None
        return frame.reply
