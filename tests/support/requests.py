"""The requests that most tests need, one partition at a time."""

from kbroker.protocol.batch import split_batches
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from kbroker.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from kbroker.protocol.records import read_records

# The newest versions that name topics.
PRODUCE_VERSION = FETCH_VERSION = 12
EARLIEST, LATEST = -2, -1


def create_topic(wire, name, partitions=1, configs=None):
    entries = [NewTopicConfig(key, str(value)) for key, value in (configs or {}).items()]
    (created,) = wire.call(CreateTopicsRequest([NewTopic(name, partitions, 1, [], entries)])).topics
    assert created.error_code == Error.NONE, created.error_message
    return created.topic_id


def delete_topic(wire, name):
    (deleted,) = wire.call(DeleteTopicsRequest(topic_names=[name], timeout_ms=30_000), 5).responses
    assert deleted.error_code == Error.NONE, deleted.error_message


def produce_request(topic, batch, partition=0, acks=-1):
    data = [ProducePartition(partition, batch)]
    return ProduceRequest(None, acks, 30_000, [ProduceTopic(topic, partition_data=data)])


def produce(wire, topic, batch, partition=0, acks=-1):
    response = wire.call(produce_request(topic, batch, partition, acks), PRODUCE_VERSION)
    return response.responses[0].partition_responses[0]


def fetch_request(topic, offset, partition=0, partition_max_bytes=1 << 20, **options):
    position = FetchPartition(partition, fetch_offset=offset)
    position.partition_max_bytes = partition_max_bytes
    return FetchRequest(topics=[FetchTopic(topic, partitions=[position])], **options)


def fetch(wire, topic, offset, partition=0, **options):
    response = wire.call(fetch_request(topic, offset, partition, **options), FETCH_VERSION)
    return response.responses[0].partitions[0]


def list_offset(wire, topic, timestamp, partition=0, isolation_level=0):
    wanted = ListOffsetsTopic(topic, [ListOffsetsPartition(partition, timestamp=timestamp)])
    return wire.call(ListOffsetsRequest(-1, isolation_level, [wanted])).topics[0].partitions[0]


def records_in(data):
    return [record for _, batch in split_batches(data) for record in read_records(batch)]


def read_all(wire, topic, partition=0):
    """Every record from the log's start to its high watermark."""
    offset, records = list_offset(wire, topic, EARLIEST, partition).offset, []
    while True:
        fetched = fetch(wire, topic, offset, partition)
        if fetched.error_code == Error.OFFSET_OUT_OF_RANGE:  # Retention may run meanwhile.
            start = list_offset(wire, topic, EARLIEST, partition).offset
            if start > offset:
                offset, records = start, []
                continue
        assert fetched.error_code == Error.NONE, Error(fetched.error_code)
        if offset >= fetched.high_watermark:
            return records
        headers = [header for header, _ in split_batches(fetched.records or b"")]
        assert headers, f"no whole batch is served at offset {offset}"
        records += [record for record in records_in(fetched.records) if record.offset >= offset]
        offset = max(header.last_offset for header in headers) + 1


def batch_shapes(wire, topic):
    """Each served batch's first offset and number of records."""
    found, offset, end = [], 0, list_offset(wire, topic, -1).offset
    while offset < end:
        for header, _ in split_batches(fetch(wire, topic, offset).records):
            found.append((header.base_offset, header.record_count))
            offset = header.last_offset + 1
    return found
