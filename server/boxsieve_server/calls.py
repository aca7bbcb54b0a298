"""How any servicer's compute calls pass through admission and the batcher.

A servicer supplies only the translation of a request into a `Job`. Handlers take and return bytes, so
that a message that does not parse is the caller's error and does not end a stream.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import grpc
from google.protobuf.message import DecodeError

from boxsieve import InvalidInput, checks
from boxsieve_protos.rpc import REQUEST_BYTES_KEY
from boxsieve_server.admission import Admission, Ticket
from boxsieve_server.batcher import Batcher
from boxsieve_server.jobs import Job
from boxsieve_server.status import status_of

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"
Refusal: TypeAlias = Callable[[str, grpc.StatusCode, str], bytes]
"""Serializes a stream's error reply from a request's id, a code and a message."""

# Room kept for a body that has not come by then is given to others, so that idle calls starve nobody.
_RESERVATION_SECONDS = 5.0


async def abort(context: Context, error: Exception) -> NoReturn:
    await context.abort(*status_of(error))


def _parse(message_type: Any, body: bytes) -> Any:
    try:
        return message_type.FromString(body)
    except DecodeError:
        raise InvalidInput(f"the request is not a valid {message_type.DESCRIPTOR.full_name}") from None


def _stated_size(context: Context) -> int | None:
    for key, value in context.invocation_metadata() or ():
        if key == REQUEST_BYTES_KEY:
            if not (value.isascii() and value.isdigit() and len(value) < 20):
                raise checks.refuse(f"the metadata {REQUEST_BYTES_KEY}", "a number of bytes", value)
            return int(value)
    return None


@dataclass(frozen=True)
class Calls:
    admission: Admission
    batcher: Batcher
    stream_window: int

    def unary(self, message_type: Any, to_job: Callable[[Any], Job]) -> Handler:
        """Registered as client-streaming, the same on the wire, so that gRPC leaves the body unread."""

        async def handle(_: object, context: Context) -> bytes:
            try:
                with self.admission.seated(self.admission.requests):
                    return await self._answer(context, message_type, to_job)
            except Exception as error:
                await abort(context, error)

        return grpc.stream_unary_rpc_method_handler(handle)

    def stream(self, message_type: Any, to_job: Callable[[Any], Job], refusal: Refusal) -> Handler:
        """`message_type` has a field `id`."""

        async def handle(_: object, context: Context) -> None:
            try:
                with self.admission.seated(self.admission.streams):
                    await _Stream(self, context, message_type, to_job, refusal).serve()
            except Exception as error:
                await abort(context, error)

        return grpc.stream_stream_rpc_method_handler(handle)

    async def read_request(self, context: Context, message_type: Any) -> Any:
        """The request of a call that computes nothing. Its handler is registered as client-streaming."""
        with self.admission.seated(self.admission.requests):
            ticket = await self.admission.reserve(_stated_size(context))
            try:
                return await _read_only_request(context, ticket, message_type)
            finally:
                ticket.release()

    async def _answer(self, context: Context, message_type: Any, to_job: Callable[[Any], Job]) -> bytes:
        ticket = await self.admission.reserve(_stated_size(context))
        try:
            answer = self.submit(to_job(await _read_only_request(context, ticket, message_type)), context)
            try:
                return await answer
            except asyncio.CancelledError:
                self.batcher.withdraw(answer)
                raise
        finally:
            ticket.release()

    def submit(self, job: Job, context: Context) -> asyncio.Future[bytes]:
        if job.device is None:  # Host regions are copied in, so they count as the message would.
            self.admission.check_size(job.nbytes)
        return self.batcher.submit(job, context.time_remaining())


async def _read(context: Context, ticket: Ticket) -> bytes | None:
    """The next body, charged to the ticket, or None once the client has sent its last."""
    lapse = asyncio.get_running_loop().call_later(_RESERVATION_SECONDS, ticket.release)
    try:
        body = await context.read()
    finally:
        lapse.cancel()
    if not isinstance(body, bytes):
        return None
    ticket.resize(len(body))
    return body


async def _read_only_request(context: Context, ticket: Ticket, message_type: Any) -> Any:
    body = await _read(context, ticket)
    if body is None:
        raise InvalidInput("the call ended without a request")
    return _parse(message_type, body)


@dataclass(slots=True)
class _Frame:
    id: str
    answer: asyncio.Future[bytes]
    ticket: Ticket


class _Stream:
    """One task reads frames, at most a window ahead, while the handler writes their answers in order."""

    def __init__(
        self,
        calls: Calls,
        context: Context,
        message_type: Any,
        to_job: Callable[[Any], Job],
        refusal: Refusal,
    ) -> None:
        self._calls, self._context = calls, context
        self._message_type, self._to_job, self._refusal = message_type, to_job, refusal
        self._window = asyncio.Semaphore(calls.stream_window)
        self._frames: asyncio.Queue[_Frame | None] = asyncio.Queue()

    async def serve(self) -> None:
        admission = self._calls.admission
        reader = asyncio.create_task(self._read_frames())
        reader.add_done_callback(lambda _: self._frames.put_nowait(None))

        def stop_reading(_: object) -> None:
            reader.cancel()

        admission.closed.add_done_callback(stop_reading)
        try:
            while frame := await self._frames.get():
                await self._write_answer(frame)
                del frame  # Not to be held while the stream is idle.
            if reader.cancelled():
                admission.check_open()
            reader.result()
        finally:
            admission.closed.remove_done_callback(stop_reading)
            reader.cancel()
            while not self._frames.empty():
                if frame := self._frames.get_nowait():
                    self._drop(frame)

    async def _read_frames(self) -> None:
        # A stream's frames are mostly alike, so each is expected to be as large as the one before.
        expected_size = _stated_size(self._context) or 0
        while True:
            await self._window.acquire()
            ticket = await self._calls.admission.reserve(expected_size)
            body = None
            try:
                body = await _read(self._context, ticket)
            finally:
                if body is None:
                    ticket.release()
            if body is None:
                return
            expected_size = len(body)
            self._frames.put_nowait(self._start(body, ticket))
            del body  # Likewise.

    def _start(self, body: bytes, ticket: Ticket) -> _Frame:
        request_id = ""
        try:
            request = _parse(self._message_type, body)
            request_id = request.id
            answer = self._calls.submit(self._to_job(request), self._context)
        except Exception as error:
            answer = asyncio.get_running_loop().create_future()
            answer.set_result(self._refusal(request_id, *status_of(error)))
        return _Frame(request_id, answer, ticket)

    async def _write_answer(self, frame: _Frame) -> None:
        try:
            try:
                reply = await frame.answer
            except Exception as error:
                reply = self._refusal(frame.id, *status_of(error))
            frame.ticket.resize(len(reply))
            await self._context.write(reply)
        finally:
            self._drop(frame)
        self._window.release()

    def _drop(self, frame: _Frame) -> None:
        self._calls.batcher.withdraw(frame.answer)
        frame.ticket.release()
