"""Recovery of lost metadata from the data directory of a stopped broker."""

from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import NamedTuple

from kbroker.config.broker import BrokerConfig
from kbroker.config.topic import TopicConfig
from kbroker.controller.controller import Controller
from kbroker.controller.etcd_store import EtcdStore
from kbroker.controller.local_store import LocalStore
from kbroker.controller.records import (
    NO_NODE,
    ClusterRecord,
    FenceBrokerRecord,
    MetadataRecord,
    PartitionRecord,
    ProducerIdsRecord,
    RegisterBrokerRecord,
    RemoveTopicRecord,
    TopicRecord,
)
from kbroker.controller.store import StoreUnavailableError
from kbroker.controller.topic_manager import TopicManager
from kbroker.controller.topic_rules import MAX_PARTITIONS
from kbroker.errors import KbrokerError
from kbroker.log.data_directory import DataDirectory
from kbroker.log.file_cache import FileCache
from kbroker.log.folder_names import HASH_MARK
from kbroker.log.journal_files import empty_journal
from kbroker.log.log import Log
from kbroker.log.recovery import recover
from kbroker.log.topic_id_file import read_topic_id
from kbroker.protocol.errors import ApiError
from kbroker.system.clock import Clock
from kbroker.system.disk import Disk
from kbroker.system.ids import id_text, new_id

# Past any epoch and producer id that the lost metadata may have given out.
_EPOCH_MARGIN = 10_000
_PRODUCER_ID_MARGIN = 2**32


class StoppedBroker(NamedTuple):
    directory: DataDirectory
    controller: Controller
    disk: Disk


class _FoundLog(NamedTuple):
    topic_id: bytes
    last_epoch: int
    last_producer_id: int
    is_compacted: bool


@asynccontextmanager
async def stopped_broker(path: str) -> AsyncIterator[StoppedBroker]:
    disk = Disk()
    directory = DataDirectory(disk, path)
    if not directory.is_formatted:
        raise KbrokerError(f"{directory.path} is not a data directory; check --data-dir")
    async with AsyncExitStack() as on_exit:
        on_exit.callback(directory.close)
        on_exit.push_async_callback(disk.threads.close)
        directory.open(None)
        empty_journal(directory, disk)
        controller = Controller(LocalStore(disk, directory.metadata_folder))
        try:
            await controller.catch_up()
            yield StoppedBroker(directory, controller, disk)
        except StoreUnavailableError as error:
            raise KbrokerError(str(error)) from None
        except (OSError, ApiError) as error:
            raise KbrokerError(f"cannot use {directory.path}: {error}") from None


async def seed_etcd(stopped: StoppedBroker, config: BrokerConfig) -> None:
    """Fills an empty prefix from a member's copy of the metadata."""
    image, history = stopped.controller.image, id_text(new_id())
    if not (stopped.directory.is_member and image.cluster_id):
        raise KbrokerError(f"{stopped.directory.path} has no copy of a cluster's metadata")
    records: list[MetadataRecord] = [
        *(
            _without_leader(each) if isinstance(each, PartitionRecord) else each
            for each in image.snapshot()
        ),
        *map(FenceBrokerRecord, image.live),
        ClusterRecord(image.cluster_id, history),
        ProducerIdsRecord(image.next_producer_id + _PRODUCER_ID_MARGIN),
    ]
    store = EtcdStore(config)
    try:
        await store.begin(image.cluster_id, history, image.position + 1, records)
        head = await store.read_head()
    finally:
        await store.close()
    if head is None or head.history != history:
        raise KbrokerError(f"{store} is not empty; delete its keys, or choose another etcd.prefix")


def _without_leader(state: PartitionRecord) -> PartitionRecord:
    """Moves every candidate to the last known ELR, so logs are compared before one leads."""
    epoch = state.leader_epoch + _EPOCH_MARGIN
    leaderless = replace(state, leader=NO_NODE, leader_epoch=epoch, isr=[], elr=[], log_ends=[])
    return replace(leaderless, last_known_elr=state.isr + state.elr + state.last_known_elr)


async def rebuild(stopped: StoppedBroker, partition_counts: Mapping[str, int]) -> list[str]:
    """Adds what the partitions' folders show and the metadata lacks. Returns the new topics."""
    directory, controller, _ = stopped
    if directory.is_member:
        raise KbrokerError(
            f"{directory.path} belongs to a cluster; remove its metadata folder, and its broker "
            "takes a new copy from etcd"
        )
    image, node, found = controller.image, directory.node_id, _scan_folders(stopped)
    if unknown := partition_counts.keys() - found.keys():
        raise KbrokerError(f"topic {min(unknown)!r} has no folder; create it once the broker runs")
    if not image.cluster_id:
        identity = ClusterRecord(directory.cluster_id or id_text(new_id()))
        records: list[MetadataRecord] = [identity, RegisterBrokerRecord(node, None, {})]
    else:
        records = []
    defaults, added = TopicManager(controller, BrokerConfig({})), []
    for name, logs in found.items():
        topic_id, spec = logs[min(logs)].topic_id, defaults.default_spec(name)
        known = image.topics.get(name)
        if known and known.id != topic_id:
            records.append(RemoveTopicRecord(id_text(known.id)))
        if not known or known.id != topic_id:
            added.append(name)
            records.append(TopicRecord(id_text(topic_id), name, _settings(spec.configs, logs)))
        count = max(max(logs) + 1, partition_counts.get(name, spec.partitions))
        states = known.partitions if known and known.id == topic_id else []
        epochs = [*(each.last_epoch for each in logs.values()), *(s.leader_epoch for s in states)]
        records += [
            PartitionRecord(
                id_text(topic_id), index, [node], [node], node, max(epochs) + _EPOCH_MARGIN
            )
            for index in range(max(count, len(states)))
        ]
    ids = [each.last_producer_id for logs in found.values() for each in logs.values()]
    records.append(ProducerIdsRecord(max([image.next_producer_id, *ids]) + _PRODUCER_ID_MARGIN))
    await controller.commit(lambda _: records)
    return added


def _scan_folders(stopped: StoppedBroker) -> dict[str, dict[int, _FoundLog]]:
    directory, controller, disk = stopped
    found, files = defaultdict[str, dict[int, _FoundLog]](dict), FileCache(disk)
    try:
        for folder in directory.partition_folders():
            name, index = directory.partition_in(folder, controller.image.topics)
            if HASH_MARK in name:
                raise KbrokerError(
                    f"{folder} has only the start of its topic's name; rename it to TOPIC-{index} "
                    "on a file system that tells case apart, or move it away"
                )
            if index < MAX_PARTITIONS and (topic_id := read_topic_id(disk, folder)):
                recover(log := Log(folder, topic_id, TopicConfig({}), files, Clock()))
                last_id = max(log.producers.by_id, default=0)
                found[name][index] = _FoundLog(
                    topic_id, log.epochs.latest, last_id, log.clean_offset > 0
                )
    finally:
        files.close()
    return found


def _settings(internal: Mapping[str, str | None], logs: dict[int, _FoundLog]) -> dict[str, str]:
    """The lost settings may have kept records for longer than the defaults do."""
    if internal:
        return {name: value or "" for name, value in internal.items()}
    is_compacted = any(each.is_compacted for each in logs.values())
    keeping = {"retention.ms": "-1", "retention.bytes": "-1"}
    return keeping | ({"cleanup.policy": "compact"} if is_compacted else {})
