"""What `Client` and `AsyncClient` do, written once. They differ only in how they wait."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from boxsieve import Detections, Head, Options
from boxsieve.engine import checks, prepare_merge
from boxsieve_client.answers import Answer
from boxsieve_client.calls.encoding import encode_frame, encode_merge_request, encode_operator
from boxsieve_client.calls.query import Query, make_query
from boxsieve_client.calls.remote_ops import OperatorCall, RemoteOps
from boxsieve_client.calls.session import ClientSettings, Session
from boxsieve_client.calls.stream import Stream
from boxsieve_client.calls.waiting import Frames, Waiting
from boxsieve_client.connection.addresses import Address
from boxsieve_client.connection.channel import Endpoint
from boxsieve_client.connection.credentials import Tls
from boxsieve_client.errors import client_closed
from boxsieve_client.frame import Frame
from boxsieve_client.server_info import ServerInfo, decode_server_info
from boxsieve_client.transports.transport import TRANSPORTS


class BaseClient:
    _waiting: ClassVar[Waiting]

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
        self._settings = ClientSettings(
            Endpoint(address, tls, token, retry),
            checks.choice("transport", transport, TRANSPORTS),
            None if timeout is None else checks.number("timeout", timeout, 1e-6, 1e6),
            checks.integer("frames_in_flight", frames_in_flight, 1, 2**16),
        )
        # A fork makes its own. It keeps its parent's, since freeing that would end the parent's calls.
        self._sessions = {os.getpid(): Session(self._settings, self._waiting)}
        self._closed = False
        self.ops = RemoteOps(self._run_operator)

    @property
    def _session(self) -> Session:
        if self._closed:
            raise client_closed()
        process_id = os.getpid()
        return self._sessions.get(process_id) or self._sessions.setdefault(
            process_id, Session(self._settings, self._waiting)
        )

    async def _close(self) -> None:
        """End every call, and release shared memory."""
        self._closed = True
        if session := self._sessions.get(os.getpid()):
            await session.close()

    async def _server_info(self) -> ServerInfo:
        """The server's version, devices, models and limits."""
        return decode_server_info(await self._waiting.offload(self._session.ask_server_info))

    async def _postprocess(
        self,
        /,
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
        found: Detections = (await self._ask(query, inputs, image_sizes)).unwrap()
        return found

    async def _merge(
        self,
        parts: Any,
        *,
        offsets: Any = None,
        weights: Any = None,
        method: str = "greedy",
        overlap: str = "iou",
        threshold: float = 0.5,
        class_agnostic: bool = False,
        bounded_scores: bool = True,
    ) -> Detections:
        """`boxsieve.merge`, run by the server."""
        rules = (method, overlap, threshold, class_agnostic, bounded_scores)
        request = prepare_merge(parts, offsets, weights, *rules)
        merged: Detections = (await self._session.send(encode_merge_request(request))).unwrap()
        return replace(merged, **request.attributes)

    async def _ask(self, query: Query, inputs: Any, image_sizes: Any) -> Answer:
        session = self._session
        return await session.send(await encode_frame(session, query, inputs, image_sizes))

    async def _operate(self, call: OperatorCall) -> Any:
        session = self._session
        return call.finish((await session.send(await encode_operator(session, call))).unwrap())

    def _run_operator(self, call: OperatorCall) -> Any:
        return self._operate(call)

    def _stream(
        self,
        frames: Frames,
        head: Head | str | None,
        options: Options | None,
        model: str | None,
        fields: Mapping[str, Any],
    ) -> Stream:
        # With neither, each frame must name its model.
        usual = None if head is None and model is None else make_query(head, model, options, fields)

        def query_for(frame: Frame) -> Query:
            if usual and frame.model is None and frame.options is None:
                return usual
            source = (head, model) if frame.model is None else (None, frame.model)
            if frame.options is None or isinstance(frame.options, Mapping):
                return make_query(*source, options, {**fields, **(frame.options or {})})
            return make_query(*source, frame.options, {})

        return Stream(self._session, frames, query_for)
