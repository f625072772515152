"""Stands in for an NTP server: it answers each request with this machine's time."""

import socket
import struct
import time

ERA = 2208988800  # from 1900 to 1970

with socket.socket(type=socket.SOCK_DGRAM) as server:
    server.bind(("192.0.2.1", 123))
    while True:
        request, client = server.recvfrom(512)
        now = struct.pack("!Q", int((time.time() + ERA) * 2**32))
        header = struct.pack("!BBbbII4s", 0x24, 1, 4, -20, 0, 0, b"LOCL")
        server.sendto(header + now + request[40:48] + now + now, client)
