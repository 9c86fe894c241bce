"""Kafka's ReplicaManager: keeps partitions in step with the metadata, and appends to them."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Literal

from kbroker.config.broker import BrokerConfig
from kbroker.config.description import topic_config
from kbroker.config.topic import TopicConfig
from kbroker.controller.config_rules import broker_layers
from kbroker.controller.image import INTERNAL_TOPICS, MetadataImage, TopicImage
from kbroker.controller.records import NO_NODE, PartitionRecord
from kbroker.log.errors import CorruptLogError
from kbroker.log.group_durability import checkpoint_together, make_servable
from kbroker.log.log_manager import LogManager
from kbroker.log.retention import RetentionHolds
from kbroker.log.validation import stamp_append_time
from kbroker.observe.event_bus import EventBus
from kbroker.observe.metrics import TopicMetrics
from kbroker.protocol.batch import LOG_APPEND_TIME, NO_TIMESTAMP, TRANSACTIONAL
from kbroker.protocol.compression import Codec
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.produce import ACKS_ALL
from kbroker.replication.compaction_holds import CompactionHolds
from kbroker.replication.folder_chooser import FolderChooser
from kbroker.replication.folder_removal import remove_stray_folders
from kbroker.replication.hooks import BatchCheck, BatchCheckSelector, QuickBatchCheck
from kbroker.replication.partition import Partition
from kbroker.replication.partition_role import Role, RoleEvent
from kbroker.replication.pending_append import PendingAppend, WriteDeniedError, Writer
from kbroker.replication.read_ahead import ReadAhead
from kbroker.replication.refused_batches import RefusedBatches
from kbroker.replication.replication_quota import ReplicationQuotas
from kbroker.replication.shared_reads import SharedReads
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import COSTLY_ITEMS, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, paced, unpaced, without_first_pauses

_RESIGNING = Role.RESIGNING  # A global is cheaper to read than an enum's member.
_MAX_CHECKPOINTS_AT_ONCE = 16
# A change of no more partitions is made in one step, so that no client is told to retry.
_MAX_PARTITIONS_AT_ONCE = 64


# Says what must stay, or may go early, in a partition that this broker leads.
RetentionHook = Callable[[Partition], Awaitable[RetentionHolds]]


class ReplicaManager:
    def __init__(
        self, image: MetadataImage, config: BrokerConfig, logs: LogManager, incarnation: str = ""
    ) -> None:
        """No replica leads or follows until the image has this `incarnation` of the broker."""
        self._image = image
        self._config = config
        self.logs = logs
        self._clock = logs.scheduler.clock
        self._incarnation = incarnation
        self._was_registered = False
        self._live_epochs: dict[int, int] = {}
        self.threads = logs.disk.threads
        self.read_ahead = ReadAhead(self.threads)
        self.shared_reads = SharedReads()
        self._quotas = ReplicationQuotas(config, self._clock)
        self._folder_chooser = FolderChooser(logs.directory, logs.disk, image)
        self.compaction_holds = CompactionHolds(self._clock)
        self.refused_batches = RefusedBatches(image, config.producer_expiration_ms, self._clock)
        self.has_refused_while_resigning = False
        self.bus = EventBus(self._clock)
        self.traffic: defaultdict[str, TopicMetrics] = defaultdict(TopicMetrics)
        # A topic's partitions, by its name and by its id: requests come with either.
        self._topics: dict[str | bytes, list[Partition]] = {}
        self._hosted: dict[Partition, None] = {}
        self.change_ended = asyncio.Event()  # Clear while it acts on a change of the metadata.
        self.change_ended.set()
        self.to_review: dict[Partition, None] = {}
        self.review_wanted = asyncio.Event()
        self._check_selectors: list[BatchCheckSelector] = []
        self.retention_hooks: list[RetentionHook] = []
        # Each is called with a partition that this broker leads, whenever its metadata changes.
        self.leader_hooks: list[Callable[[Partition], None]] = []
        # Told whom a replica is to follow, or `NO_NODE`.
        self.on_following: Callable[[Partition, int], None] = lambda *_: None
        self.on_changed: Callable[[], None] = lambda: None  # Called when `is_changing` ends.
        self.on_failure: Callable[[Partition], None] = lambda _: None  # Perhaps more than once.

    def __iter__(self) -> Iterator[Partition]:
        """Gives a snapshot of the hosted partitions, which is safe to use across an `await`."""
        return iter(list(self._hosted))

    @property
    def is_changing(self) -> bool:
        return not self.change_ended.is_set()

    @property
    def is_registered(self) -> bool:
        own = self._image.brokers.get(self._config.node_id)
        return own is not None and own.incarnation == self._incarnation

    def add_batch_check(self, selector: BatchCheckSelector) -> None:
        """The selector is asked about each partition now, and whenever its topic changes."""
        self._check_selectors.append(selector)
        for partition in self:
            self._select_checks(partition)

    def batch_checks_of(self, topic: str, config: TopicConfig) -> tuple[BatchCheck, ...]:
        selected = (select(topic, config) for select in self._check_selectors)
        return tuple(check for check in selected if check is not None)

    def leading(self, topic: str | bytes, index: int, or_following: bool = False) -> Partition:
        """Finds a partition by its topic's name or id. Raises `ApiError` unless it is led here."""
        partitions = self._topics.get(topic)
        if partitions is None and isinstance(topic, bytes):
            raise ApiError(Error.UNKNOWN_TOPIC_ID)
        if partitions is None or not 0 <= index < len(partitions):
            raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION)
        partition = partitions[index]
        if partition.error and not (or_following and partition.role is Role.FOLLOWER):
            raise ApiError(partition.error)
        return partition

    def append(
        self, partition: Partition, pending: PendingAppend, writer: Writer
    ) -> tuple[int, int]:
        """The one write path for produced batches. It checks in Kafka's order, never pauses, and
        stores all of the batches or none. Raises `ApiError` or `WriteDeniedError`.

        Returns the base offset, and the append time if the topic sets one. Like Kafka, it answers
        a resent batch with the original's offset and timestamp, of whatever type.
        """
        sent, log, authorizer = pending.sent, partition.log, writer.authorizer
        is_transactional = sent.attributes & TRANSACTIONAL
        if authorizer and authorizer.is_checked:
            if not authorizer.may(Operation.WRITE, Resource.TOPIC, partition.topic):
                raise WriteDeniedError(Resource.TOPIC, partition.topic)
            resource, name = Resource.TRANSACTIONAL_ID, writer.transactional_id or ""
            if is_transactional and not authorizer.may(Operation.WRITE, resource, name):
                raise WriteDeniedError(resource, name)
        if not writer.supports_zstd and sent.codec == Codec.ZSTD:
            raise ApiError(Error.UNSUPPORTED_COMPRESSION_TYPE)
        if partition.topic in INTERNAL_TOPICS:
            raise ApiError(Error.INVALID_TOPIC_EXCEPTION, "Only the broker writes to this topic.")
        if is_transactional:
            assert writer.verify_transaction
            writer.verify_transaction(partition, sent)
        if not ACKS_ALL <= writer.acks <= 1:
            raise ApiError(Error.INVALID_REQUIRED_ACKS)
        pending.log_start_offset = log.start_offset
        if partition.followers and writer.acks == ACKS_ALL:
            partition.check_replicas()
        if is_transactional:
            log.producers.check_first(sent, starts_at_zero=writer.has_epoch_per_transaction)
        if pending.error:
            try:
                raise pending.error
            finally:
                pending.error = None  # Its traceback holds this frame, which would make a cycle.
        is_idempotent = sent.producer_id >= 0
        if is_idempotent and not log.producers.knows_sequence_of(sent.producer_id):
            self.refused_batches.check_first(partition, sent)
        records, header, run = pending.records, pending.header, pending.run
        for check in pending.checks:
            check.check_append(partition.topic, header, writer.transactional_id, authorizer)
        if pending.stamps_time:
            records, header = stamp_append_time(records, header, self._clock.now_ms())
        if partition.role is _RESIGNING:
            self.has_refused_while_resigning = True
            raise ApiError(Error.NOT_LEADER_OR_FOLLOWER)
        if is_idempotent and (original := log.producers.find_duplicate(header)):
            if len(run) > 1:  # Each needs its own answer.
                raise ApiError(Error.DUPLICATE_SEQUENCE_NUMBER)
            return original.base_offset, original.timestamp
        reserve = self.logs.reserve
        reserve.allowance -= len(records)
        if reserve.allowance < 0 and not reserve.renew(len(records)):
            if is_idempotent:
                log.producers.note_refused(header)
            raise ApiError(Error.KAFKA_STORAGE_ERROR, "The broker's disk is full.")
        append_time = header.max_timestamp if header.attributes & LOG_APPEND_TIME else NO_TIMESTAMP
        return partition.append_unchecked(records, header, run), append_time

    def is_about_to_lead(self, topic: str | bytes, index: int) -> bool:
        """Whether the change under way makes this broker its leader, and has yet to reach it."""
        state = self._image.state_of(topic, index)
        if not (self.is_changing and state and state.leader == self._config.node_id):
            return False
        partitions = self.of_topic(topic)
        return index >= len(partitions) or bool(partitions[index].error)

    def of_topic(self, topic: str | bytes) -> list[Partition]:
        """Returns all of a topic's partitions. During a large change, they lag behind the image."""
        return self._topics.get(topic, [])

    async def open(self, ever_stored: list[TopicImage]) -> None:
        """Recovers every log, and finishes the deletions that a crash cut short."""
        image = self._image
        deleted = [topic for topic in ever_stored if not image.has_topic(topic)]
        self._folder_chooser.open()
        await remove_stray_folders(self.logs, image, self._config.node_id, deleted)
        pacer, configs = Pacer(), _TopicConfigs(image, self._config)
        for topic in image.topics.values():
            unpaced(self._open_partitions(topic, configs.of(topic)))
            await pacer.breathe()
        await make_servable(self.logs, [partition.storage for partition in self])
        await self.on_topics_changed(list(image.topics.values()))

    async def on_topics_changed(self, topics: list[TopicImage]) -> None:
        """The image stays as it is meanwhile. Until its turn comes, a partition keeps its role, as
        it does on a broker that has yet to hear of the change."""
        image = self._image
        if self._was_registered != self.is_registered:
            self._was_registered = self.is_registered
            topics = list(dict.fromkeys([*topics, *image.topics.values()]))
        count = sum(len(topic.partitions) for topic in topics[: _MAX_PARTITIONS_AT_ONCE + 1])
        may_pause = count > _MAX_PARTITIONS_AT_ONCE
        deleted: list[Partition] = []
        moved_away: list[Partition] = []
        self.change_ended.clear()
        # A change of a broker's settings comes with every topic.
        self._quotas.configure(broker_layers(image, self._config))
        # First, since a snapshot may also bring a new topic of the same name.
        await self._run(self._drop_deleted(topics, deleted), may_pause)
        await self._remove(deleted)
        await self._run(self._take_roles(topics, moved_away), may_pause)
        self.change_ended.set()
        self.on_changed()
        await paced(self._recount_followers())
        await self._remove(moved_away)

    def take_role(self, partition: Partition, state: PartitionRecord) -> None:
        leader = state.leader if self._was_registered else NO_NODE
        partition.throttle = self._quotas.of(state, partition.log.config)
        if not self._was_registered:
            partition.suspend()
        elif leader == self._config.node_id:
            partition.lead(state, self._image)
            for hook in () if partition.error else self.leader_hooks:
                hook(partition)
        else:
            partition.follow(state.leader_epoch)
        self.on_following(partition, leader if partition.role is Role.FOLLOWER else NO_NODE)
        if leader == NO_NODE or state.elr or state.last_known_elr or partition.has_failed:
            self._ask_review(partition)

    async def checkpoint_all(self) -> None:
        """For a broker that serves no client."""
        await checkpoint_together(self.logs, [partition.storage for partition in self])

    def close(self) -> None:
        """Call after the disk's workers have finished."""
        for partition in self:
            partition.storage.retire()
        self.logs.close()

    async def _run(self, steps: Steps[None], may_pause: bool) -> None:
        """A recovery begins with a job for a thread, and from there on it pauses in any case."""
        await paced(steps if may_pause else without_first_pauses(steps), self.threads)

    def _drop_deleted(self, topics: list[TopicImage], released: list[Partition]) -> Steps[None]:
        for topic in topics:
            if not self._image.has_topic(topic):
                for partition in self._topics[topic.id]:
                    if partition.is_hosted:
                        released.append(self._release(partition, RoleEvent.DELETE))
                    yield None
                del self._topics[topic.id], self._topics[topic.name]
                self.traffic.pop(topic.name, None)
                self._folder_chooser.forget(topic)
            yield None

    def _take_roles(self, topics: list[TopicImage], released: list[Partition]) -> Steps[None]:
        image, configs = self._image, _TopicConfigs(self._image, self._config)
        for topic in filter(image.has_topic, topics):
            yield from self._open_partitions(topic, config := configs.of(topic))
            partitions = self._topics[topic.id]
            for partition, state in zip(partitions, topic.partitions, strict=True):
                if self._config.node_id in state.replicas:
                    partition.storage.reconfigure(config)
                    self._select_checks(partition)
                    self.take_role(partition, state)
                elif partition.is_hosted:
                    released.append(self._release(partition, RoleEvent.MOVE_AWAY))
                    partitions[state.index] = self._new_partition(topic, state.index, config)
                yield None

    def _select_checks(self, partition: Partition) -> None:
        checks = partition.batch_checks = self.batch_checks_of(
            partition.topic, partition.log.config
        )
        partition.quick_check = None
        if len(checks) == 1 and isinstance(checks[0], QuickBatchCheck):
            partition.quick_check = checks[0].passes_at_once

    def _recount_followers(self) -> Steps[None]:
        image = self._image
        if self._live_epochs != (live := {node: image.brokers[node].epoch for node in image.live}):
            self._live_epochs = live
            for partition in self:
                partition.recount_followers()
                yield None

    def _open_partitions(self, topic: TopicImage, config: TopicConfig) -> Steps[None]:
        indexes = range(len(self.of_topic(topic.id)), len(topic.partitions))
        added = yield from list_in_steps(
            (self._new_partition(topic, index, config) for index in indexes), COSTLY_ITEMS
        )
        # All at once, since keys are assigned by the count of partitions.
        partitions = self._topics[topic.name] = self._topics.setdefault(topic.id, [])
        partitions += added
        for partition, state in zip(partitions, topic.partitions, strict=True):
            if not partition.is_hosted and self._config.node_id in state.replicas:
                yield from self._host(partition, state)
            yield None

    def _new_partition(self, topic: TopicImage, index: int, config: TopicConfig) -> Partition:
        folder = self._folder_chooser.choose(topic, index)
        log = self.logs.new_log(folder, topic.id, config)
        traffic = self.traffic[topic.name]
        return Partition(topic.name, index, log, self.logs, self._ask_review, traffic, self.bus)

    def _host(self, partition: Partition, state: PartitionRecord) -> Steps[None]:
        loaded = None
        if self.logs.is_stored(partition.log.folder):
            loaded = yield from self.logs.load(partition.log)
            others = {*state.isr, *state.elr, *state.last_known_elr} - {self._config.node_id}
            if others and isinstance(loaded.failure, CorruptLogError):
                loaded = yield from self.logs.set_aside(loaded)
        partition.open(loaded)
        self._hosted[partition] = None

    def _release(
        self, partition: Partition, event: Literal[RoleEvent.MOVE_AWAY, RoleEvent.DELETE]
    ) -> Partition:
        del self._hosted[partition]
        partition.close(event)
        self.shared_reads.clear()
        self.on_following(partition, NO_NODE)
        self.to_review.pop(partition, None)
        return partition

    async def _remove(self, released: list[Partition]) -> None:
        pacer = Pacer()
        for partition in released:
            # Background work goes by path, so it must end before the path is freed.
            async with partition.storage.maintenance_lock:
                pass
            await pacer.breathe()
        await self.logs.discard([partition.log.folder for partition in released])

    def _ask_review(self, partition: Partition) -> None:
        self.to_review[partition] = None
        self.review_wanted.set()
        if partition.has_failed:
            self.on_failure(partition)


class _TopicConfigs:
    """Caches topic configs during one change, because most topics have the same settings."""

    def __init__(self, image: MetadataImage, config: BrokerConfig) -> None:
        self._layers = broker_layers(image, config)
        self._by_settings: dict[frozenset[tuple[str, str]], TopicConfig] = {}

    def of(self, topic: TopicImage) -> TopicConfig:
        settings = frozenset(topic.configs.items())
        if settings not in self._by_settings:
            self._by_settings[settings] = topic_config(topic.configs, self._layers)
        return self._by_settings[settings]


async def checkpoint_each(partitions: Iterable[Partition]) -> None:
    due, pacer = [], Pacer()
    for partition in partitions:
        if partition.storage.needs_checkpoint:
            due.append(partition)
        await pacer.breathe()
    remaining = iter(due)

    async def take_turns() -> None:
        for partition in remaining:
            await partition.storage.checkpoint()

    await asyncio.gather(*(take_turns() for _ in due[:_MAX_CHECKPOINTS_AT_ONCE]))
