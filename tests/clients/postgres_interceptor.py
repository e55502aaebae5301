"""Stands between a client and Postgres on loopback, with a certificate of its own. Takes its port and the server's."""

import asyncio
import os
import ssl
import sys

SSL_REQUEST = bytes([0, 0, 0, 8, 4, 210, 22, 47])


async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()


async def serve(from_client, to_client):
    own = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    own.load_cert_chain(f"{os.environ['ROOT']}/other.pem", f"{os.environ['ROOT']}/other.key")
    await from_client.readexactly(len(SSL_REQUEST))
    to_client.write(b"S")
    await to_client.start_tls(own)

    from_server, to_server = await asyncio.open_connection("127.0.0.1", int(sys.argv[2]))
    to_server.write(SSL_REQUEST)
    await from_server.readexactly(1)
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname = False
    unverified.verify_mode = ssl.CERT_NONE
    await to_server.start_tls(unverified)
    await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]))
    print("up", flush=True)
    await server.serve_forever()


asyncio.run(main())
