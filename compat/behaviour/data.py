"""Batches, and requests of the data path, in any version."""

from kbroker.protocol.apis import Api
from kbroker.protocol.batch import HEADER_BYTES, read_header, seal
from kbroker.protocol.messages.common import TopicIndexes
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.protocol.messages.describe_producers import DescribeProducersRequest
from kbroker.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from kbroker.protocol.messages.offset_for_leader_epoch import (
    EpochPartition,
    EpochTopic,
    OffsetForLeaderEpochRequest,
)
from kbroker.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from kbroker.protocol.records import Record, build_batch
from tests.support.requests import LATEST, create_topic, delete_topic, list_offset

PRODUCE_VERSIONS = Api.PRODUCE.versions[3:]
MIB = 1 << 20
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


def batch(client, count=1, *, size=5, after_ms=0, **header):
    """`count` keyed records, a millisecond apart."""
    start_ms = client.time_ms + after_ms
    records = [Record(b"k%d" % i, b"v" * size, start_ms + i) for i in range(count)]
    return bytes(build_batch(records, **header))


def batch_at(*timestamps, **header):
    return bytes(build_batch([Record(b"k", b"v", each) for each in timestamps], **header))


def altered(data, body=None, **header):
    """The batch with other header fields or records, and a length and CRC that fit them."""
    body = data[HEADER_BYTES:] if body is None else body
    return bytes(seal(read_header(data)._replace(**header), body))


class Topic:
    """A topic's name and id, so that a request can be sent in any version."""

    def __init__(self, client, name, topic_id):
        self.client = client
        self.name = name
        self.id = topic_id

    @classmethod
    def create(cls, client, partitions=1, configs=None):
        name = client.topic(partitions, configs)
        return cls(client, name, client.topic_id(name))

    @classmethod
    def unknown(cls, client, name=None):
        return cls(client, client.name("unknown") if name is None else name, b"no such topic id")

    def delete(self):
        with self.client.unrecorded():
            delete_topic(self.client, self.name)
        self.client.until(lambda: list_offset(self.client, self.name, LATEST).error_code)

    def create_again(self):
        with self.client.unrecorded():
            self.id = create_topic(self.client, self.name)
        self.client.note("created again", {"topic_id": self.id})
        self.client.await_topic(self.name)

    def writes(self, *partitions):
        """Each argument is an index and its records."""
        return ProduceTopic(self.name, self.id, [ProducePartition(*each) for each in partitions])

    def reads(self, *partitions, limit=MIB, **fields):
        """Each argument is an index and an offset."""
        positions = [
            FetchPartition(index, fetch_offset=offset, partition_max_bytes=limit, **fields)
            for index, offset in partitions
        ]
        return FetchTopic(self.name, self.id, positions)

    def produce(self, records, version=None, *, partition=0, acks=-1):
        request = produce_request(self.writes((partition, records)), acks=acks)
        return self.client.call(request, version)

    def fetch(self, offset=0, version=None, *, partition=0, **fields):
        request = FetchRequest(topics=[self.reads((partition, offset))], **fields)
        return self.client.call(request, version)

    def list_offset(self, timestamp, version=None, *, partition=0, epoch=-1, isolation=0):
        wanted = ListOffsetsTopic(self.name, [ListOffsetsPartition(partition, epoch, timestamp)])
        return self.client.call(ListOffsetsRequest(-1, isolation, [wanted], 30_000), version)

    def end_of_epoch(self, epoch, version=None, *, partition=0, current=-1):
        wanted = EpochTopic(self.name, [EpochPartition(partition, current, epoch)])
        return self.client.call(OffsetForLeaderEpochRequest(-1, [wanted]), version)

    def delete_before(self, offset, version=None, *, partition=0):
        cuts = DeleteRecordsTopic(self.name, [DeleteRecordsPartition(partition, offset)])
        return self.client.call(DeleteRecordsRequest([cuts], 30_000), version)

    def producers(self, *partitions):
        wanted = TopicIndexes(self.name, list(partitions or [0]))
        return self.client.call(DescribeProducersRequest([wanted]))

    def offset(self, timestamp=LATEST, partition=0):
        return list_offset(self.client, self.name, timestamp, partition).offset

    def await_end(self, offset, partition=0):
        """After a write that did not wait for the high watermark."""
        self.client.until(lambda: self.offset(LATEST, partition) >= offset)


def produce_request(*topics, acks=-1, transactional_id=None):
    return ProduceRequest(transactional_id, acks, 30_000, list(topics))


def new_producer(client):
    """Kafka refuses until it has its first block of ids."""
    client.until(lambda: not client.call(InitProducerIdRequest(None)).error_code)
    return client.call(InitProducerIdRequest(None)).producer_id
