"""The simulated cluster: machines that each run a real `Node`, and restart it as systemd would."""

import asyncio
import errno
from collections import Counter
from contextlib import contextmanager
from functools import partial

from kbroker.config.broker import BrokerConfig
from kbroker.errors import StartupError
from kbroker.extensions.installed import EXTENSIONS
from kbroker.node import Node
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.system.descriptors import BROKERS
from tests.simulation.checks import require_none
from tests.simulation.client import StrictConnection
from tests.simulation.disk import MemoryDisk, Volume
from tests.simulation.journal_watch import count_paths
from tests.simulation.loop import SimulatedClock
from tests.simulation.network import SimulatedNetwork
from tests.simulation.restarts import RestartCheck
from tests.simulation.schema_work import run_schema_work_inline
from tests.simulation.store import SimulatedBackend, SimulatedStore, StoreClient
from tests.simulation.threads import SimulatedThreads

_PORT = 9092
_RESTART_PAUSE_S = 0.5
# A small journal reuses its files all the time, and a large one keeps old entries for long.
_JOURNAL_KIB = 0, 32, 32, 128, 128, 512, 512, 2048, 2048, 2048
# Periodic work comes round often enough to meet the faults of a short run.
SETTINGS = {
    "log.dirs": "/data",
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "replica.lag.time.max.ms": 6000,
    "replica.fetch.wait.max.ms": 2000,
    "leader.imbalance.check.interval.seconds": 15,
    "log.retention.check.interval.ms": 4000,
    "log.cleaner.backoff.ms": 3000,
    "log.flush.offset.checkpoint.interval.ms": 10_000,
    "group.initial.rebalance.delay.ms": 200,
    # Idempotence is promised only until a producer expires, and the clocks may jump by days.
    "producer.id.expiration.ms": 2**31 - 1,
}


class _WatchedNode(Node):
    on_logs_opened = None

    async def _open_logs(self, *arguments):
        replicas = await super()._open_logs(*arguments)
        self.on_logs_opened(replicas)
        return replicas


class Machine:
    def __init__(self, cluster, node_id):
        self.node_id, self.host = node_id, f"node{node_id}"
        self.clock = SimulatedClock(cluster.loop)
        self.volume = Volume(cluster.loop.rng(f"volume {self.host}"))
        self.node = None  # Only while it serves.
        self.image = None  # Also while it stops, since it still answers then.
        self.process = self.disk = None
        self._replicas = None  # From when a process has opened its logs, until it ends.
        self._restart_check = RestartCheck(self.volume)
        self.volume.before_change.append(self._restart_check.note_change)
        self.volume.before_change.append(partial(count_paths, self, cluster.timeline))
        self._cluster = cluster
        self._holds = 0
        self._has_ended = self._is_asked_to_stop = None
        own = {"node.id": node_id, "listeners": f"PLAINTEXT://{self.host}:{_PORT}"}
        own["log.journal.bytes"] = 1024 * cluster.loop.rng(f"journal {node_id}").choice(
            _JOURNAL_KIB
        )
        self._settings = {name: str(value) for name, value in (SETTINGS | own).items()}

    @property
    def is_running(self):
        return self.process is not None and not self.process.is_crashed

    @property
    def logs(self):
        return self._replicas and self._replicas.logs

    async def supervise(self):
        while True:
            if not self._holds:
                await self._run_once()
            await asyncio.sleep(_RESTART_PAUSE_S)

    @contextmanager
    def kept_down(self):
        """Once its process has ended, no other starts until the block does."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    def kill(self):
        self._end("killed", is_power_cut=False)

    def cut_power(self):
        self._end("lost its power", is_power_cut=True)
        self.volume.cut_power()

    def wipe(self):
        self.cut_power()
        self.volume.wipe()
        self._restart_check.forget()

    def stop(self):
        """A controlled shutdown. A node that is still starting stops once it has started."""
        if self.is_running:
            self._is_asked_to_stop.set()

    async def _run_once(self):
        loop = self._cluster.loop
        self.process = loop.new_process(self.host)
        self.disk = MemoryDisk(self.volume, self.clock, self._cluster.open_inodes)
        self.disk.threads = SimulatedThreads(loop.rng(f"threads {self.host}"))
        self._has_ended, self._is_asked_to_stop = asyncio.Event(), asyncio.Event()
        config, timeline = BrokerConfig(self._settings), self._cluster.timeline
        client = StoreClient(self._cluster.store, self.host, config, timeline)
        backend = partial(SimulatedBackend, client, config, self.disk)
        arguments = config, self.clock, self.disk, EXTENSIONS, None, backend
        node = self.process.run(_WatchedNode, *arguments)
        run_schema_work_inline(node, loop.rng(f"schema work {self.host}"))
        node.on_logs_opened = partial(self._check_restart, self.process)
        self._cluster.connection_quotas.append(node.server.connection_quotas)
        self.process.spawn(self._serve(node, self.process))
        await self._has_ended.wait()
        BROKERS.discard(node.server.connection_quotas)

    async def _serve(self, node, process):
        timeline = self._cluster.timeline
        timeline.note("starts")
        try:
            await node.start()
            if process.is_crashed:
                return
            self.node, self.image = node, node.image
            await self._is_asked_to_stop.wait()
            self.node = None
            await node.stop()
        except Exception as error:  # noqa: BLE001
            if process.is_crashed:
                return
            timeline.note(f"exits: {error}")
            if not (isinstance(error, StartupError) and self.disk.has_faulted):
                self._cluster.on_bug(error)
            timeline.count("start refused on a failing disk")
        self._end("has stopped", is_power_cut=False)

    def _check_restart(self, process, replicas):
        if not process.is_crashed:
            self._replicas = replicas
            require_none(f"the start of {self.host}", list(self._restart_check.faults(replicas)))

    def _end(self, how, is_power_cut):
        if self.is_running:
            if self._replicas:
                self._restart_check.note_end(self._replicas)
            self._cluster.timeline.note(f"{self.host} {how}")
            self.node = self.image = self._replicas = None
            self.disk.halt()
            self._has_ended.set()
            self.process.crash(is_power_cut)


class HostedClient(ClusterClient):
    """Its connections come from a host of its own, whichever task opens them."""

    def __init__(self, bootstrap_servers, process):
        super().__init__(bootstrap_servers, process.host)
        self._process = process

    async def _open(self, address):
        with self._process.entered():
            return await StrictConnection.open(address, self._process.host)


class Cluster:
    def __init__(self, loop, timeline, size, on_bug):
        self.loop, self.timeline, self.on_bug = loop, timeline, on_bug
        self.network = SimulatedNetwork(loop)
        self.network.read_file = self._read_file
        self.open_inodes, self.connection_quotas = [], []
        self.machines = {number: Machine(self, number) for number in range(1, size + 1)}
        self.clients = {}
        self.store = None
        self._blocks = Counter()

    async def start(self):
        self.store = SimulatedStore(self.loop, self.network, self.timeline)
        for machine in self.machines.values():
            self.loop.create_task(machine.supervise())
        await self.until_all_serve()

    async def until_all_serve(self):
        machines = self.machines.values()
        while not all(
            each.node and len(each.node.image.live) == len(machines) for each in machines
        ):
            await asyncio.sleep(0.1)

    def close(self):
        for quotas in self.connection_quotas:
            BROKERS.discard(quotas)

    def client(self, name):
        if name not in self.clients:
            servers = ",".join(f"{each.host}:{_PORT}" for each in self.machines.values())
            self.clients[name] = HostedClient(servers, self.loop.new_process(name))
        return self.clients[name]

    @contextmanager
    def blocking(self, links):
        """A link that several faults block opens when the last of them ends."""
        for link in links:
            self._blocks[link] += 1
            self.network.block(*link)
        yield
        for link in links:
            self._blocks[link] -= 1
            if not self._blocks[link]:
                self.network.unblock(*link)

    def _read_file(self, descriptor, size, position):
        if descriptor < 0:
            raise OSError(errno.EBADF, "the file is closed")
        return bytes(self.open_inodes[descriptor].live[position : position + size])
