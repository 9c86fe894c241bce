"""Proxies on loopback, through which a test cuts the links between brokers and to etcd."""

import asyncio
import re
from collections import defaultdict
from contextlib import suppress
from functools import partial

from compat.harness.broker_process import HOST
from kbroker.testing.loop_thread import LoopThread

_CLIENT_ID = re.compile(rb"kbroker-(\d+)")


class Network:
    """As with lost packets, bytes wait while their way is cut, and arrive late if it heals before
    their sender gives up."""

    def __init__(self):
        self._thread = LoopThread()
        self._servers, self._tasks = [], set()
        self._cut = set()
        self._held = defaultdict(list)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._thread.run(self._close())
        self._thread.close()

    def proxy(self, port, target, source=None):
        """Returns its port. Without a `source`, a broker's first request tells who it is."""
        serve = partial(self._serve, port, target, source)
        self._servers.append(self._thread.run(asyncio.start_server(serve, HOST, 0)))
        return self._servers[-1].sockets[0].getsockname()[1]

    def cut(self, *ways):
        """Each is a sender and a receiver."""
        self._thread.run(self._set(self._cut | set(ways)))

    def heal(self):
        self._thread.run(self._set(set()))

    async def _set(self, cut):
        self._cut = cut
        for key in [key for key in self._held if key[0] not in cut]:
            key[1].writelines(self._held.pop(key))

    async def _serve(self, port, target, source, reader, writer):
        self._tasks.add(task := asyncio.current_task())
        writers, pumps = [writer], []
        try:
            with suppress(OSError, asyncio.CancelledError):
                first = await reader.read(1 << 16)
                source = source or (first and int(_CLIENT_ID.search(first)[1]))
                far_reader, far_writer = await asyncio.open_connection(HOST, port)
                writers.append(far_writer)
                self._pass((source, target), far_writer, first)
                pumps = [
                    asyncio.create_task(self._pump((source, target), reader, far_writer)),
                    asyncio.create_task(self._pump((target, source), far_reader, writer)),
                ]
                await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for pump in pumps:
                pump.cancel()
            for each in writers:
                each.close()
            for key in [key for key in self._held if key[1] in writers]:
                del self._held[key]
            self._tasks.discard(task)

    async def _pump(self, way, reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                self._pass(way, writer, data)
                await writer.drain()

    def _pass(self, way, writer, data):
        if way in self._cut:
            self._held[way, writer].append(data)
        else:
            writer.write(data)

    async def _close(self):
        for server in self._servers:
            server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)
        await asyncio.sleep(0)
