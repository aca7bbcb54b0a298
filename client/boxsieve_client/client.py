"""`Client`: the blocking client."""

from collections.abc import Callable, Coroutine, Generator, Iterable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from boxsieve import Head, Options
from boxsieve.engine import checks
from boxsieve_client.answers import ON_ERROR
from boxsieve_client.calls.base_client import BaseClient
from boxsieve_client.calls.stream import Stream
from boxsieve_client.calls.waiting import Blocking, finish
from boxsieve_client.connection.forks import fork_guard

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _blocking(
    method: Callable[Concatenate[BaseClient, _Arguments], Coroutine[Any, Any, _Result]],
) -> Callable[Concatenate[BaseClient, _Arguments], _Result]:
    @wraps(method)
    def call(self: BaseClient, /, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        with fork_guard:
            return finish(method(self, *arguments, **keywords))

    return call


class Client(BaseClient):
    """A connection to a boxsieve server, made at the first call. Threads and forks may share it.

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

    _waiting = Blocking()

    close = _blocking(BaseClient._close)
    server_info = _blocking(BaseClient._server_info)
    postprocess = _blocking(BaseClient._postprocess)
    merge = _blocking(BaseClient._merge)
    _run_operator = _blocking(BaseClient._operate)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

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
        One that passes its age limit always yields `FrameDropped`. Each has its frame's `id`.
        """
        checks.choice("on_error", on_error, ON_ERROR)
        return _results(self._stream(frames, head, options, model, option_fields), on_error)


def _results(stream: Stream, on_error: str) -> Generator[Any, None, None]:
    try:
        while answer := finish(stream.next_answer()):
            yield answer.for_stream(on_error)
    finally:
        finish(stream.close(was_cancelled=False))
