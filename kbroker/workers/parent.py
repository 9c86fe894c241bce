"""The workers' parent. It holds the directory's lock and the metadata, and serves no client."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from itertools import combinations

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address
from kbroker.controller.controller import Controller
from kbroker.controller.image import MetadataImage
from kbroker.controller.listener_stores import share_stores
from kbroker.controller.local_store import LocalStore
from kbroker.controller.placement import assign_to_workers
from kbroker.controller.records import FenceBrokerRecord, MetadataRecord, RegisterBrokerRecord
from kbroker.controller.shared_local_store import SharedLocalStore, SharedLocalStoreClient
from kbroker.controller.topic_rules import TopicSpec
from kbroker.errors import KbrokerError, StartupError
from kbroker.extensions.installed import EXTENSIONS
from kbroker.log.data_directory import DataDirectory
from kbroker.log.journal_files import empty_journal
from kbroker.node import Node
from kbroker.protocol.errors import ApiError
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.retry import gather_all
from kbroker.system.clock import Clock
from kbroker.system.disk import Disk
from kbroker.workers.supervisor import WorkerSupervisor


class WorkerParent:
    """Starts and stops with the same methods as a `Node`."""

    def __init__(self, config: BrokerConfig, count: int) -> None:
        self.failure: BaseException | None = None
        self.failed = asyncio.Event()  # Never set: a worker that fails is started again.
        self._config = config
        self._count = count
        self._workers: list[WorkerSupervisor] = []
        self._runs: list[asyncio.Task[bool]] = []
        self._teardown = AsyncExitStack()

    @property
    def address(self) -> Address:
        """The address of the first worker's first listener."""
        listener = self._config.listeners[0]
        return Address(listener.bind.host or "0.0.0.0", self._workers[0].ports[listener.name])

    async def start(self, topics: Sequence[TopicSpec]) -> None:
        _check_port_ranges(self._config, self._count)
        await self._recover(topics)
        config, disk = self._config, Disk()
        directory = DataDirectory(disk, config.data_dir)
        self._teardown.callback(directory.close)
        self._teardown.push_async_callback(disk.threads.close)
        directory.open(config.node_id)
        # A worker replays only its own journal, and its partitions may differ from the last run's.
        empty_journal(directory, disk)
        self._teardown.callback(_end_journal, directory)
        shared_store = SharedLocalStore(LocalStore(disk, directory.metadata_folder))
        self._workers = [
            WorkerSupervisor(number, config, shared_store, directory.lock_descriptor)
            for number in range(self._count)
        ]
        try:
            await shared_store.open()
            client = SharedLocalStoreClient(shared_store)
            await Controller(client).commit(self._assign_partitions)
            client.close()
        except (OSError, ApiError) as error:
            raise StartupError(f"cannot use the data directory {directory.path}: {error}") from None
        self._runs = [asyncio.create_task(worker.run()) for worker in self._workers]
        await gather_all(worker.started for worker in self._workers)

    async def stop(self) -> None:
        for worker in self._workers:
            worker.stop()
        if not all(await asyncio.gather(*self._runs)):
            self.failure = KbrokerError("a worker did not stop cleanly; see the lines above")
        await self._teardown.aclose()

    async def _recover(self, topics: Sequence[TopicSpec]) -> None:
        """Starts and stops one broker over the whole directory, because only a broker that sees all
        partitions can complete the transactions that a power cut interrupted."""
        node = Node(self._config, Clock(), Disk(), EXTENSIONS)
        node.security[self._config.peer_listener].for_peers()  # Fail here, not in each worker.
        await node.start(topics, serves=False)
        await node.stop()
        if node.failure:
            raise StartupError("an internal error ended the start; please report it")

    def _assign_partitions(self, image: MetadataImage) -> list[MetadataRecord]:
        nodes = [worker.node_id for worker in self._workers]
        first = image.configs_of(ResourceType.BROKER, str(nodes[0]))
        return [
            *assign_to_workers(image, nodes),
            *share_stores(first, image, nodes[1:]),
            *(RegisterBrokerRecord(node, None, {}) for node in nodes),
            *map(FenceBrokerRecord, nodes),
        ]


def _check_port_ranges(config: BrokerConfig, count: int) -> None:
    """The usual ports of HTTP and the registry, 8080 and 8081, are too close for two workers."""
    named = [pair for each in EXTENSIONS for pair in each.listen_addresses(config).items()]
    for (name, one), (other_name, other) in combinations(named, 2):
        if (
            one.host == other.host
            and one.port
            and other.port
            and abs(one.port - other.port) < count
        ):
            raise StartupError(
                f"each worker takes the next port, so put {name} and {other_name} "
                f"at least {count} apart"
            )


def _end_journal(directory: DataDirectory) -> None:
    with suppress(OSError):  # A worker has left its journal for the next start.
        directory.end_journal()
