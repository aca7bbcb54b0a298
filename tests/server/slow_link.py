"""A relay on loopback that hands a server's bytes on slowly, as a distant client would get them."""

import socket
import threading
import time
from contextlib import contextmanager, suppress


def _pass_on(source, sink, pause_seconds):
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
            time.sleep(pause_seconds)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def slow_link(port):
    """Its address. It carries one connection."""

    def relay():
        with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as server:
            upstream = threading.Thread(target=_pass_on, args=[client, server, 0], daemon=True)
            upstream.start()
            _pass_on(server, client, 0.005)
            upstream.join()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
