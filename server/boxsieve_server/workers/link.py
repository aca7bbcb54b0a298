"""Calls from one process to an object in another, over a pipe that only those two hold."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

BROKEN = (EOFError, OSError)


class Remote:
    """Has the other object's methods. Each blocks, and raises one of `BROKEN` if that process has gone."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._lock = pipe, threading.Lock()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            self._pipe.send((method, arguments))
            result, error = self._pipe.recv()
        if error:
            raise error
        return result


def answer_calls(
    pipe: Connection, call: Callable[..., Any], on_end: Callable[[], None] = lambda: None
) -> threading.Thread:
    """A thread gives each method's name and arguments to `call`, until the other process has gone."""

    def answer() -> None:
        with suppress(*BROKEN), pipe:
            while True:
                method, arguments = pipe.recv()
                outcome: tuple[Any, Exception | None]
                try:
                    outcome = call(method, *arguments), None
                except Exception as error:
                    outcome = None, error
                pipe.send(outcome)
        on_end()

    thread = threading.Thread(target=answer, name="link", daemon=True)
    thread.start()
    return thread
