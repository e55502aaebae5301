"""What nginx cannot be: `origin PORT` takes uploads and sends events, `delay PORT TARGET` adds a 40 ms round trip.

A further argument to `delay` limits each direction to so many bytes a second.
"""

import asyncio
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ONE_WAY = 0.02
# As with TCP, the limit is on bytes, however many writes they came in.
MAX_BYTES_IN_FLIGHT = 4 << 20
BYTES_A_SECOND = int(sys.argv[4]) if len(sys.argv) > 4 else 0


class Origin(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_PUT(self) -> None:
        left = int(self.headers["Content-Length"])
        while left and (piece := self.rfile.read(min(left, 1 << 20))):
            left -= len(piece)
        self.send_response(200)
        self.end_headers()

    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        for _ in range(200):
            time.sleep(0.005)
            self.wfile.write(f"{time.time():.6f}\n".encode())


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    pieces: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
    in_flight = 0
    has_room = asyncio.Event()

    async def deliver() -> None:
        nonlocal in_flight
        while True:
            due, piece = await pieces.get()
            await asyncio.sleep(due - time.monotonic())
            if not piece:
                return writer.close()
            writer.write(piece)
            await writer.drain()
            in_flight -= len(piece)
            has_room.set()

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(deliver())
        sent_at = 0.0
        while piece := await reader.read(1 << 14 if BYTES_A_SECOND else 1 << 18):
            sent_at = max(sent_at, time.monotonic()) + (len(piece) / BYTES_A_SECOND if BYTES_A_SECOND else 0)
            await pieces.put((sent_at + ONE_WAY, piece))
            in_flight += len(piece)
            while in_flight >= MAX_BYTES_IN_FLIGHT:
                has_room.clear()
                await has_room.wait()
        await pieces.put((time.monotonic() + ONE_WAY, b""))


async def delay(port: int, target: int) -> None:
    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # TCP's own handshake.
        await asyncio.sleep(2 * ONE_WAY)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer), return_exceptions=True)

    await (await asyncio.start_server(connected, "127.0.0.1", port)).serve_forever()


if sys.argv[1] == "origin":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Origin).serve_forever()
else:
    asyncio.run(delay(int(sys.argv[2]), int(sys.argv[3])))
