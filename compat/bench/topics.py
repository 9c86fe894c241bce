"""A new topic for each round, so that rounds are alike and disk use stays bounded."""

import contextlib
import time
import uuid
from dataclasses import dataclass

from compat.bench.connection import Connection
from compat.bench.row import WrongAnswer, expect
from compat.bench.usage import disk_bytes
from kbroker.protocol.messages.create_topics import (
    CreateTopicsRequest,
    NewTopic,
    NewTopicConfig,
    ReplicaAssignment,
)
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)

TIMEOUT_MS = 60_000
LATEST = -1
COMPACTED = {"cleanup.policy": "compact"}
# The internal topics and the metadata grow a little in every round.
DISK_SLACK_BYTES = 50_000_000


@dataclass
class Topic:
    name: str
    id: bytes
    partitions: int


def create_topic(broker, partitions=1, replicas=None, configs=None):
    """Returns once all its partitions answer."""
    name = f"bench-{uuid.uuid4().hex[:8]}"
    with Connection(broker) as connection:
        wanted = NewTopic(name, num_partitions=partitions, replication_factor=1)
        if replicas:
            placed = [ReplicaAssignment(index, replicas) for index in range(partitions)]
            wanted = NewTopic(name, -1, -1, placed, [NewTopicConfig("min.insync.replicas", "2")])
        wanted.configs += [NewTopicConfig(k, str(v)) for k, v in (configs or {}).items()]
        (created,) = connection.call(CreateTopicsRequest([wanted], TIMEOUT_MS)).topics
        expect(created.error_code, 0, "CreateTopics' error")
        topic = Topic(name, created.topic_id, partitions)
        _await(lambda: min(end_offsets(connection, topic)) >= 0, "the new topic has no leader")
    return topic


@contextlib.contextmanager
def temporary_topic(broker, *arguments, **options):
    with temporary_topics(broker) as topics:
        topics.append(create_topic(broker, *arguments, **options))
        yield topics[0]


@contextlib.contextmanager
def temporary_topics(broker):
    """A list to put new topics in. Afterwards their files are gone from the disk.

    It waits for the disk use to fall back, so topics that grow side by side must share one list.
    """
    disk_limit = disk_bytes(broker) + DISK_SLACK_BYTES
    yield (topics := [])
    with Connection(broker) as connection:  # A new one, since a row may restart the broker.
        request = DeleteTopicsRequest(
            [TopicToDelete(t.name) for t in topics], timeout_ms=TIMEOUT_MS
        )
        errors = {each.error_code for each in connection.call(request).responses}
        expect(errors, {0}, "DeleteTopics' errors")
    _await(lambda: disk_bytes(broker) < disk_limit, "the deleted topic is still on disk")


def end_offsets(connection, topic):
    """-1 for a partition that does not answer."""
    partitions = [ListOffsetsPartition(n, timestamp=LATEST) for n in range(topic.partitions)]
    request = ListOffsetsRequest(replica_id=-1, topics=[ListOffsetsTopic(topic.name, partitions)])
    (listed,) = connection.call(request).topics
    answers = sorted(listed.partitions, key=lambda each: each.partition_index)  # Kafka's are not.
    return [-1 if each.error_code else each.offset for each in answers]


def _await(condition, complaint):
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while not condition():
        if time.monotonic() > deadline:
            raise WrongAnswer(complaint)
        time.sleep(0.02)
