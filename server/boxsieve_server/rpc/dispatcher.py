"""How a request that computes goes from its body, through the batcher, to its reply.

A servicer supplies only the translation of a request into a `Computation`.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from boxsieve.engine import Backend
from boxsieve_server import allocator
from boxsieve_server.admission.budget import NO_MEMORY, Share
from boxsieve_server.admission.control import Admission
from boxsieve_server.admission.pacing import ReadPacer
from boxsieve_server.errors import NeedsMemory, OverLimit
from boxsieve_server.rpc.calls import Call, Method
from boxsieve_server.rpc.parsing import PayloadField, Payloads, detach, is_quick_to_parse, parse, parsed_size
from boxsieve_server.rpc.reports import Reporter, RequestRecord
from boxsieve_server.scheduling.batcher import Batcher
from boxsieve_server.scheduling.computations import Computation

_BRIEF_BYTES = 4 * 2**10  # Beside its tensors. A longer request may list thousands of photos or names.


@dataclass(frozen=True)
class Endpoint:
    """A method that computes."""

    request_type: Any
    translate: Callable[[Any, Payloads], Computation]
    payload_field: PayloadField | None = None


class Dispatcher:
    """Made on the event loop, and shared by the servicers."""

    def __init__(self, admission: Admission, backends: Sequence[Backend], reporter: Reporter) -> None:
        self.admission, self.backends, self.reporter = admission, backends, reporter
        self.settings, self.budget = admission.settings, admission.budget
        self.batcher = Batcher(backends, self.settings, reporter.metrics)
        self._pacer = ReadPacer()
        self._long_decoding, self._slow_decoding = asyncio.Lock(), asyncio.Lock()
        if reporter.metrics:
            reporter.metrics.watch(
                backends,
                unary=admission.requests.in_this_process,
                streams=admission.streams.in_this_process,
                in_flight=lambda: self.budget.held,
                queued=self.batcher.queued_count,
            )

    def unary(self, endpoint: Endpoint) -> Method:
        async def serve(call: Call) -> bytes:
            self._pacer.note_arrival()
            try:
                with self.admission.admitted(self.admission.requests):
                    job = await self.decode(endpoint, call.record, await self._read(call), call.share)
                    reply = self.batcher.answer_inline(job) or await self.finish(
                        job, self.submit(job, call.record), call.record, call.share
                    )
            except asyncio.CancelledError as error:
                self.reporter.failed(call.record, error)
                raise
            self.reporter.succeeded(call.record)
            return reply

        return Method(serve, most_bytes=self.settings.largest_request)

    async def read_request(self, call: Call, message_type: Any) -> Any:
        """Of a call that computes nothing, so a drain does not wait for it."""
        self.admission.check_open()
        return await call.read_request(message_type)

    async def decode(
        self,
        endpoint: Endpoint,
        record: RequestRecord,
        body: bytes,
        share: Share,
        turn: Callable[[], Awaitable[None]] | None = None,
    ) -> Computation:
        """`turn` is awaited before any memory is reserved."""
        began = time.perf_counter()
        self._check_room(share)
        rest, payloads = detach(body, endpoint.payload_field)
        if len(rest) <= _BRIEF_BYTES:
            job = self._translate(endpoint, record, parse(endpoint.request_type, rest), payloads)
        elif is_quick_to_parse(endpoint.request_type, rest):
            async with self._long_decoding, _leaving_equal_time():
                job = self._translate(endpoint, record, parse(endpoint.request_type, rest), payloads)
        else:
            async with self._slow_decoding:
                size = await asyncio.to_thread(parsed_size, endpoint.request_type, rest)
            size += 2 * len(rest)  # Protobuf copies it in and out, with the GIL.
            if turn:
                await turn()
            await self.budget.reserve(share, len(body) + size)
            self.budget.resize(share, len(body) + size)
            async with self._slow_decoding:
                await allocator.prefault(len(rest))
                request = await asyncio.to_thread(parse, endpoint.request_type, rest)
                await allocator.prefault(2 * len(rest))
                async with _leaving_equal_time():
                    job = self._translate(endpoint, record, request, payloads)
            job.decoding_work, job.message_bytes = job.decoding_work + size, len(rest)
        if self.reporter.metrics:
            self.reporter.metrics.record_copy("message", time.perf_counter() - began)
        if job.device is None:  # Host regions are copied in, so they count as the message would.
            self.admission.check_size(job.nbytes)
        job.spare_bytes = self.budget.small
        return job

    def submit(self, job: Computation, record: RequestRecord) -> asyncio.Future[bytes]:
        """A caller must `finish` it, or withdraw it from the batcher."""
        return self.batcher.submit(job, record.context.time_remaining())

    async def finish(
        self, job: Computation, answer: asyncio.Future[bytes], record: RequestRecord, share: Share
    ) -> bytes:
        """The reply. A job that turns out to need much memory is run again, once that is reserved."""
        body_bytes = share.size
        while True:
            try:
                return await answer
            except NeedsMemory as need:
                # With some to spare, it seldom has to ask again.
                job.spare_bytes = max(need.size, min(need.size * 5 // 4, self.budget.most - body_bytes))
            finally:
                self.batcher.withdraw(answer)
            await self.budget.reserve(share, body_bytes + job.spare_bytes)
            answer = self.submit(job, record)

    async def _read(self, call: Call) -> bytes:
        size = call.stated_size()
        await self.budget.reserve(call.share, size or 0)
        await self._pacer.wait_to_read()
        body = await call.read_only_body(size)
        self._pacer.body_bytes = len(body)
        return body

    def _check_room(self, share: Share) -> None:
        if share.size > self.budget.small and self.budget.has_no_room_for(share):
            raise OverLimit(NO_MEMORY)

    def _translate(
        self, endpoint: Endpoint, record: RequestRecord, request: Any, payloads: Payloads
    ) -> Computation:
        record.id = getattr(request, "id", "")
        job = endpoint.translate(request, payloads)
        record.model = job.model
        return job


@asynccontextmanager
async def _leaving_equal_time() -> AsyncIterator[None]:
    """Others get the event loop for as long as the block had it."""
    began = time.perf_counter()
    try:
        yield
    finally:
        await asyncio.sleep(time.perf_counter() - began)
