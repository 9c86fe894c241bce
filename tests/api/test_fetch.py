import pytest

from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.protocol.messages.fetch import FetchPartition, FetchRequest
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.records import Record, build_batch
from tests.support.requests import (
    FETCH_VERSION,
    create_topic,
    fetch,
    fetch_request,
    produce,
    records_in,
)
from tests.support.waiting import wait_until

BATCH = bytes(build_batch([Record(value=b"one", timestamp=1), Record(value=b"two", timestamp=2)]))
# Far past the wire's timeout, so a reply shows that the fetch did not wait it out.
PATIENT = {"max_wait_ms": 600_000, "min_bytes": 1}


def offsets_in(entry):
    return [record.offset for record in records_in(entry.records)]


def first_entry(response):
    return response.responses[0].partitions[0]


def park(node, topic, **options):
    waiter = node.connect()
    waiter.send(fetch_request(topic, 0, **PATIENT | options), FETCH_VERSION)
    wait_until(lambda: node.node.replicas.leading(topic, 0).watchers)
    return waiter


@pytest.mark.parametrize("version", Api.FETCH.versions)
def test_each_version_returns_the_whole_batch_around_the_offset(wire, topic, topic_id, version):
    for _ in range(2):
        produce(wire, topic, BATCH)
    request = fetch_request(topic, 3, **PATIENT)
    request.topics[0].topic_id = topic_id
    entry = first_entry(wire.call(request, version))
    assert (offsets_in(entry), entry.high_watermark, entry.preferred_read_replica) == (
        [2, 3],
        4,
        -1,
    )


@pytest.mark.parametrize("isolation_level", [0, 1])
def test_end_of_the_log_is_an_empty_success_with_all_offsets(wire, topic, isolation_level):
    produce(wire, topic, BATCH)
    entry = fetch(wire, topic, 2, isolation_level=isolation_level, min_bytes=1)
    assert (entry.error_code, entry.records) == (Error.NONE, b"")
    assert (entry.high_watermark, entry.last_stable_offset, entry.log_start_offset) == (2, 2, 0)


@pytest.mark.parametrize(("offset", "partition", "code"), [(-1, 0, 1), (1, 0, 1), (0, 2, 3)])
def test_error_comes_at_once_with_empty_records(wire, topic, offset, partition, code):
    entry = fetch(wire, topic, offset, partition, **PATIENT)
    assert (entry.error_code, entry.records, entry.high_watermark) == (code, b"", -1)


def test_unknown_topic_id(wire):
    request = fetch_request("", 0, **PATIENT)
    request.topics[0].topic_id = b"?" * 16
    assert first_entry(wire.call(request)).error_code == Error.UNKNOWN_TOPIC_ID


def test_newer_leader_epoch_is_refused(wire, topic):
    request = fetch_request(topic, 0)
    request.topics[0].partitions[0].current_leader_epoch = 1
    assert first_entry(wire.call(request, FETCH_VERSION)).error_code == Error.UNKNOWN_LEADER_EPOCH


def test_zstd_topic_is_served_at_any_version(wire, name):
    create_topic(wire, name, configs={"compression.type": "zstd"})
    codes = [first_entry(wire.call(fetch_request(name, 0), v)).error_code for v in (9, 10)]
    assert codes == [Error.NONE, Error.NONE]


@pytest.mark.parametrize(("max_bytes", "partition_max_bytes"), [(1, 1000), (1000, 1), (0, 0)])
def test_only_the_first_batch_may_pass_a_limit(wire, name, max_bytes, partition_max_bytes):
    create_topic(wire, name, partitions=3)
    for partition in 1, 1, 2:
        produce(wire, name, BATCH, partition)
    request = fetch_request(name, 0, max_bytes=max_bytes)
    request.topics[0].partitions = [
        FetchPartition(index, partition_max_bytes=partition_max_bytes) for index in range(3)
    ]
    entries = wire.call(request, FETCH_VERSION).responses[0].partitions
    assert [offsets_in(each) for each in entries] == [[], [0, 1], []]


def test_empty_request_is_answered_at_once(wire):
    assert wire.call(FetchRequest(**PATIENT)).responses == []


def test_parked_fetch_ends_empty_when_its_time_is_up(wire, topic):
    entry = fetch(wire, topic, 0, max_wait_ms=1, min_bytes=1)
    assert (entry.error_code, entry.records) == (Error.NONE, b"")


def test_parked_fetch_wakes_at_min_bytes_and_keeps_its_place_in_line(node, wire, topic):
    waiter = park(node, topic, min_bytes=2 * len(BATCH))
    waiter.send(MetadataRequest([]))
    for _ in range(2):
        produce(wire, topic, BATCH)
    assert offsets_in(first_entry(waiter.receive())) == [0, 1, 2, 3]
    assert waiter.receive().brokers


def test_parked_fetch_wakes_on_deletion(node, wire, topic):
    waiter = park(node, topic)
    wire.call(DeleteTopicsRequest(topic_names=[topic]), 5)
    assert first_entry(waiter.receive()).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_parked_fetch_goes_with_its_connection(node, topic):
    park(node, topic).close()
    wait_until(lambda: not node.node.replicas.leading(topic, 0).watchers)


def test_unknown_session_is_refused(wire):
    continued = wire.call(FetchRequest(session_id=7, session_epoch=1))
    assert continued.error_code == Error.FETCH_SESSION_ID_NOT_FOUND
