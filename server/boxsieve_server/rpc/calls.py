"""The one way in and out for every method of every service, where bodies and replies are counted.

Methods take and return bytes, so that a message that does not parse is the caller's error and does not end a
stream. To gRPC each is client-streaming, which is the same on the wire, so that it reads nothing unasked.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import grpc

from boxsieve import InvalidInput
from boxsieve.engine import checks
from boxsieve_protos.rpc import AGE_LIMIT_BYTES, REQUEST_BYTES_KEY
from boxsieve_server import allocator
from boxsieve_server.admission import sockets
from boxsieve_server.admission.budget import Share
from boxsieve_server.admission.control import Admission
from boxsieve_server.admission.copying import read_body
from boxsieve_server.admission.transfers import Transfer, above_limit
from boxsieve_server.errors import TooLarge
from boxsieve_server.rpc.parsing import parse
from boxsieve_server.rpc.reports import Reporter, RequestRecord

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"

REPLY_COPIES = 2  # gRPC makes its own, and keeps both until the reply has left.
_PLAIN_BYTES = 64 * 2**10
_MOMENT_SECONDS = 0.05


class Method(NamedTuple):
    """`serve` returns the reply, or writes its replies if the method streams them.

    `most_bytes` limits each request. The default is for those that carry no tensors.
    """

    serve: Callable[["Call"], Awaitable[Any]]
    streams: bool = False
    most_bytes: int = _PLAIN_BYTES


def service_handler(
    service: str, methods: Mapping[str, Method], admission: Admission, reporter: Reporter
) -> grpc.GenericRpcHandler:
    def handler(name: str, method: Method) -> Handler:
        async def handle(_: object, context: Context) -> Any:
            record = RequestRecord(name, context, context.invocation_metadata() or ())
            return await Call(record, method, admission, reporter).serve()

        if method.streams:
            return grpc.stream_stream_rpc_method_handler(handle)
        return grpc.stream_unary_rpc_method_handler(handle)

    return grpc.method_handlers_generic_handler(service, {key: handler(key, methods[key]) for key in methods})


class Call:
    """`share` is released when the call ends. A stream of frames has one more for each."""

    def __init__(
        self, record: RequestRecord, method: Method, admission: Admission, reporter: Reporter
    ) -> None:
        self.record, self.share = record, Share()
        self._context: Context = record.context
        self._method, self._admission, self._reporter = method, admission, reporter
        self._address = sockets.address_of(self._context.peer())
        self._connection = admission.transfers.connection(self._address)
        self._ending: asyncio.Task[None] | None = None
        self._write: Transfer | None = None

    async def serve(self) -> Any:
        self._connection.call_count += 1
        self._admission.calls_by_method[self.record.method] += 1
        task: Any = asyncio.current_task()  # It goes on to send a unary reply.
        task.add_done_callback(self._release)
        try:
            if self._method.most_bytes <= _PLAIN_BYTES:
                self._admission.check_plain_calls(self.record.method)
            reply = await self._method.serve(self)
        except asyncio.CancelledError:
            self._drop_unread()
            raise
        except Exception as error:
            self._drop_unread()
            if not (self._ending or isinstance(error, grpc.aio.InternalError)):
                with suppress(grpc.aio.InternalError):
                    await self._context.abort(*self._reporter.failed(self.record, error))
            raise asyncio.CancelledError from None  # The caller has gone, or has been told.
        if reply is not None:
            await self._begin_write(reply, self.share)
        return reply

    def stated_size(self) -> int | None:
        """Of the first body."""
        for key, value in self.record.metadata:
            if key == REQUEST_BYTES_KEY:
                if not (value.isascii() and value.isdigit() and len(value) < 20):
                    raise checks.refuse(f"the metadata {REQUEST_BYTES_KEY}", "a number of bytes", value)
                self._admission.check_size(size := int(value))
                return size
        return None

    async def read(
        self, share: Share, stated_size: int | None = None, may_idle: bool = False
    ) -> bytes | None:
        """The next body, or None after the last."""
        most_bytes = self._method.most_bytes if stated_size is None else stated_size
        if self._admission.drained.is_set():
            self._admission.check_open()
        transfers = self._admission.transfers
        self._connection.reads.add(
            read := Transfer(share, self._end, most_bytes, may_idle, transfers.cpu_seconds)
        )
        body, on_arrival = None, partial(transfers.note_arrival, self._address, read)
        try:
            body = await read_body(self._context.read(), on_arrival)
        finally:
            self._connection.finish_read(read, len(body) if isinstance(body, bytes) else None)
        if self._ending:  # A body can still arrive after its refusal.
            body = None
            await self._ending
        if not isinstance(body, bytes):
            self._admission.budget.resize(share, 0)
            return None
        if len(body) > most_bytes + AGE_LIMIT_BYTES * self._method.streams:
            raise TooLarge(above_limit(most_bytes))
        self._admission.budget.resize(share, len(body))
        return body

    async def read_only_body(self, stated_size: int | None = None) -> bytes:
        if (body := await self.read(self.share, stated_size)) is None:
            # A call that gRPC has ended reads the same, and is cancelled a moment later.
            await asyncio.sleep(_MOMENT_SECONDS)
            raise InvalidInput("the call ended without a request")
        return body

    async def read_request(self, message_type: Any) -> Any:
        """For a method that computes nothing."""
        return parse(message_type, await self.read_only_body())

    async def write(self, reply: bytes, share: Share | None = None) -> None:
        await self._begin_write(reply, share or self.share)
        await self._context.write(reply)
        self._finish_write()

    async def _begin_write(self, reply: bytes, share: Share) -> None:
        self._admission.budget.resize(share, REPLY_COPIES * len(reply))
        self._write = Transfer(share, self._end)
        self._admission.transfers.writes.add(self._write)  # Before any wait, so that a drain sees it.
        if len(reply) > self._admission.budget.small:
            await allocator.prefault(len(reply))

    def _finish_write(self) -> None:
        if write := self._write:
            self._write = None
            self._admission.transfers.writes.discard(write)
            self._admission.budget.resize(write.share, 0)

    def _end(self, error: Exception) -> None:
        """From another task. Cancelling a read instead would leak a body that had just arrived."""

        async def end() -> None:
            status = self._reporter.failed(self.record, error)
            if self._write and self._write.size_at_end is None:  # An earlier frame's reply may yet leave.
                await asyncio.sleep(_MOMENT_SECONDS)
            if self._write:  # gRPC sends no status ahead of a reply, and cannot take the reply back.
                await asyncio.to_thread(sockets.disconnect, self._address)
            else:
                with suppress(grpc.aio.BaseError):
                    await self._context.abort(*status)

        self._ending = self._ending or asyncio.create_task(end())

    def _drop_unread(self) -> None:
        self._connection.explained_bytes += min(
            self._admission.settings.window_bytes, self._method.most_bytes
        )

    def _release(self, _: object) -> None:
        self._connection.call_count -= 1
        self._admission.calls_by_method[self.record.method] -= 1
        self._finish_write()
        self._admission.budget.resize(self.share, 0)
