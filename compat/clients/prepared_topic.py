"""A topic that a test fills and changes behind a client's back, on kbroker or on Kafka."""

import time
import uuid

from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.offset_fetch import OffsetFetchRequest
from kbroker.protocol.records import Record, build_batch
from tests.support import requests, stock
from tests.support.waiting import TIMEOUT_S, wait_until
from tests.support.wire import Wire

DAY_MS = 86_400_000
# A record this much newer than a segment's first starts the next.
SEGMENT_MS = 60_000


def await_coordinator(address, group):
    """Kafka names a coordinator before that has loaded its part of the new offsets topic."""
    with Wire(address) as wire:
        wait_until(lambda: not wire.call(FindCoordinatorRequest(group), 3).error_code, pause_s=0.05)
        wait_until(lambda: not wire.call(OffsetFetchRequest(group), 7).error_code, pause_s=0.05)


class PreparedTopic:
    """The group that reads it has the same name."""

    def __init__(self, broker, partitions=1):
        self.name = f"topic-{uuid.uuid4().hex}"
        self.address, self._partitions = broker.bootstrap_servers, partitions
        self._admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        self._first_ms = int(time.time() * 1000) - DAY_MS
        self._admin.create_topics([NewTopic(self.name, partitions)])[self.name].result(TIMEOUT_S)
        self._await_leaders()
        await_coordinator(self.address, self.name)

    def recreate(self):
        """A client's own Metadata request may be the one that creates it, with one partition."""
        with Wire(self.address) as wire:
            requests.delete_topic(wire, self.name)
        created = self._admin.create_topics([NewTopic(self.name, 1)])[self.name]
        error = created.exception(TIMEOUT_S)
        assert not error or error.args[0].code() == Error.TOPIC_ALREADY_EXISTS
        self._await_leaders()

    def write(self, *entries, partition=0, segment=0, **header):
        """One batch. Each entry is `key=value`, or a key alone for a tombstone."""
        time_ms = self._first_ms + 2 * SEGMENT_MS * segment
        pairs = [entry.encode().partition(b"=") for entry in entries]
        batch = build_batch([Record(k, v or None, time_ms) for k, _, v in pairs], **header)
        with Wire(self.address) as wire:
            assert requests.produce(wire, self.name, batch, partition).error_code == Error.NONE

    def configure(self, settings):
        entries = [
            ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
            for name, value in settings.items()
        ]
        resource = ConfigResource("topic", self.name, incremental_configs=entries)
        self._admin.incremental_alter_configs([resource])[resource].result(TIMEOUT_S)

    def delete_before(self, offset):
        [deleted] = self._admin.delete_records([TopicPartition(self.name, 0, offset)]).values()
        deleted.result(TIMEOUT_S)

    def batch_shapes(self):
        """Each batch's first offset and number of records."""
        with Wire(self.address) as wire:
            return requests.batch_shapes(wire, self.name)

    def values(self):
        return [value.decode() for value in stock.values(self.address, self.name)]

    def shares(self):
        """How many partitions each member of the group has."""
        described = self._admin.describe_consumer_groups([self.name])[self.name].result(TIMEOUT_S)
        return [len(member.assignment.topic_partitions) for member in described.members]

    def committed(self):
        partitions = [TopicPartition(self.name, each) for each in range(self._partitions)]
        with stock.consumer(self.address, self.name) as reader:
            return [each.offset for each in reader.committed(partitions, TIMEOUT_S)]

    def _await_leaders(self):
        """Kafka answers CreateTopics before its broker has opened the logs."""
        with Wire(self.address) as wire:
            for partition in range(self._partitions):
                wait_until(
                    lambda p=partition: not requests.list_offset(wire, self.name, -1, p).error_code
                )
