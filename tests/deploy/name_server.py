"""A DNS server on loopback that gives every name the same IPv4 addresses."""

import socket
import socketserver
import struct
import threading
from contextlib import contextmanager

_HEADER_BYTES = 12
_A_RECORD = _INTERNET = 1
_AUTHORITATIVE_ANSWER, _THE_NAME_ASKED = 0x8580, 0xC00C


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        query, sender = self.request
        question = query[_HEADER_BYTES : query.index(0, _HEADER_BYTES) + 5]
        addresses = list(self.server.addresses) if int.from_bytes(question[-4:-2]) == _A_RECORD else []
        header = query[:2] + struct.pack("!5H", _AUTHORITATIVE_ANSWER, 1, len(addresses), 0, 0)
        records = b"".join(
            struct.pack("!3HIH4s", _THE_NAME_ASKED, _A_RECORD, _INTERNET, 0, 4, socket.inet_aton(address))
            for address in addresses
        )
        sender.sendto(header + question + records, self.client_address)


@contextmanager
def running_name_server(addresses):
    """Yields its own address. It answers from the list as it stands at each query."""
    with socketserver.UDPServer(("127.0.0.1", 0), _Handler) as server:
        server.addresses = addresses
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
