"""How a request's tensors travel."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import grpc

from boxsieve import InvalidInput
from boxsieve_client.answers import Answer
from boxsieve_client.errors import ServiceError
from boxsieve_client.transports.device_memory import Array, gpu_of, to_host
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
# After these, as after any reply, the server is done with a request's slots, and still holds them.
_SLOTS_REUSABLE = frozenset(
    grpc.StatusCode[name] for name in ("INVALID_ARGUMENT", "NOT_FOUND", "RESOURCE_EXHAUSTED")
)


class Transport:
    """`offers_sharing` takes a GPU's index, or None for the host. It blocks, so it is run by `offload`."""

    def __init__(
        self,
        name: str,
        slots: SlotPool,
        replicated: bool,
        offers_sharing: Callable[[int | None], bool],
        offload: Callable[..., Awaitable[Any]],
    ) -> None:
        if replicated and name in _BY_REFERENCE:
            raise InvalidInput(
                f'transport="{name}" lends memory to one server, but the address stands for several; '
                'give one HOST:PORT, or use "auto"'
            )
        self.name, self._slots, self._offers_sharing, self._offload = name, slots, offers_sharing, offload
        self._least_shared = {
            "host": {"auto": _WORTH_SHARING_BYTES, "shared_memory": 1}.get(name, math.inf),
            "device": 1 if name in ("auto", "cuda_ipc") else math.inf,
        }
        self._unshared_until = dict.fromkeys(("host", "device"), math.inf if replicated else 0.0)

    def shares(self, array: Array) -> bool:
        """Whether the array would travel by reference, from where it is now."""
        place = "host" if gpu_of(array) is None else "device"
        return array.nbytes >= self._least_shared[place] and time.monotonic() >= self._unshared_until[place]

    def staged(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """The arrays, each where it will be sent from."""
        if self.name == "cuda_ipc" and all(gpu_of(array) is None for array in arrays.values()):
            raise InvalidInput(
                'transport="cuda_ipc" needs input on a GPU, got host memory; use "shared_memory" or "auto"'
            )
        return {name: a if gpu_of(a) is None or self.shares(a) else to_host(a) for name, a in arrays.items()}

    async def encode(self, rpc: Rpc, header: bytes, arrays: Mapping[str, Array]) -> EncodedRequest:
        """Capture staged arrays."""
        if not any(map(self.shares, arrays.values())):
            return EncodedRequest(rpc, _with_inline(rpc, header, arrays))
        # The tensors keep their order, since a head may tell them apart by it.
        parts, stamps, copies = [header], {}, {}
        for name, array in arrays.items():
            tensor, kind = describe(name, array.shape, array.dtype), SlotKind.of(array)
            if self.shares(array) and (
                slot := self._slots.acquire(kind) or await self._offload(self._new_slot, kind)
            ):
                tensor.region.CopyFrom(slot.place)
                stamps[slot], copies[name] = slot.fill(array)
                parts.append(rpc.request_type(inputs=[tensor]).SerializeToString())
            else:
                copies[name] = to_host(array).copy()
                parts.append(_with_inline(rpc, b"", {name: copies[name]}))
        return EncodedRequest(rpc, b"".join(parts), None, header, stamps, copies)

    def must_resend(self, request: EncodedRequest, answer: Answer, was_replied: bool) -> bool:
        """Take back a request's slots. If the server did not know them, its tensors are put inline."""
        stamps, copies = request.slots or {}, request.copies or {}
        request.slots = request.copies = None
        for slot, stamp in stamps.items():
            slot.check_stamp(stamp)
        if answer.status is not grpc.StatusCode.FAILED_PRECONDITION:
            if was_replied or answer.status in _SLOTS_REUSABLE:
                self._slots.release(stamps)
            return False
        if all(slot.is_registered for slot in stamps):  # Not a restart, so another replica.
            if self.name != "auto":
                return False
            self._unshared_until = dict.fromkeys(self._unshared_until, math.inf)
        request.body = _with_inline(request.rpc, request.header, copies)
        return True

    def _new_slot(self, kind: SlotKind) -> Slot | None:
        """Blocks. None if the tensor should go inline instead."""
        until = math.inf
        try:
            if self.name != "auto" or self._offers_sharing(kind.device_index):
                return self._slots.register(kind)
        except ServiceError as error:
            if error.code() is grpc.StatusCode.UNAVAILABLE:
                until = time.monotonic() + _OUTAGE_SECONDS
            elif self.name != "auto":
                raise
            elif error.code() is not grpc.StatusCode.FAILED_PRECONDITION:
                until = time.monotonic() + _RETRY_SHARING_SECONDS
        self._unshared_until["host" if kind.device_index is None else "device"] = until
        return None


def _with_inline(rpc: Rpc, header: bytes, arrays: Mapping[str, Array]) -> bytes:
    on_the_host = [(name, to_host(array)) for name, array in arrays.items()]
    return serialize_with(header, rpc.request_type.INPUTS_FIELD_NUMBER, on_the_host)
