"""How any servicer's calls pass through admission and the batcher.

A servicer supplies only the translation of a request into a `Job`. Handlers take and return bytes, so
that a message that does not parse is the caller's error and does not end a stream.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

import grpc

from boxsieve import InvalidInput, checks
from boxsieve_protos.rpc import REQUEST_BYTES_KEY
from boxsieve_server.admission import RESERVATION_SECONDS, Admission
from boxsieve_server.batcher import Batcher
from boxsieve_server.budget import Ticket
from boxsieve_server.errors import Expired
from boxsieve_server.jobs import Job
from boxsieve_server.parsing import PayloadField, Payloads, parse
from boxsieve_server.reports import Reporter, Visit
from boxsieve_server.settings import Settings
from boxsieve_server.turns import Turns

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"

# A call that gRPC has ended reads as one that sent nothing, and its handler is cancelled a moment later.
_CANCELLATION_SECONDS = 0.05


@dataclass(frozen=True)
class Method:
    """A method that computes. `name` is its label in the metrics and the log."""

    name: str
    request_type: Any
    to_job: Callable[[Any, Payloads], Job]
    payload_field: PayloadField | None = None


def stated_size(context: Context) -> int | None:
    for key, value in context.invocation_metadata() or ():
        if key == REQUEST_BYTES_KEY:
            if not (value.isascii() and value.isdigit() and len(value) < 20):
                raise checks.refuse(f"the metadata {REQUEST_BYTES_KEY}", "a number of bytes", value)
            return int(value)
    return None


@dataclass(frozen=True)
class Calls:
    settings: Settings
    admission: Admission
    batcher: Batcher
    reporter: Reporter
    _turns: Turns = field(default_factory=Turns)

    def unary(self, method: Method) -> Handler:
        """Registered as client-streaming, the same on the wire, so that gRPC leaves the body unread."""

        async def handle(_: object, context: Context) -> bytes:
            self._turns.note_arrival()
            visit = Visit(method.name, context)
            try:
                with self.admission.seated(self.admission.requests):
                    reply = await self._answer(method, visit)
            except asyncio.CancelledError as error:
                self.reporter.failed(visit, error)
                raise
            except Exception as error:
                await self.refuse(visit, error)
            self.reporter.succeeded(visit)
            return reply

        return grpc.stream_unary_rpc_method_handler(handle)

    async def refuse(self, visit: Visit, error: Exception) -> NoReturn:
        context: Context = visit.context
        try:
            await context.abort(*self.reporter.failed(visit, error))
        except grpc.aio.InternalError:  # The caller has gone.
            raise asyncio.CancelledError from None

    async def read_request(self, context: Context, message_type: Any) -> Any:
        """The request of a call that computes nothing. Its handler is registered as client-streaming."""
        with self.admission.seated(self.admission.requests):
            ticket = await self.admission.reserve(stated_size(context))
            try:
                return parse(message_type, await self._read_only_body(context, ticket))[0]
            finally:
                ticket.release()

    def read_job(self, method: Method, visit: Visit, body: bytes) -> Job:
        began = time.perf_counter()
        request, payloads = parse(method.request_type, body, method.payload_field)
        visit.id = getattr(request, "id", "")
        job = method.to_job(request, payloads)
        if self.reporter.metrics:
            self.reporter.metrics.record_copy("message", time.perf_counter() - began)
        if job.device is None:  # Host regions are copied in, so they count as the message would.
            self.admission.check_size(job.nbytes)
        return job

    def start(self, job: Job, visit: Visit, ticket: Ticket) -> asyncio.Future[bytes]:
        """The reply, to come. A caller that stops waiting must withdraw it from the batcher."""
        job.on_long = lambda: ticket.move_if_room(self.admission.long_jobs)
        return self.batcher.submit(job, visit.context.time_remaining())

    async def _answer(self, method: Method, visit: Visit) -> bytes:
        ticket = await self.admission.reserve(stated_size(visit.context))
        try:
            await self._turns.wait_to_read()
            job = self.read_job(method, visit, await self._read_only_body(visit.context, ticket))
            answer = self.start(job, visit, ticket)
            try:
                return await answer
            except asyncio.CancelledError:
                self.batcher.withdraw(answer)
                raise
        finally:
            ticket.release()

    async def _read_only_body(self, context: Context, ticket: Ticket) -> bytes:
        patience = self.settings.stall_seconds
        lapse = asyncio.get_running_loop().call_later(RESERVATION_SECONDS, ticket.release)
        try:
            async with asyncio.timeout(patience):
                body = await context.read()
        except TimeoutError:
            raise Expired(f"the request did not arrive within {patience:g} s (--stall-seconds)") from None
        finally:
            lapse.cancel()
        if not isinstance(body, bytes):
            ticket.release()
            await asyncio.sleep(_CANCELLATION_SECONDS)
            raise InvalidInput("the call ended without a request")
        ticket.resize(len(body))
        self._turns.body_bytes = len(body)
        return body
