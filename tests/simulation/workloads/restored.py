"""A machine beside the cluster, on which a backup is restored and then served by one broker."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from kbroker.config.broker import BrokerConfig
from kbroker.extensions.installed import EXTENSIONS
from kbroker.node import Node
from kbroker.system.descriptors import BROKERS
from kbroker.transfer import copies
from tests.simulation.client import Client
from tests.simulation.cluster import HostedClient
from tests.simulation.disk import MemoryDisk, Volume
from tests.simulation.loop import SimulatedClock
from tests.simulation.threads import SimulatedThreads

_FOLDER, _NODE_ID = "/restored", 1


def no_progress(step):
    return lambda done, total: None


class RestoreMachine:
    def __init__(self, simulation, host):
        self._simulation, self._host = simulation, host
        self._loop = asyncio.get_running_loop()
        self._clock, self._rng = SimulatedClock(self._loop), simulation.rng(host)
        self._volume = Volume(self._rng)

    async def restore(self, content):
        """A first run may be killed part-way. The power fails once the restore has ended."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "backup")
            path.write_bytes(content)
            if self._rng.random() < 0.5 or not await self._run(path, self._rng.randrange(120)):
                await self._run(path)
        self._volume.cut_power()

    @asynccontextmanager
    async def serving(self):
        """Gives a client of the restored broker."""
        address, process = f"{self._host}:9092", self._loop.new_process(self._host)
        config = BrokerConfig(
            {"node.id": str(_NODE_ID), "log.dirs": _FOLDER, "listeners": f"PLAINTEXT://{address}"}
        )
        node = process.run(Node, config, self._clock, self._new_disk(), EXTENSIONS)
        client = Client(self._simulation, f"{self._host}-reader")
        client.cluster = HostedClient(address, self._loop.new_process(client.name))
        try:
            await process.spawn(node.start())
            yield client
        finally:
            process.crash()
            BROKERS.discard(node.server.connection_quotas)

    async def _run(self, path, killed_after=-1):
        """Returns whether it came to its end before that many changes on the disk."""
        process, disk, ended = self._loop.new_process(self._host), self._new_disk(), asyncio.Event()

        def kill():
            self._simulation.count("restore interrupted")
            process.crash()
            ended.set()

        disk.halt_after(killed_after, kill)
        place = str(path), _FOLDER, _NODE_ID
        task = process.spawn(copies.restore(*place, no_progress, disk=disk, clock=self._clock))
        task.add_done_callback(lambda _: ended.set())
        await ended.wait()
        if not process.is_crashed:
            task.result()
        elif task.done():
            task.exception()  # What it met on the halted disk.
        return not process.is_crashed

    def _new_disk(self):
        disk = MemoryDisk(self._volume, self._clock, self._simulation.open_inodes)
        disk.threads = SimulatedThreads(self._rng)
        return disk
