"""`Session`: what a client holds in one process, and how a request makes its round trip."""

import os
from functools import cached_property
from typing import Any, NamedTuple

import grpc

from boxsieve_client.answers import Answer
from boxsieve_client.calls.info_cache import InfoCache
from boxsieve_client.calls.waiting import Waiting
from boxsieve_client.connection.channel import Endpoint, Methods
from boxsieve_client.connection.forks import fork_guard
from boxsieve_client.errors import CLOSED_CHANNEL, client_closed, service_error
from boxsieve_client.transports.requests import EncodedRequest
from boxsieve_client.transports.slots import SlotPool
from boxsieve_client.transports.transport import Transport
from boxsieve_protos.v1 import postprocess_pb2 as pb


class ClientSettings(NamedTuple):
    """A client's arguments, checked."""

    endpoint: Endpoint
    transport: str
    timeout: float | None
    frames_in_flight: int


class Session:
    """`methods` are those of a blocking channel, which serves set-up and connects only when first used."""

    def __init__(self, settings: ClientSettings, waiting: Waiting) -> None:
        fork_guard.check()
        self.settings, self.waiting = settings, waiting
        self.process_id, self.closed = os.getpid(), False
        endpoint = settings.endpoint
        self.methods = endpoint.connect()
        self.info = InfoCache(self.ask_server_info)
        self._slots = SlotPool(self.methods.register_region, endpoint.metadata, settings.timeout)
        self.transport = Transport(
            settings.transport, self._slots, endpoint.target.replicated, self._offers_sharing, waiting.offload
        )

    @cached_property
    def calls(self) -> Methods:
        """Made at first use, since an asyncio channel belongs to the loop that is running then."""
        return self.waiting.connect(self.settings.endpoint, self.methods)

    async def close(self) -> None:
        self.closed = True
        if "calls" in vars(self):
            await self.waiting.result(self.calls.channel.close())
        self._slots.close()
        await self.waiting.offload(self.methods.channel.close)

    def check_open(self) -> None:
        if self.closed:
            raise client_closed()

    def ask_server_info(self) -> pb.GetServerInfoResponse:
        """Blocks."""
        ask, (endpoint, _, timeout, _) = self.methods.unary["GetServerInfo"], self.settings
        try:
            return pb.GetServerInfoResponse.FromString(ask(b"", timeout=timeout, metadata=endpoint.identity))
        except grpc.RpcError as error:
            raise service_error(error) from None
        except CLOSED_CHANNEL:
            self.check_open()
            raise

    async def refresh_info(self) -> None:
        if self.info.may_refresh:
            await self.waiting.offload(self.info.refresh)

    async def send(self, request: EncodedRequest) -> Answer:
        body, (endpoint, _, timeout, _) = request.body_now(), self.settings
        reply: Any
        try:
            call = self.calls.unary[request.rpc.name](body, timeout=timeout, metadata=endpoint.metadata(body))
            reply = await self.waiting.result(call)
        except grpc.RpcError as error:
            reply = client_closed() if self.closed else service_error(error)
        except CLOSED_CHANNEL:
            self.check_open()
            raise
        return await self.read_answer(request, reply)

    async def read_answer(self, request: EncodedRequest, reply: bytes | grpc.RpcError) -> Answer:
        """The request's answer. It is sent again, on its own, if the server could not use it as it was."""
        answer = request.rpc.read_reply(reply) if isinstance(reply, bytes) else Answer.failure(reply)
        if request.slots and self.transport.must_resend(
            request, answer, was_replied=isinstance(reply, bytes)
        ):
            return await self.send(request)
        if request.whole and answer.status is grpc.StatusCode.ABORTED:
            self.info.forget_models()
            whole = await self.transport.encode(request.rpc, request.whole.header, request.whole.arrays)
            whole.deliver, whole.expires = request.deliver, request.expires
            return await self.send(whole)
        if request.deliver and answer.status is grpc.StatusCode.OK:
            answer.result = request.deliver(answer.result)
        return answer

    def _offers_sharing(self, device_index: int | None) -> bool:
        """Blocks. Asking first spares a server that shares nothing from logging a refusal."""
        self.info.refresh()
        info = self.info.latest
        devices = [device.name for device in info.devices]
        return info.shared_memory and (device_index is None or f"cuda:{device_index}" in devices)
