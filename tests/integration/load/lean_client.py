"""Unary gRPC calls over a bare socket. A gRPC library costs as much for each call as the daemon
does, which would pull any ratio of two calls' times towards 1."""

import socket
import struct
import time

DATA, HEADERS, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 4, 6, 8
END_STREAM = ACK = 1
END_HEADERS = 4


def frame(kind, flags, stream, payload=b""):
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def header_block(path):
    """As HPACK's plain literals, all of which are shorter than 127 bytes."""
    fields = {
        ":method": "POST",
        ":scheme": "http",
        ":path": path,
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    return "".join(f"\0{len(k):c}{k}{len(v):c}{v}" for k, v in fields.items()).encode()


class LeanClient:
    """For small messages only, since it keeps no account of the daemon's window."""

    def __init__(self, address):
        host, port = address.split(":")
        self._socket = socket.create_connection((host, int(port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._socket.makefile("rb")
        self._stream = -1
        window = frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", 1 << 30))
        self._socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0) + window)

    def close(self):
        self._reader.close()
        self._socket.close()

    def call(self, path, request):
        """Returns the seconds that it took, and the response's bytes."""
        self._stream += 2
        message = struct.pack(">BI", 0, len(request)) + request
        frames = frame(HEADERS, END_HEADERS, self._stream, header_block(path))
        frames += frame(DATA, END_STREAM, self._stream, message)
        response = b""
        start = time.perf_counter()
        self._socket.sendall(frames)
        while True:
            word, flags, _ = struct.unpack(">IBI", self._reader.read(9))
            kind, payload = word & 255, self._reader.read(word >> 8)
            if kind == DATA:
                response += payload
            elif kind == HEADERS and flags & END_STREAM:
                return time.perf_counter() - start, response[5:]
            elif kind in (SETTINGS, PING) and not flags & ACK:
                self._socket.sendall(frame(kind, ACK, 0, payload if kind == PING else b""))
