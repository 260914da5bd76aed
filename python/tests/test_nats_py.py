"""The one private method of nats-py that the client overrides."""

import asyncio
import contextlib

from robustgd.transport.nats_connection import _Client


async def cleans_up(client):
    """Whether closing finishes its work when the broker has gone, and a message is still unsent."""
    closed = asyncio.Event()

    async def broker(reader, writer):
        writer.write(b'INFO {"max_payload": 1048576}\r\n')
        await reader.readuntil(b"PING\r\n")
        writer.write(b"PONG\r\n")
        await reader.readuntil(b"last")
        writer.transport.abort()

    async def on_closed():
        closed.set()

    async def ignore(_error):
        pass

    async with await asyncio.start_server(broker, "127.0.0.1", 0) as server:
        url = f"nats://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await client.connect(url, allow_reconnect=False, pending_size=0, closed_cb=on_closed, error_cb=ignore)
        await client.publish("last")
        while not client.is_closed:
            await client.publish("more", bytes(1 << 16))
            await asyncio.sleep(0)
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(closed.wait(), 20)
    return closed.is_set()


def test_a_lost_connection_is_cleaned_up():
    """nats-py 2.17's own Client fails this. Once it passes, the override can go."""
    assert asyncio.run(cleans_up(_Client()))
