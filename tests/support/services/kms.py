"""A KMS v2 plugin on /run/kms/plugin.sock, whose cipher reverses the bytes.

Test hosts have no gRPC library, so it speaks the little of HTTP/2 that the API server needs. It reads no headers: the
three calls are told apart by their fields.
"""

import os
import socketserver

DATA, HEADERS, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 4, 6, 8
END_STREAM = ACK = 1
END_HEADERS = 4
PREFACE_BYTES = 24
KEY_ID = b"key-1"


def message(*fields: bytes) -> bytes:
    """In Protocol Buffers, numbered from 1. Each is shorter than 128 bytes."""
    return b"".join(bytes([number << 3 | 2, len(field)]) + field for number, field in enumerate(fields, 1))


def answer(request: bytes) -> bytes:
    if not request:
        return message(b"v2", b"ok", KEY_ID)
    text = request[2 : 2 + request[1]]
    is_decryption = KEY_ID in request
    return message(text[::-1]) if is_decryption else message(text[::-1], KEY_ID)


def header(name: bytes, value: bytes) -> bytes:
    return bytes([0, len(name)]) + name + bytes([len(value)]) + value


class Connection(socketserver.StreamRequestHandler):
    def send(self, kind: int, flags: int, stream: bytes, payload: bytes) -> None:
        self.wfile.write(len(payload).to_bytes(3) + bytes([kind, flags]) + stream + payload)

    def handle(self) -> None:
        self.rfile.read(PREFACE_BYTES)
        self.send(SETTINGS, 0, bytes(4), b"")
        while head := self.rfile.read(9):
            kind, flags, stream, payload = head[3], head[4], head[5:], self.rfile.read(int.from_bytes(head[:3]))
            if kind in (SETTINGS, PING) and not flags & ACK:
                self.send(kind, ACK, stream, payload if kind == PING else b"")
            elif kind == DATA and payload:
                reply = answer(payload[5:])
                start = header(b":status", b"200") + header(b"content-type", b"application/grpc")
                self.send(WINDOW_UPDATE, 0, bytes(4), len(payload).to_bytes(4))
                self.send(HEADERS, END_HEADERS, stream, start)
                self.send(DATA, 0, stream, len(reply).to_bytes(5) + reply)
                self.send(HEADERS, END_HEADERS | END_STREAM, stream, header(b"grpc-status", b"0"))


os.makedirs("/run/kms", exist_ok=True)
socketserver.ThreadingUnixStreamServer("/run/kms/plugin.sock", Connection).serve_forever()
