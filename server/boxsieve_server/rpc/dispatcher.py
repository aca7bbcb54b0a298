"""How any servicer's calls pass through admission and the batcher.

A servicer supplies only the translation of a request into a `Computation`. Handlers take and return bytes, so
that a message that does not parse is the caller's error and does not end a stream.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import grpc

from boxsieve import InvalidInput
from boxsieve.engine import Backend, checks
from boxsieve_protos.rpc import REQUEST_BYTES_KEY
from boxsieve_server.admission.budget import Ticket
from boxsieve_server.admission.control import RESERVATION_SECONDS, Admission
from boxsieve_server.admission.pacing import ReadPacer
from boxsieve_server.config.settings import Settings
from boxsieve_server.counters import SharedCounters
from boxsieve_server.errors import Expired
from boxsieve_server.rpc.parsing import PayloadField, Payloads, parse
from boxsieve_server.rpc.reports import Reporter, RequestRecord
from boxsieve_server.scheduling.batcher import Batcher
from boxsieve_server.scheduling.computations import Computation

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"

# A call that gRPC has ended reads as one that sent nothing, and its handler is cancelled a moment later.
_CANCELLATION_SECONDS = 0.05
# Stalls are looked for this often, since a timer for every read and write would slow small frames.
WATCH_SECONDS = 0.5


@dataclass(frozen=True)
class Endpoint:
    """A method that computes. `name` is its label in the metrics and the log."""

    name: str
    request_type: Any
    translate: Callable[[Any, Payloads], Computation]
    payload_field: PayloadField | None = None


def stated_size(context: Context) -> int | None:
    for key, value in context.invocation_metadata() or ():
        if key == REQUEST_BYTES_KEY:
            if not (value.isascii() and value.isdigit() and len(value) < 20):
                raise checks.refuse(f"the metadata {REQUEST_BYTES_KEY}", "a number of bytes", value)
            return int(value)
    return None


class Dispatcher:
    """Made on the event loop, and shared by the servicers."""

    def __init__(
        self, settings: Settings, backends: Sequence[Backend], reporter: Reporter, counters: SharedCounters
    ) -> None:
        self.settings, self.backends, self.reporter = settings, backends, reporter
        self.admission = admission = Admission(settings, counters)
        self.batcher = Batcher(backends, settings, reporter.metrics)
        self._pacer = ReadPacer()
        self._reading: dict[asyncio.Task[Any], tuple[float, Ticket]] = {}
        self._watch_reads()
        if reporter.metrics:
            reporter.metrics.watch(
                backends,
                unary=lambda: admission.requests.taken,
                streams=lambda: admission.streams.taken,
                in_flight=admission.held_bytes,
                queued=self.batcher.queued_count,
            )

    def unary(self, endpoint: Endpoint) -> Handler:
        """Registered as client-streaming, the same on the wire, so that gRPC leaves the body unread."""

        async def handle(_: object, context: Context) -> bytes:
            self._pacer.note_arrival()
            record = RequestRecord(endpoint.name, context)
            try:
                with self.admission.admitted(self.admission.requests):
                    reply = await self._answer(endpoint, record)
            except asyncio.CancelledError as error:
                self.reporter.failed(record, error)
                raise
            except Exception as error:
                await self.refuse(record, error)
            self.reporter.succeeded(record)
            self.admission.note_reply()
            return reply

        return grpc.stream_unary_rpc_method_handler(handle)

    async def refuse(self, record: RequestRecord, error: Exception) -> NoReturn:
        context: Context = record.context
        try:
            await context.abort(*self.reporter.failed(record, error))
        except grpc.aio.InternalError:  # The caller has gone.
            raise asyncio.CancelledError from None

    async def read_request(self, context: Context, message_type: Any) -> Any:
        """The request of a call that computes nothing. Its handler is registered as client-streaming."""
        with self.admission.admitted(self.admission.requests):
            ticket = await self.admission.reserve(stated_size(context))
            try:
                return parse(message_type, await self._read_only_body(context, ticket))[0]
            finally:
                ticket.release()

    def read_computation(self, endpoint: Endpoint, record: RequestRecord, body: bytes) -> Computation:
        began = time.perf_counter()
        request, payloads = parse(endpoint.request_type, body, endpoint.payload_field)
        record.id = getattr(request, "id", "")
        computation = endpoint.translate(request, payloads)
        record.model = computation.model
        if self.reporter.metrics:
            self.reporter.metrics.record_copy("message", time.perf_counter() - began)
        if computation.device is None:  # Host regions are copied in, so they count as the message would.
            self.admission.check_size(computation.nbytes)
        return computation

    def start(self, computation: Computation, record: RequestRecord, ticket: Ticket) -> asyncio.Future[bytes]:
        """The reply, to come. A caller that stops waiting must withdraw it from the batcher."""
        computation.on_long = lambda: self.admission.count_as_long(ticket)
        return self.batcher.submit(computation, record.context.time_remaining())

    async def _answer(self, endpoint: Endpoint, record: RequestRecord) -> bytes:
        ticket = await self.admission.reserve(stated_size(record.context))
        try:
            await self._pacer.wait_to_read()
            computation = self.read_computation(
                endpoint, record, await self._read_only_body(record.context, ticket)
            )
            if reply := self.batcher.answer_if_slight(computation):
                return reply
            answer = self.start(computation, record, ticket)
            try:
                return await answer
            except asyncio.CancelledError:
                self.batcher.withdraw(answer)
                raise
        finally:
            ticket.release()

    def _watch_reads(self) -> None:
        asyncio.get_running_loop().call_later(WATCH_SECONDS, self._watch_reads)
        now = time.monotonic()
        for task, (since, ticket) in list(self._reading.items()):
            if now - since > RESERVATION_SECONDS:
                ticket.release()
            if now - since > self.settings.stall_seconds:
                del self._reading[task]
                task.cancel()

    async def _read_only_body(self, context: Context, ticket: Ticket) -> bytes:
        task: Any = asyncio.current_task()
        self._reading[task] = time.monotonic(), ticket
        try:
            body = await context.read()
        except asyncio.CancelledError:
            if task in self._reading or task.uncancel():
                raise
            patience = self.settings.stall_seconds
            raise Expired(f"the request did not arrive within {patience:g} s (--stall-seconds)") from None
        finally:
            self._reading.pop(task, None)
        if not isinstance(body, bytes):
            ticket.release()
            await asyncio.sleep(_CANCELLATION_SECONDS)
            raise InvalidInput("the call ended without a request")
        ticket.move(self.admission.budget, len(body))
        self._pacer.body_bytes = len(body)
        return body
