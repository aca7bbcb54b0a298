"""Sending a workload's frames in turn, as unary calls or on streams, and checking the answers."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import grpc

from boxsieve import Detections, Head, InvalidInput, Options
from boxsieve.engine import cuda_device, packing
from boxsieve_client import AsyncClient, ServiceError
from boxsieve_client.answers import Answer
from boxsieve_client.async_client import results
from boxsieve_client.calls.query import make_query
from boxsieve_client.load.tally import WRONG_ANSWER, Outcome
from boxsieve_client.transports.device_memory import Array, to_device, to_host

Inputs = Mapping[str, Array]

# The pacing limits what is in flight, so a stream must not.
_NO_WINDOW = 2**16


@dataclass(frozen=True, kw_only=True)
class Workload:
    """What to send, and how.

    Attributes:
        client_arguments: For `AsyncClient`.
        head, model: One of the two is set.
        expected: The answer to each frame, if answers are to be verified.
        stream_count: The streams of each worker; 0 for unary calls.
    """

    client_arguments: Mapping[str, Any]
    head: Head | None
    model: str | None
    options: Options
    frames: Sequence[Inputs]
    expected: Sequence[Detections] | None
    stream_count: int


class Caller:
    """One connection, shared by a worker's requests."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        frames = workload.frames
        if workload.client_arguments["transport"] == "cuda_ipc":
            cuda_device().device_name(0)  # says why, if there is no GPU
            frames = [{name: to_device(0, array) for name, array in frame.items()} for frame in frames]
        self._frames = itertools.cycle(enumerate(frames))
        self._client = AsyncClient(**workload.client_arguments, frames_in_flight=_NO_WINDOW)
        self._streams = [_Stream(self._client, workload) for _ in range(workload.stream_count)]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(stream.close() for stream in self._streams))
        await self._client.close()

    async def send(self) -> Outcome:
        number, frame = next(self._frames)
        answer = await self._answer(frame)
        finished = time.monotonic()
        expected = self._workload.expected if answer.status is grpc.StatusCode.OK else None
        if expected and (fields := _differing_fields(answer.result, expected[number])):
            return Outcome(finished, WRONG_ANSWER, f"frame {number} differs in {', '.join(fields)}")
        return Outcome(
            finished, answer.status.name, answer.message, answer.queue_seconds, answer.compute_seconds
        )

    async def _answer(self, frame: Inputs) -> Answer:
        work = self._workload
        try:
            if not self._streams:
                query = make_query(work.head, work.model, work.options, {})
                return await self._client._ask(query, frame, None)
            self._streams.append(stream := self._streams.pop(0))
            async with asyncio.timeout(work.client_arguments["timeout"]):
                return await stream.submit(frame)
        except (InvalidInput, ServiceError) as error:
            return Answer.failure(error)
        except TimeoutError:
            return Answer(grpc.StatusCode.DEADLINE_EXCEEDED, message="the stream did not answer in time")


class _Stream:
    """A stream as a call per frame. When it breaks its frames fail, and the next frame opens another."""

    def __init__(self, client: AsyncClient, workload: Workload) -> None:
        self._client, self._workload = client, workload
        self._waiting: deque[asyncio.Future[Answer]] = deque()
        self._reader: asyncio.Task[None] | None = None

    def submit(self, frame: Inputs) -> asyncio.Future[Answer]:
        if self._reader is None or self._reader.done():
            self._frames: asyncio.Queue[Inputs] = asyncio.Queue()
            self._reader = asyncio.create_task(self._read())
        self._frames.put_nowait(frame)
        self._waiting.append(asyncio.get_running_loop().create_future())
        return self._waiting[-1]

    async def close(self) -> None:
        if self._reader:
            self._reader.cancel()
            await asyncio.wait([self._reader])

    async def _read(self) -> None:
        work = self._workload
        try:
            stream = self._client._stream(_each(self._frames), work.head, work.options, work.model, {})
            async for answer in results(stream, lambda answer: answer):
                self._answer_oldest(answer)
        except ServiceError as error:
            while self._waiting:
                self._answer_oldest(Answer.failure(error))

    def _answer_oldest(self, answer: Answer) -> None:
        if not (future := self._waiting.popleft()).cancelled():
            future.set_result(answer)


async def _each(frames: asyncio.Queue[Inputs]) -> AsyncIterator[Inputs]:
    while True:
        yield await frames.get()


def _differing_fields(found: Detections, expected: Detections) -> list[str]:
    pairs = [(name, to_host(getattr(found, name)), getattr(expected, name)) for name in packing.field_specs()]
    for got_masks, right_masks in zip(found.masks or (), expected.masks or (), strict=False):
        pairs.append(("masks", got_masks.packed()[1], right_masks.packed()[1]))
    return [
        name for name, got, right in pairs if (got.shape, got.tobytes()) != (right.shape, right.tobytes())
    ]
