"""A connection's end never stops the broker."""

import asyncio
import socket

from kbroker.extensions.http.connections import abort


def test_a_transport_may_be_aborted_after_a_close_that_had_to_wait():
    async def close_then_abort():
        loop, lost = asyncio.get_running_loop(), asyncio.Event()
        ours, theirs = socket.socketpair()
        protocol = type("Noting", (asyncio.Protocol,), {"connection_lost": lambda *_: lost.set()})
        transport, _ = await loop.connect_accepted_socket(protocol, ours)
        transport.write(bytes(2**20))
        transport.close()
        with theirs:
            theirs.setblocking(False)
            while await loop.sock_recv(theirs, 2**20):
                pass
        await lost.wait()
        abort(transport)
        return transport.is_closing()

    assert asyncio.run(close_then_abort())
