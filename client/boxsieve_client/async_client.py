"""`AsyncClient`: the asyncio client."""

from collections.abc import AsyncGenerator, Callable
from typing import Any, Self

from boxsieve import Head, Options
from boxsieve.engine import checks
from boxsieve_client.answers import ON_ERROR, Answer
from boxsieve_client.calls.base_client import BaseClient
from boxsieve_client.calls.stream import Stream
from boxsieve_client.calls.waiting import Asynchronous, Frames


class AsyncClient(BaseClient):
    """`Client` for asyncio, with the same arguments. Tasks of one event loop may share it."""

    _waiting = Asynchronous()

    close = BaseClient._close
    server_info = BaseClient._server_info
    postprocess = BaseClient._postprocess
    merge = BaseClient._merge

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._close()

    def stream(
        self,
        frames: Frames,
        head: Head | str | None = None,
        options: Options | None = None,
        *,
        model: str | None = None,
        on_error: str = "raise",
        **option_fields: Any,
    ) -> AsyncGenerator[Any, None]:
        """See `Client.stream`. `frames` may be asynchronous, and is read by a task on this event loop."""
        checks.choice("on_error", on_error, ON_ERROR)
        stream = self._stream(frames, head, options, model, option_fields)
        return results(stream, lambda answer: answer.for_stream(on_error))


async def results(stream: Stream, unwrap: Callable[[Answer], Any]) -> AsyncGenerator[Any, None]:
    was_cancelled = True  # Unless it is left in an orderly way.
    try:
        while answer := await stream.next_answer():
            yield unwrap(answer)
    except (GeneratorExit, Exception):
        was_cancelled = False
        raise
    finally:
        await stream.close(was_cancelled=was_cancelled)
