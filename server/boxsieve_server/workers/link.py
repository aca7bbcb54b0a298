"""Calls from one process to an object in another, over a `multiprocessing` pipe that only those two hold."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

BROKEN = (EOFError, OSError)


class Remote:
    """Has the other end's methods. Each blocks, and raises one of `BROKEN` if that process has gone."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._lock = pipe, threading.Lock()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            self._pipe.send((method, arguments))
            result = self._pipe.recv()
        if isinstance(result, Exception):
            raise result
        return result


def answer_calls(pipe: Connection, call: Callable[..., Any]) -> None:
    """Give each method's name and arguments to `call`, until the other process has gone."""
    with suppress(*BROKEN), pipe:
        while True:
            method, arguments = pipe.recv()
            try:
                result = call(method, *arguments)
            except Exception as error:
                result = error
            pipe.send(result)
