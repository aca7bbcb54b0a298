"""How a request's tensors travel."""

import math
import time
from collections.abc import Callable, Mapping
from functools import partial

import grpc

from boxsieve import InvalidInput
from boxsieve.engine import Array, on_host, to_host
from boxsieve_client.answers import Answer
from boxsieve_client.errors import ServiceError
from boxsieve_client.transports.requests import EncodedRequest, Rpc
from boxsieve_client.transports.slots import Slot, SlotKind, SlotPool
from boxsieve_protos.tensors import describe, serialize_with

TRANSPORTS = ("auto", "inline", "prefilter", "shared_memory", "cuda_ipc")

# Below this, a tensor costs less in the message than a slot costs to manage.
_WORTH_SHARING_BYTES = 2**17
# How long `auto` leaves shared memory alone after a failure that may pass.
_RETRY_SHARING_SECONDS = 30.0
# While no server is there to register with, tensors go inline, in calls that know how to wait for one.
_OUTAGE_SECONDS = 1.0
_BY_REFERENCE = ("shared_memory", "cuda_ipc")
# After these the server is done with a request's slots, and still holds them.
_SLOTS_REUSABLE = frozenset(
    grpc.StatusCode[name] for name in ("OK", "INVALID_ARGUMENT", "NOT_FOUND", "RESOURCE_EXHAUSTED")
)


class NeedsSetup(Exception):
    """Packing needs a round trip first. Call `setup`, which blocks, and pack again.

    This keeps packing free of waits, so that the blocking and the asyncio client can share it.
    """

    def __init__(self, setup: Callable[[], None]) -> None:
        self.setup = setup


class Transport:
    def __init__(self, name: str, slots: SlotPool, replicated: bool) -> None:
        if replicated and name in _BY_REFERENCE:
            raise InvalidInput(
                f'transport="{name}" lends memory to one server, but the address stands for several; '
                'give one HOST:PORT, or use "auto"'
            )
        self.name, self._slots = name, slots
        self._unshared_until = dict.fromkeys(("host", "device"), math.inf if replicated else 0.0)

    def shares(self, array: Array) -> bool:
        """Whether the array would travel by reference, from where it is now."""
        place, way = ("host", "shared_memory") if on_host(array) else ("device", "cuda_ipc")
        if self.name not in ("auto", way):
            return False
        smallest = _WORTH_SHARING_BYTES if (self.name, place) == ("auto", "host") else 1
        return array.nbytes >= smallest and time.monotonic() >= self._unshared_until[place]

    def staged(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """The arrays, each where it will be sent from."""
        if self.name == "cuda_ipc" and all(map(on_host, arrays.values())):
            raise InvalidInput(
                'transport="cuda_ipc" needs input on a GPU, got host memory; use "shared_memory" or "auto"'
            )
        return {name: a if on_host(a) or self.shares(a) else to_host(a) for name, a in arrays.items()}

    def pack(self, rpc: Rpc, header: bytes, arrays: Mapping[str, Array]) -> EncodedRequest:
        """Capture staged arrays. Raises `NeedsSetup`."""
        shared = {name: array for name, array in arrays.items() if self.shares(array)}
        if not shared:
            return EncodedRequest(rpc, b"", _with_inline(rpc, header, arrays))
        tensors = [describe(name, array) for name, array in shared.items()]
        slots = self._take_slots(shared)
        for tensor, slot in zip(tensors, slots, strict=True):
            tensor.region.CopyFrom(slot.place)
            shared[tensor.name] = slot.fill(shared[tensor.name])
        header = _with_inline(rpc, header, {name: a for name, a in arrays.items() if name not in shared})
        return EncodedRequest(
            rpc, header, header + rpc.request_type(inputs=tensors).SerializeToString(), slots, shared
        )

    def settle(self, packet: EncodedRequest, reply: bytes | grpc.RpcError) -> Answer | None:
        """The packet's answer, or None if it has been changed and must be sent again, on its own."""
        answer = packet.rpc.read_reply(reply) if isinstance(reply, bytes) else Answer.failure(reply)
        if packet.slots:
            if answer.status is grpc.StatusCode.FAILED_PRECONDITION and self._unshare(packet):
                return None
            if answer.status in _SLOTS_REUSABLE:
                self._slots.put_back(packet.slots)
                self._slots.trim()
            packet.slots, packet.shared = [], {}
        if packet.deliver and answer.status is grpc.StatusCode.OK:
            answer.result = packet.deliver(answer.result)
        return answer.labelled(packet.frame_id)

    def _unshare(self, packet: EncodedRequest) -> bool:
        """Put inline, if that is allowed, the tensors of a request whose slots the server did not know."""
        if all(slot.is_registered for slot in packet.slots):  # Not a restart, so another replica.
            if self.name != "auto":
                return False
            self._unshared_until = dict.fromkeys(self._unshared_until, math.inf)
            self._slots.clear()
        packet.body = _with_inline(packet.rpc, packet.header, packet.shared)
        packet.slots, packet.shared = [], {}
        return True

    def _take_slots(self, arrays: Mapping[str, Array]) -> list[Slot]:
        slots: list[Slot] = []
        for kind in map(SlotKind.of, arrays.values()):
            slot = self._slots.take(kind)
            if slot is None:
                self._slots.put_back(slots)
                raise NeedsSetup(partial(self._add_slot, kind))
            slots.append(slot)
        return slots

    def _add_slot(self, kind: SlotKind) -> None:
        try:
            self._slots.add(kind)
        except ServiceError as error:
            if error.code() is grpc.StatusCode.UNAVAILABLE:
                until = time.monotonic() + _OUTAGE_SECONDS
            elif self.name != "auto":
                raise
            elif error.code() is grpc.StatusCode.FAILED_PRECONDITION:
                until = math.inf
            else:
                until = time.monotonic() + _RETRY_SHARING_SECONDS
            self._unshared_until["host" if kind.device_index is None else "device"] = until


def _with_inline(rpc: Rpc, header: bytes, arrays: Mapping[str, Array]) -> bytes:
    on_the_host = [(name, to_host(array)) for name, array in arrays.items()]
    return serialize_with(header, rpc.request_type.INPUTS_FIELD_NUMBER, on_the_host)
