"""A stopped broker's data directory, opened as the destination of a restore or an import."""

import asyncio
import json
import logging
import os
from collections.abc import AsyncIterator, Set
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from kbroker.config.broker import BrokerConfig
from kbroker.controller.controller import Controller
from kbroker.controller.image import INTERNAL_TOPICS, OFFSETS_TOPIC
from kbroker.controller.local_store import LocalStore
from kbroker.controller.metadata_version import new_cluster
from kbroker.controller.placement import assign_to_workers
from kbroker.controller.records import MetadataRecord, ProducerIdsRecord, RegisterBrokerRecord
from kbroker.controller.topic_manager import TopicManager
from kbroker.group_coordinator.coordinator import GroupCoordinator
from kbroker.group_coordinator.records import OffsetCommitKey, OffsetCommitValue
from kbroker.group_coordinator.share.partition_states import set_start_offsets
from kbroker.log.data_directory import DataDirectory
from kbroker.log.journal_files import empty_journal
from kbroker.log.log_manager import LogManager
from kbroker.patterns.matcher import RegexMatcher
from kbroker.protocol.errors import ApiError
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.router import Offsets
from kbroker.system.clock import Clock
from kbroker.system.disk import Disk
from kbroker.system.ids import id_text, new_id
from kbroker.system.scheduler import Scheduler
from kbroker.transfer import copied_log, metadata_records
from kbroker.transfer.contents import BatchChunk, SourceMetadata, TransferError

logger = logging.getLogger(__name__)

# Records the copy's source, each log's end offset and copy time, and the last run's topics.
_RECEIPT = "copied-from.json"
# New ids must also pass those of producers that have not written yet, but outlive a cut-over.
_PRODUCER_ID_MARGIN = 2**32


@dataclass
class CopyResult:
    topics: int
    partitions: int
    bytes: int  # Added by this run.
    groups: int
    open_transactions: int
    topic_defaults: dict[str, str]


@asynccontextmanager
async def destination(
    path: str,
    node_id: int,
    source: str,
    metadata: SourceMetadata,
    *,
    once: bool,
    others: Set[str] = frozenset(),
    disk: Disk | None = None,
    clock: Clock | None = None,
) -> AsyncIterator["CopyDestination"]:
    """`source` names what is copied. Only a copy of the same may be in the folder already and,
    with `once`, only an unfinished one. `others` are the source's topics outside `metadata`."""
    try:
        async with AsyncExitStack() as on_exit:
            copy = CopyDestination(
                path, node_id, source, metadata, disk or Disk(), clock or Clock()
            )
            await copy.open(on_exit, others, once=once)
            yield copy
    except (OSError, ApiError) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
        raise TransferError(f"cannot write to {path}: {cause}; cure that, and run again") from None


class CopyDestination:
    def __init__(
        self,
        path: str,
        node_id: int,
        source: str,
        metadata: SourceMetadata,
        disk: Disk,
        clock: Clock,
    ) -> None:
        self._config = BrokerConfig(
            {"node.id": str(node_id), "durability": "os", "log.journal.bytes": "0"}
        )
        self._source, self._metadata = source, metadata
        self._disk = disk
        self._directory = DataDirectory(self._disk, path)
        self._receipt_path = os.path.join(self._directory.path, _RECEIPT)
        self._failures: list[BaseException] = []
        self._scheduler = Scheduler(clock, self._failures.append)
        self._starts = {key: extent.start for key, extent in metadata.extents().items()}
        self._added_bytes = 0
        self._noted_ends: dict[str, int] = {}
        self._began_ms = self._scheduler.clock.now_ms()
        self._copied_at_ms: dict[str, int] = {}  # When each topic's last finished run began.
        self._unfinished: set[str] = set()  # The topics of an interrupted run.

    @property
    def ends(self) -> Offsets:
        own = (each for each in self._replicas if each.topic not in INTERNAL_TOPICS)
        return {(each.topic, each.index): each.log.end_offset for each in own}

    @property
    def ages_ms(self) -> dict[str, int]:
        """How long ago each topic was last copied."""
        return {name: self._began_ms - at_ms for name, at_ms in self._copied_at_ms.items()}

    async def open(self, on_exit: AsyncExitStack, others: Set[str], *, once: bool) -> None:
        directory, disk, config = self._directory, self._disk, self._config
        on_exit.callback(directory.close)
        on_exit.push_async_callback(disk.threads.close)
        directory.open(config.node_id, for_copy=True)
        directory.refuse_if_member()
        empty_journal(directory, disk)
        self._read_receipt(once=once)
        self._check_unfinished(others)
        self._controller = controller = Controller(LocalStore(disk, directory.metadata_folder))
        image, ever_stored = controller.image, await controller.catch_up()
        if image.workers:
            owner = RegisterBrokerRecord(config.node_id, None, {})
            await controller.commit(lambda _: [*assign_to_workers(image, [config.node_id]), owner])
        logs = LogManager(directory, disk, self._scheduler, config)
        self._replicas = ReplicaManager(image, config, logs)
        on_exit.push_async_callback(self._close_logs)
        await self._replicas.open(ever_stored)
        controller.subscribe(self._replicas.on_topics_changed)
        metadata_records.check_topics(self._metadata, image)
        metadata_records.check_version(self._metadata, image)
        self._check_untouched()
        self._check_logs()

        self._copied_at_ms = (
            dict.fromkeys(self._metadata.topics, self._began_ms) | self._copied_at_ms
        )
        self._write_receipt()
        directory.mark_copying(True)
        cluster_id = image.cluster_id or self._metadata.cluster_id or id_text(new_id())
        identity: list[MetadataRecord] = [
            *([] if image.cluster_id else new_cluster(cluster_id)),
            RegisterBrokerRecord(config.node_id, None, {}),
        ]
        await controller.commit(lambda _: identity)
        directory.mark_formatted(config.node_id, cluster_id)
        await controller.commit(partial(metadata_records.records_for, self._metadata, config))

    async def append(self, chunk: BatchChunk) -> None:
        key = chunk.topic, chunk.partition
        self._starts[key] = max(self._starts[key], chunk.start)
        partition = self._replicas.leading(*key)
        self._added_bytes += copied_log.append_batches(partition, chunk.batches, self._starts[key])
        await asyncio.sleep(0)  # Syncs and checkpoints run beside the copy.

    async def finish(self) -> CopyResult:
        extents = self._metadata.extents()
        for key, extent in extents.items():
            copied_log.set_bounds(self._replicas.leading(*key), self._starts[key], extent.end)
        producers = [self._replicas.leading(*key).log.producers for key in extents]
        highest = max((max(each.by_id, default=0) for each in producers), default=0)
        next_id = max(self._controller.image.next_producer_id, highest + _PRODUCER_ID_MARGIN)
        await self._controller.commit(lambda _: [ProducerIdsRecord(next_id)])
        node_id = self._config.node_id
        await self._controller.commit(
            partial(metadata_records.raised_epochs, self._metadata, node_id)
        )
        await self._commit_offsets()
        await self._replicas.checkpoint_all()
        self._check_logs()
        self._copied_at_ms |= dict.fromkeys(self._metadata.topics, self._began_ms)
        self._write_receipt()
        self._directory.mark_copying(False)
        return CopyResult(
            len(self._metadata.topics),
            len(extents),
            self._added_bytes,
            len({each.group for each in (*self._metadata.offsets, *self._metadata.queue_starts)}),
            len({producer_id for each in producers for producer_id in each.open_transactions}),
            self._metadata.topic_defaults,
        )

    async def _commit_offsets(self) -> None:
        if not (self._metadata.offsets or self._metadata.queue_starts):
            return
        image, topics = self._controller.image, TopicManager(self._controller, self._config)
        await topics.ensure([topics.default_spec(OFFSETS_TOPIC)])
        matcher = RegexMatcher(self._disk.threads)
        groups = GroupCoordinator(image, self._replicas, matcher, self._config, self._scheduler)
        await groups.shards.start()
        now_ms = self._scheduler.clock.now_ms()
        for group, topic, partition, offset, text in self._metadata.offsets:
            stored = OffsetCommitValue(offset, -1, text, now_ms, topic_id=image.topics[topic].id)
            groups.shard_of(group).write([(OffsetCommitKey(group, topic, partition), stored)])
        for group, topic, partition, offset, _ in self._metadata.queue_starts:
            shared = groups.shard_of(group).share_group(group, create=True)
            set_start_offsets(shared, {(image.topics[topic].id, partition): offset})
        groups.shards.close()

    def _read_receipt(self, *, once: bool) -> None:
        directory, stored = self._directory, self._disk.read(self._receipt_path)
        if directory.is_new and not directory.is_copying:
            return
        try:
            receipt = json.loads(stored or b"")
            source, self._noted_ends = receipt["source"], dict(receipt["ends"])
            self._copied_at_ms = dict(receipt.get("copied_at_ms", {}))
            self._unfinished = set(receipt["topics"] if directory.is_copying else ())
        except (ValueError, KeyError, TypeError):
            source = None
        if source != self._source or (once and not directory.is_copying):
            raise TransferError(
                f"{directory.path} holds data; name an empty folder with --data-dir"
            )

    def _check_unfinished(self, others: Set[str]) -> None:
        if omitted := sorted(self._unfinished & others):
            raise TransferError(
                f"{self._directory.path} holds an unfinished copy of {', '.join(omitted)}; "
                "add that to --topics, or copy into an empty folder"
            )
        for name in sorted(self._unfinished - self._metadata.topics.keys()):
            logger.warning("topic %r may lack records: it was deleted during its copy", name)

    def _write_receipt(self) -> None:
        # Other topics keep their noted ends, so that a later run still sees a write to them.
        topics = list(self._metadata.topics)
        own = {f"{t}-{n}": end for (t, n), end in self.ends.items() if t in self._metadata.topics}
        ends = self._noted_ends | own
        receipt = {"source": self._source, "ends": ends, "topics": topics}
        content = json.dumps(receipt | {"copied_at_ms": self._copied_at_ms})
        self._disk.replace(self._receipt_path, content.encode())

    def _check_untouched(self) -> None:
        for (topic, index), end in self.ends.items():
            name = f"{topic}-{index}"
            is_due = topic in self._metadata.topics and topic not in self._unfinished
            if is_due and end not in (0, self._noted_ends.get(name)):
                raise TransferError(
                    f"{name} was written to since it was copied; copy into an empty folder"
                )

    def _check_logs(self) -> None:
        if self._failures:
            raise TransferError("an internal error ended the copy; please report it")
        for partition in self._replicas:
            if partition.error:
                raise ApiError(partition.error, partition.log.folder)
        ends = self.ends
        for key, extent in self._metadata.extents().items():
            if (end := ends.get(key, 0)) > extent.end:
                raise TransferError(
                    f"{key[0]}-{key[1]} ends at offset {end} here, but at {extent.end} in the "
                    "source; copy into an empty folder"
                )

    async def _close_logs(self) -> None:
        await self._scheduler.cancel_tasks()
        await self._disk.threads.drain()
        await self._replicas.checkpoint_all()  # After an interruption, the next run goes on here.
        self._scheduler.close()
        await self._disk.threads.drain()
        self._replicas.close()
