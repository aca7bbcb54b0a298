"""`Client`: the blocking client."""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Self

import grpc

from boxsieve import Detections, Head, InvalidInput, Options
from boxsieve.engine import MergeRules, checks, prepare_merge
from boxsieve_client.answers import ON_ERROR, Answer
from boxsieve_client.calls.query import Query, make_query
from boxsieve_client.calls.remote_ops import OperatorCall, RemoteOps
from boxsieve_client.calls.session import Session
from boxsieve_client.connection.addresses import Address
from boxsieve_client.connection.channel import Endpoint
from boxsieve_client.connection.credentials import Tls
from boxsieve_client.connection.retries import Backlog
from boxsieve_client.errors import ServiceError, service_error
from boxsieve_client.frame import Frame, as_frame, frame_id
from boxsieve_client.server_info import ServerInfo
from boxsieve_client.transports.requests import EncodedRequest
from boxsieve_client.transports.transport import NeedsSetup


class Client:
    """A connection to a boxsieve server, made at the first call. Threads may share it.

    Bad input raises `boxsieve.InvalidInput`, and any other failure `ServiceError`.

    Args:
        address: HOST:PORT; or replicas to call in turn, as a list of those or as "dns:///NAME:PORT".
        tls: True for TLS with the system's authorities, or a `Tls`.
        token: The server's bearer token.
        transport: How tensors travel: "auto", "inline", "prefilter", "shared_memory" or "cuda_ipc".
            Every way gives the same answer.
        timeout: The seconds that a call, other than a stream, may take with its retries; None for no
            limit. A stream that is cut tries for as long to resume.
        retry: Whether to try again, a bounded number of times, when a server is lost or overloaded.
        frames_in_flight: How many frames a stream takes ahead of the answers that were consumed.

    Attributes:
        ops: The functions of `boxsieve.ops`, less `device`, run by the server.
    """

    def __init__(
        self,
        address: Address = "localhost:50051",
        *,
        tls: Tls | bool | None = None,
        token: str | None = None,
        transport: str = "auto",
        timeout: float | None = 60.0,
        retry: bool = True,
        frames_in_flight: int = 8,
    ) -> None:
        self._session = Session(Endpoint(address, tls, token, retry), transport, timeout, frames_in_flight)
        self.ops = RemoteOps(self._run_operator)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End every call, and release shared memory."""
        self._session.close()

    def server_info(self) -> ServerInfo:
        """The server's version, devices, models and limits."""
        return self._session.server_info()

    def postprocess(
        self,
        inputs: Any,
        head: Head | str | None = None,
        options: Options | None = None,
        *,
        model: str | None = None,
        image_sizes: Any = None,
        **option_fields: Any,
    ) -> Detections:
        """`boxsieve.postprocess`, run by the server.

        `model` names one of the server's models in place of `head`. Each keyword then overrides that
        one of the model's options, and `options` replaces them all.
        """
        query = make_query(head, model, options, option_fields)
        found: Detections = self._send(
            _pack(self._session.pack_frame, query, Frame(inputs, image_sizes))
        ).unwrap()
        return found

    def stream(
        self,
        frames: Iterable[Any],
        head: Head | str | None = None,
        options: Options | None = None,
        *,
        model: str | None = None,
        on_error: str = "raise",
        **option_fields: Any,
    ) -> Generator[Any, None, None]:
        """The `Detections` of each frame, in order, with several frames in flight.

        `frames` holds inputs or `Frame`s, and is read by another thread, so that an answer never waits
        for the next frame. Each is captured before the next is taken, so its buffer may be reused.
        With `on_error="yield"`, a frame that fails yields its exception and the stream goes on.
        """
        checks.choice("on_error", on_error, ON_ERROR)
        query = make_query(head, model, options, option_fields)
        return _Stream(self, query).results(iter(frames), on_error)

    def merge(
        self,
        parts: Any,
        *,
        offsets: Any = None,
        weights: Any = None,
        method: str = "greedy",
        overlap: str = "iou",
        threshold: float = 0.5,
        class_agnostic: bool = False,
    ) -> Detections:
        """`boxsieve.merge`, run by the server."""
        request = prepare_merge(
            parts, offsets, weights, MergeRules(method, overlap, threshold, class_agnostic)
        )
        merged: Detections = self._send(self._session.pack_merge(request)).unwrap()
        return merged

    def _run_operator(self, call: OperatorCall) -> Any:
        return call.finish(self._send(_pack(self._session.pack_operator, call)).unwrap())

    def _send(self, packet: EncodedRequest) -> Answer:
        session = self._session
        method = session.methods.unary[packet.rpc.name]
        try:
            reply = method(
                packet.body, timeout=session.timeout, metadata=session.endpoint.metadata(packet.body)
            )
        except grpc.RpcError as error:
            reply = service_error(error)
        return self._settle(packet, reply)

    def _settle(self, packet: EncodedRequest, reply: bytes | ServiceError) -> Answer:
        return self._session.transport.settle(packet, reply) or self._send(packet)


def _pack(pack: Callable[..., EncodedRequest], *arguments: Any) -> EncodedRequest:
    while True:
        try:
            return pack(*arguments)
        except NeedsSetup as need:
            setup = need.setup
        setup()


class _Stream:
    """A feeder thread packs frames while the caller's thread reads their answers."""

    def __init__(self, client: Client, query: Query) -> None:
        self._client, self._session, self._query = client, client._session, query
        # In the order of the frames: each one's packet or refusal, then what the source raised, if anything.
        self._pending: SimpleQueue[EncodedRequest | Answer | BaseException | None] = SimpleQueue()
        self._backlog = Backlog(SimpleQueue, self._session.patience_s)
        self._permits: SimpleQueue[None] = SimpleQueue()
        self._stopped = False
        self._call: Any = None

    def results(self, frames: Iterator[Any], on_error: str) -> Generator[Any, None, None]:
        for _ in range(self._session.frames_in_flight):
            self._permits.put(None)
        threading.Thread(target=self._feed, args=[frames], name="boxsieve-frames", daemon=True).start()
        try:
            while (item := self._pending.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                answer = self._receive(item) if isinstance(item, EncodedRequest) else item
                result = answer.unwrap(on_error)
                self._permits.put(None)
                yield result
            with suppress(grpc.RpcError):  # Every frame has its answer, however the call now ends.
                next(self._call or iter(()), None)
        finally:
            self._stopped = True
            self._permits.put(None)
            self._backlog.end()
            if self._call:
                self._call.cancel()

    def _feed(self, frames: Iterator[Any]) -> None:
        try:
            self._permits.get()
            for frame in frames:
                self._enqueue(as_frame(frame))
                self._permits.get()
                if self._stopped:
                    break
        except BaseException as error:
            self._pending.put(error)
        finally:
            self._backlog.end()
            self._pending.put(None)

    def _enqueue(self, frame: Frame) -> None:
        try:
            packet = _pack(self._session.pack_frame, self._query, frame)
        except InvalidInput as error:
            self._pending.put(Answer.failure(error).labelled(frame_id(frame)))
        else:
            self._backlog.add(packet.body)
            self._pending.put(packet)

    def _receive(self, packet: EncodedRequest) -> Answer:
        while True:
            try:
                reply = next(self._call or self._open(packet), None)
            except grpc.RpcError as error:
                reply = error
            if isinstance(reply, bytes):
                self._backlog.answered()
                return self._client._settle(packet, reply)
            self._call = None
            time.sleep(self._backlog.pause_after(reply))
            self._session.check_open()

    def _open(self, oldest: EncodedRequest) -> Any:
        bodies = iter(self._backlog.next_outbox().get, None)
        self._call = self._session.methods.stream(
            bodies, metadata=self._session.endpoint.metadata(oldest.body)
        )
        return self._call
