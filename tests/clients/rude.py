"""Clients that misbehave. Each prints what it is answered.

rude.py raw       sends its input inside TLS
rude.py many      sends its input at once, and reads replies until the connection closes
rude.py slow      never finishes a head, on 200 connections
rude.py resets    opens and resets HTTP/2 streams as fast as it can, on one connection after another, until its input ends
"""

import contextlib
import os
import re
import select
import socket
import ssl
import sys


def connect(protocol):
    host, port = os.environ["GARITA_PROXY"].split(":")
    plain = socket.create_connection((host, int(port)))
    plain.sendall(b"CONNECT api.example:443 HTTP/1.1\r\n\r\n")
    plain.recv(4096)
    context = ssl.create_default_context()
    context.set_alpn_protocols([protocol])
    return context.wrap_socket(plain, server_hostname="api.example")


def frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def flood_with_resets():
    head = b"\x82\x87\x84\x01\x0bapi.example"
    with connect("h2") as connection:
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b""))
        try:
            for stream in range(1, 2_000_000, 2):
                connection.sendall(frame(1, 5, stream, head) + frame(3, 0, stream, (8).to_bytes(4)))
        except OSError:
            return "dropped"
    return "endured"


if sys.argv[1] == "raw":
    connection = connect("http/1.1")
    with contextlib.suppress(OSError):
        connection.sendall(sys.stdin.buffer.read())
    print(connection.recv(12).decode()[9:])
elif sys.argv[1] == "many":
    connection = connect("http/1.1")
    connection.sendall(sys.stdin.buffer.read())
    print(*re.findall(r"HTTP/1.1 (\d+)", connection.makefile().read()))
elif sys.argv[1] == "slow":
    connections = [connect("http/1.1") for _ in range(200)]
    for connection in connections:
        connection.sendall(b"GET / HTTP/1.1\r\nx: ")
    print("holding", flush=True)
    print(len([connection for connection in connections if b"200" not in connection.recv(100)]))
else:
    while not select.select([sys.stdin], [], [], 0)[0]:
        print(flood_with_resets(), flush=True)
