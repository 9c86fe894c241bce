"""Runs a `DelayPartition` for each partition of a delay topic that this broker leads."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from kbroker.client.delay_topics import DELAY_PREFIX
from kbroker.config.broker import BrokerConfig
from kbroker.config.description import topic_config
from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import trim
from kbroker.controller.config_rules import broker_layers
from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.extensions.delays.due_time import check_batch
from kbroker.extensions.delays.partition import DelayPartition
from kbroker.extensions.delays.settings import MAX_WAITING_RECORDS, TARGET
from kbroker.protocol.batch import TRANSACTIONAL, BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.records import scanner_of
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.internal_client import InternalClient
from kbroker.security.acls import Operation, Resource
from kbroker.security.authorizer import Authorizer
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps

_COUNT_EVERY_MS = 100


@dataclass(eq=False)
class DelayManager:
    _config: BrokerConfig
    _scheduler: Scheduler
    _image: MetadataImage
    _replicas: ReplicaManager
    _brokers: InternalClient

    def __post_init__(self) -> None:
        self.partitions: dict[Partition, DelayPartition] = {}
        self._tasks: dict[Partition, asyncio.Task[None]] = {}
        self._watchers: dict[Partition, Callable[[], None]] = {}
        self._targets: dict[str, TopicConfig] = {}
        self._waiting, self._counted_ms = 0, -float("inf")
        self._is_closed = False

    def on_topics_changed(self, topics: Iterable[TopicImage]) -> None:
        self._targets.clear()
        for topic in topics:
            for partition in self._replicas.of_topic(topic.id):
                if partition.is_hosted and partition.log.config[TARGET]:
                    watcher = self._watchers.setdefault(partition, partial(self._review, partition))
                    partition.watchers[watcher] = None
                if partition in self._watchers:
                    self._review(partition)

    def check_records(self, config: TopicConfig, header: BatchHeader, body: bytes) -> Steps[None]:
        """Checks the records of a batch that is produced to a delay topic."""
        name, now_ms = config[TARGET], self._scheduler.clock.now_ms()
        yield from check_batch(scanner_of(header, body), self._config_of(name), now_ms)
        # A record that another extension refuses further along the chain could never be delivered.
        seen = set[str]()
        while name not in seen and (target := self._config_of(name)):
            seen.add(name)
            for check in self._replicas.batch_checks_of(name, target):
                if check is not self:
                    yield from check.check_records(target, header, body)
            name = target[TARGET]

    def _config_of(self, name: str) -> TopicConfig | None:
        if name not in self._targets and (target := self._image.topics.get(name)):
            layers = broker_layers(self._image, self._config)
            self._targets[name] = topic_config(target.configs, layers)
        return self._targets.get(name)

    def check_append(
        self,
        topic: str,
        header: BatchHeader,
        transactional_id: str | None,
        authorizer: Authorizer | None,
    ) -> None:
        """Bounds the waiting records. A delivery from another delay topic is exempt, or a chain of
        delay topics could never drain."""
        is_broker = authorizer is None or authorizer.may(Operation.CLUSTER_ACTION, Resource.CLUSTER)
        if (
            is_broker
            and header.attributes & TRANSACTIONAL
            and self._delivers_to(topic, transactional_id or "")
        ):
            return
        if (now_ms := self._scheduler.clock.monotonic_ms()) >= self._counted_ms + _COUNT_EVERY_MS:
            self._waiting = sum(len(each.due_index) for each in self.partitions.values())
            self._counted_ms = now_ms
        if self._waiting >= (most := self._config[MAX_WAITING_RECORDS]):
            raise ApiError(Error.POLICY_VIOLATION, f"delay.max.waiting.records is {most}.")

    def _delivers_to(self, topic: str, transactional_id: str) -> bool:
        """Whether the id is that of a delay partition whose target is `topic`. The transaction
        coordinator has confirmed that the producer holds the id."""
        name, _, index = transactional_id.rpartition("-")
        source = self._image.topics.get(name.removeprefix(DELAY_PREFIX))
        target = trim(source.configs.get(TARGET.name, "")) if source else None
        return name.startswith(DELAY_PREFIX) and index.isdigit() and target == topic

    def needed_from(self, partition: Partition) -> int:
        return self.partitions[partition].needed_from if partition in self.partitions else 0

    def close(self) -> None:
        self._is_closed = True
        for partition in list(self._watchers):
            self._review(partition)

    def _review(self, partition: Partition) -> None:
        is_delayed = partition.is_hosted and partition.log.config[TARGET] and not self._is_closed
        leadership = (
            (partition.log, partition.leader_epoch) if is_delayed and not partition.error else None
        )
        running = self.partitions.get(partition)
        if running and (running.log, running.leader_epoch) != leadership:
            del self.partitions[partition]
            self._tasks.pop(partition).cancel()
        if partition in self.partitions:
            self.partitions[partition].woken.set()
        elif leadership:
            self.partitions[partition] = DelayPartition(
                partition, self._config, self._scheduler, self._image, self._brokers
            )
            self._tasks[partition] = self._scheduler.spawn(self.partitions[partition].run())
        elif not is_delayed and (watcher := self._watchers.pop(partition, None)):
            partition.watchers.pop(watcher, None)
