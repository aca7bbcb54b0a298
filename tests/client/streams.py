"""The `stream` of `Client` and, through a blocking wrapper, of `AsyncClient`."""

import asyncio
from contextlib import contextmanager

import boxsieve
from boxsieve_client import AsyncClient, Client
from tests.compare import assert_identical

END = object()


@contextmanager
def blocking(address, **settings):
    with Client(address, **settings) as client:
        yield client.stream


@contextmanager
def asynchronous(address, **settings):
    async def each(frames):
        iterator = iter(frames)
        while (frame := await asyncio.to_thread(next, iterator, END)) is not END:
            yield frame

    async def wait(awaitable):
        return await awaitable

    def stream(frames, *arguments, **keywords):
        answers = client.stream(frames if isinstance(frames, list) else each(frames), *arguments, **keywords)
        del frames  # A traceback may keep this frame, which must not keep the source.
        try:
            while (answer := runner.run(wait(anext(answers, END)))) is not END:
                yield answer
        finally:
            runner.run(wait(answers.aclose()))

    with asyncio.Runner() as runner:
        client = AsyncClient(address, **settings)
        try:
            yield stream
        finally:
            runner.run(client.close())


def assert_answers(answers, frames):
    for found, rows in zip(answers, frames, strict=True):
        assert_identical(found, boxsieve.postprocess(rows, "rows"))
