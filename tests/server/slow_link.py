"""A relay on loopback that hands bytes on slowly, as a distant client would send or get them."""

import math
import socket
import threading
import time
from contextlib import contextmanager, suppress


def _pass_on(source, sink, bytes_per_second):
    due = time.monotonic()
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
            due = max(due, time.monotonic() - 0.1) + len(data) / bytes_per_second
            time.sleep(max(due - time.monotonic(), 0))
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def slow_link(port, up=math.inf, down=math.inf):
    """Its address. It carries one connection, at these bytes a second to the server and from it."""

    def relay():
        with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as server:
            upstream = threading.Thread(target=_pass_on, args=[client, server, up], daemon=True)
            upstream.start()
            _pass_on(server, client, down)
            upstream.join()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
