"""Clients that outlive the broker, and remember what it told them.

Each actor has `step`, which does a little work, and `check`, which holds a restarted broker to
its earlier answers and settles what was in doubt.
"""

import itertools
from collections import deque
from contextlib import contextmanager, nullcontext

from kbroker.log.syncer import MAX_ENTRY_BYTES
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.messages.offset_commit import (
    CommitPartition,
    CommitTopic,
    OffsetCommitRequest,
)
from kbroker.protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchTopic
from kbroker.protocol.records import Record, build_batch
from tests.faults.ledger import BrokenPromiseError, Ledger, require
from tests.support import requests

MAX_IN_FLIGHT = 5
_PRODUCERS_PER_PARTITION = 2
_unique = itertools.count()


class RefusedError(Exception):
    """Only a disk's fault excuses it."""


def accepted(entry):
    if entry.error_code:
        raise RefusedError(Error(entry.error_code).name)
    return entry


@contextmanager
def refusals():
    """For the helpers that assert that they are not refused."""
    try:
        yield
    except BrokenPromiseError:
        raise
    except AssertionError as error:
        raise RefusedError(error) from error
    except ApiError as error:
        raise BrokenPromiseError(f"a served batch does not decode: {error}") from error


class Visit:
    """The actors' view of one run of the broker."""

    def __init__(self, node, random, producer_ids, *, may_have_lost_tail):
        self.node = node
        self.random = random
        self.producer_ids = producer_ids
        self.may_have_lost_tail = may_have_lost_tail
        self.wire = node.connect()
        self.reader = node.connect()


class Producer:
    """Idempotent and pipelined. It resends whatever was not acknowledged."""

    def __init__(self, topic, index, ledger):
        self._topic, self._index, self._ledger = topic, index, ledger
        self._id = None
        self._sequence = 0
        self._unacknowledged = deque()

    def send(self, visit):
        if self._id is None:
            self._id = accepted(visit.wire.call(InitProducerIdRequest(None))).producer_id
            require(self._id not in visit.producer_ids, f"producer id {self._id} was reused")
            visit.producer_ids.add(self._id)
        for _ in range(visit.random.randint(1, MAX_IN_FLIGHT) - len(self._unacknowledged)):
            self._unacknowledged.append(self._new_batch(visit))
        for _, batch in self._unacknowledged:
            request = requests.produce_request(self._topic, batch, self._index)
            visit.wire.send(request, requests.PRODUCE_VERSION)

    def receive(self, visit):
        while self._unacknowledged:
            entry = accepted(visit.wire.receive().responses[0].partition_responses[0])
            records, _ = self._unacknowledged.popleft()
            for offset, record in enumerate(records, entry.base_offset):
                self._ledger.promised(offset, record.value)

    def _new_batch(self, visit):
        random, first, records = visit.random, self._sequence, []
        visit.node.advance(random.choice([0, 0, 10, 60]))
        for _ in range(random.randint(1, 3)):
            # A large batch skips the journal.
            size = MAX_ENTRY_BYTES if random.random() < 0.01 else random.choice([0, 100, 900])
            value = b"%d:" % next(_unique) + b"x" * size
            records.append(Record(b"%d" % random.randrange(8), value, visit.node.clock.now_ms()))
            self._ledger.sent(self, self._sequence, records[-1])
            self._sequence += 1
        batch = build_batch(records, producer_id=self._id, producer_epoch=0, base_sequence=first)
        return records, batch


class Partition:
    def __init__(self, topic, index, configs, cut_chance):
        self._topic, self._index = topic, index
        self._is_compacted = "compact" in configs.get("cleanup.policy", "")
        self._cut_chance = cut_chance
        self._cut_asked = self._cut_acknowledged = 0
        self._retention_ms = configs.get("retention.ms", float("inf"))
        self.ledger = Ledger(f"{topic}-{index}")
        self._replace_producers()

    def step(self, visit):
        producer = visit.random.choice(self._producers)
        producer.send(visit)
        # The consumer then reads while there are records that a power cut would take back.
        holds = visit.random.random() < 0.5
        with visit.node.disk.holding_syncs() if holds else nullcontext():
            self._consume(visit)
        producer.receive(visit)
        if self._cut_chance and visit.random.random() < self._cut_chance:
            self._delete_records(visit)

    def check(self, visit):
        latest = requests.list_offset(visit.reader, self._topic, requests.LATEST, self._index)
        end = accepted(latest).offset
        if visit.may_have_lost_tail:
            self.ledger.forget_from(end)
            self._replace_producers()  # Their sequences may now be ahead of the log's.
        require(end >= self.ledger.promised_end, f"{self.ledger.name} ends early, at {end}")
        with refusals():
            records = requests.read_all(visit.reader, self._topic, self._index)
        expired_ms = visit.node.clock.now_ms() - self._retention_ms
        earliest = requests.list_offset(visit.reader, self._topic, requests.EARLIEST, self._index)
        start = accepted(earliest).offset
        require(start >= self._cut_acknowledged, f"{self.ledger.name}: deleted records are back")
        require(not self._cut_chance or start <= self._cut_asked, f"{self.ledger.name} starts late")
        self._cut_asked = start
        latest_offsets = {record.key: record.offset for record in records if self._is_compacted}

        def may_be_gone(record):
            offset = self.ledger.offset_of(record.value)
            if offset is None:  # Stored or not, it was never acknowledged or read.
                is_cut = self._cut_chance and start
                return record.timestamp < expired_ms or record.key in latest_offsets or is_cut
            is_replaced = offset < latest_offsets.get(record.key, -1)
            return (
                record.timestamp < expired_ms
                or is_replaced
                or (self._cut_chance and offset < start)
            )

        self.ledger.check(records, may_be_gone)

    def finish(self, visit):
        for producer in self._producers:
            producer.send(visit)
            producer.receive(visit)

    def _delete_records(self, visit):
        offset = visit.random.randint(0, self.ledger.promised_end)
        self._cut_asked = max(self._cut_asked, offset)
        request = DeleteRecordsRequest(
            [DeleteRecordsTopic(self._topic, [DeleteRecordsPartition(self._index, offset)])]
        )
        accepted(visit.wire.call(request).topics[0].partitions[0])
        self._cut_acknowledged = max(self._cut_acknowledged, offset)

    def _consume(self, visit):
        fetched = requests.fetch(visit.reader, self._topic, self.ledger.promised_end, self._index)
        if fetched.error_code != Error.OFFSET_OUT_OF_RANGE:  # Retention may have overtaken it.
            for record in requests.records_in(accepted(fetched).records):
                self.ledger.promised(record.offset, record.value)

    def _replace_producers(self):
        self._producers = [
            Producer(self._topic, self._index, self.ledger) for _ in range(_PRODUCERS_PER_PARTITION)
        ]


class Topic:
    """Creates itself, takes load, and with the given chance per step deletes itself."""

    def __init__(self, name, partition_count, configs, deletion_chance=0, cut_chance=0):
        self.name = name
        self.id = None
        self._partition_count = partition_count
        self._configs = configs
        self._deletion_chance = deletion_chance
        self._cut_chance = cut_chance
        self._partitions = []
        self._is_in_doubt = False
        self._deleted_ids = set()

    def step(self, visit):
        if self.id is None:
            self._create(visit)
        elif visit.random.random() < self._deletion_chance:
            self._is_in_doubt = True
            request = DeleteTopicsRequest([TopicToDelete(topic_id=self.id)])
            accepted(visit.wire.call(request).responses[0])
            self._become(None)
        else:
            visit.random.choice(self._partitions).step(visit)

    def check(self, visit):
        self._find(visit)
        for partition in self._partitions:
            partition.check(visit)

    def ensure(self, visit):
        """For an actor that writes and checks the records itself."""
        self._find(visit)
        if self.id is None:
            self._create(visit)

    def _find(self, visit):
        listed = visit.wire.call(MetadataRequest(None, False)).topics
        found = next((topic.topic_id for topic in listed if topic.name == self.name), None)
        require(found not in self._deleted_ids, f"{self.name} came back after its deletion")
        if found != self.id:
            require(self._is_in_doubt, f"{self.name} was lost or replaced")
            self._become(found)
        self._is_in_doubt = False

    def finish(self, visit):
        if self.id is None:
            self._create(visit)
        for partition in self._partitions:
            partition.finish(visit)

    def _create(self, visit):
        self._is_in_doubt = True
        configs = [NewTopicConfig(key, str(value)) for key, value in self._configs.items()]
        request = CreateTopicsRequest([NewTopic(self.name, self._partition_count, 1, [], configs)])
        self._become(accepted(visit.wire.call(request).topics[0]).topic_id)

    def _become(self, topic_id):
        if self.id:
            self._deleted_ids.add(self.id)
        self.id, self._is_in_doubt = topic_id, False
        count = self._partition_count if topic_id else 0
        self._partitions = [
            Partition(self.name, i, self._configs, self._cut_chance) for i in range(count)
        ]


class Committer:
    """Commits ever larger offsets for a topic that is never deleted."""

    def __init__(self, group, topic):
        self._group, self._topic = group, topic
        self._acknowledged = self._sent = -1

    def step(self, visit):
        if self._topic.id is None:
            return
        accepted(visit.wire.call(FindCoordinatorRequest(self._group), 2))
        self._sent += 1
        topics = [CommitTopic(self._topic.name, partitions=[CommitPartition(0, self._sent)])]
        response = visit.wire.call(OffsetCommitRequest(self._group, topics=topics), 8)
        accepted(response.topics[0].partitions[0])
        self._acknowledged = self._sent

    finish = step

    def check(self, visit):
        if self._sent < 0:
            return
        topics = [OffsetFetchTopic(self._topic.name, partition_indexes=[0])]
        response = accepted(visit.wire.call(OffsetFetchRequest(self._group, topics), 7))
        offset = accepted(response.topics[0].partitions[0]).committed_offset
        lowest = -1 if visit.may_have_lost_tail else self._acknowledged
        require(lowest <= offset <= self._sent, f"{self._group}: commit {lowest} became {offset}")
        self._acknowledged = offset


def standard_actors():
    rolling = {"segment.ms": 100, "index.interval.bytes": 300}
    compacted = {**rolling, "min.cleanable.dirty.ratio": 0.1}
    kept = Topic("kept", 2, rolling)
    return [
        kept,
        Topic("expiring", 1, {**rolling, "retention.ms": 150}),
        Topic("recreated", 2, rolling, deletion_chance=0.3),
        Topic("compacted", 1, compacted | {"cleanup.policy": "compact"}),
        Topic("cut", 1, compacted | {"cleanup.policy": "compact,delete"}, cut_chance=0.3),
        Committer("ann", kept),
        Committer("bob", kept),
    ]
