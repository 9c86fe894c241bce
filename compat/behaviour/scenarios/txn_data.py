"""Transactional writes, and what readers see of them."""

from compat.behaviour.data import PRODUCE_VERSIONS, Topic, batch, produce_request
from compat.behaviour.differences import LATE_RESEND, ONLY_OVERLAPPING_ABORTS
from compat.behaviour.scenario import scenario
from compat.behaviour.txn_requests import (
    ABORT,
    COMMIT,
    FLOWS,
    READ_COMMITTED,
    STATES,
    Producer,
    read_committed,
)
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.fetch import FetchRequest


def interleaved(client, flow="classic"):
    """A log with transactions that are committed, aborted and open, among plain records."""
    topic = Topic.create(client)
    ann, bob = Producer.started(client, flow), Producer.started(client, flow)
    with client.unrecorded():
        ann.send(topic, count=2)
        bob.send(topic)
        topic.produce(batch(client))
        bob.end(ABORT)
        bob.send(topic)
        ann.end(ABORT)
        bob.end(COMMIT)
        ann.send(topic)
        ann.end(ABORT)
        bob.send(topic)
        topic.produce(batch(client, after_ms=50))
    return topic, bob


@scenario(version=PRODUCE_VERSIONS)
def produce(client, version):
    topic, producer = Topic.create(client, 2), Producer.started(client)
    producer.write(topic, 1, version)
    producer.add((topic, 0))
    for _ in range(2):  # Before the partition knows the producer, and after.
        for impostor in producer.impostors()[1:]:
            impostor.write(topic, 0, version, base_sequence=producer.sequences[topic.name, 0])
        producer.write(topic, 0, version)
    producer.write(topic, 1, version)
    producer.describe()
    producer.end(COMMIT)
    producer.write(topic, 0, version)
    producer.describe()
    topic.producers(0, 1)


@scenario(flow=FLOWS, state=STATES)
def epochs_and_sequences(client, flow, state):
    topic, producer = Topic.create(client), Producer.started(client, flow)
    topic.produce(batch(client))
    producer.init()
    producer.reach(state, topic)
    producer.but(epoch=producer.epoch - 1).write(topic)
    producer.write(topic, base_sequence=5)
    producer.add((topic, 0))
    producer.but(epoch=producer.epoch - 1).write(topic)
    expected = producer.sequences[topic.name, 0]
    for sequence in 7, expected, expected, 0, expected + 1, 9:
        producer.write(topic, base_sequence=sequence)
    topic.producers()


@scenario(version=[3, 11, 12, 13])
def the_first_sequence_in_a_partition(client, version):
    topic, producer = Topic.create(client), Producer.started(client)
    topic.produce(batch(client))
    producer.add((topic, 0))
    producer.write(topic, 0, version, base_sequence=7)


@scenario
def a_late_resend(client):
    topic = Topic.create(client)
    producer = Producer.started(client).reach("committed", topic)
    producer.write(topic, base_sequence=0)
    producer.add((topic, 0))
    with client.differs(LATE_RESEND):
        producer.write(topic)


@scenario(flow=FLOWS, state=STATES)
def mixed_with_plain_writes(client, flow, state):
    topic = Topic.create(client)
    producer = Producer.started(client, flow).reach(state, topic)
    topic.produce(batch(client, **producer.header(topic)))
    topic.produce(batch(client, **producer.header(topic) | {"attributes": 0}))
    producer.write(topic, records=batch(client))
    topic.producers()
    producer.describe()


@scenario(version=[11, 13])
def several_partitions_in_one_request(client, version):
    topic, producer = Topic.create(client, 3), Producer.started(client)
    producer.add((topic, 0))
    records = batch(client, **producer.header(topic))
    writes = topic.writes((0, records), (1, records), (2, batch(client)), (3, records))
    client.call(produce_request(writes), version)
    client.call(produce_request(writes, transactional_id=producer.name), version)
    producer.describe()


@scenario(flow=FLOWS)
def a_marker_for_each_partition(client, flow):
    topic, producer = Topic.create(client, 3), Producer.started(client, flow)
    for outcome in COMMIT, ABORT:
        producer.add((topic, 0, 1))
        producer.write(topic, count=2)
        topic.producers(0, 1, 2)
        producer.end(outcome)
        topic.producers(0, 1, 2)
    for partition in range(3):
        read_committed(topic, partition=partition)


@scenario(version=Api.FETCH.versions)
def fetch(client, version):
    topic, _ = interleaved(client)
    for isolation in 0, READ_COMMITTED:
        for offset in 0, 5, 10, 11, 12, 13:
            topic.fetch(offset, version, isolation_level=isolation)


@scenario(flow=FLOWS)
def fetch_from_everywhere(client, flow):
    topic, still_open = interleaved(client, flow)
    for _ in range(2):
        for offset in range(topic.offset() + 1):
            read_committed(topic, offset)
            read_committed(topic, offset, max_bytes=1)
        still_open.end(ABORT)


@scenario
def an_abort_beyond_the_fetch(client):
    topic = Topic.create(client)
    topic.produce(batch(client))
    Producer.started(client).reach("aborted", topic)
    with client.differs(ONLY_OVERLAPPING_ABORTS):
        topic.fetch(isolation_level=READ_COMMITTED, max_bytes=1)


@scenario(version=Api.LIST_OFFSETS.versions)
def list_offsets(client, version):
    topic, _ = interleaved(client)
    for isolation in 0, READ_COMMITTED:
        for target in -1, -2, client.time_ms, client.time_ms + 50:
            topic.list_offset(target, version, isolation=isolation)


@scenario
def the_largest_timestamp_in_an_open_transaction(client):
    topic, producer = Topic.create(client), Producer.started(client)
    topic.produce(batch(client))
    producer.send(topic, count=3)
    for isolation in 0, READ_COMMITTED:
        for target in -3, client.time_ms + 1:
            topic.list_offset(target, isolation=isolation)


@scenario(outcome=[COMMIT, ABORT])
def the_end_wakes_a_parked_fetch(client, outcome):
    topic, producer = Topic.create(client), Producer.started(client)
    producer.send(topic)
    reader = client.connect()
    waits = {"max_wait_ms": 60_000, "min_bytes": 1, "isolation_level": READ_COMMITTED}
    reader.send(FetchRequest(topics=[topic.reads((0, 0))], **waits))
    producer.write(topic)
    producer.end(outcome)
    reader.receive()


@scenario
def records_deleted_from_an_open_transaction(client):
    topic, producer = Topic.create(client), Producer.started(client)
    for _ in range(3):
        producer.send(topic)
    topic.delete_before(2)
    read_committed(topic, 2)
    topic.producers()
    producer.end(ABORT)
    read_committed(topic, 2)


@scenario(flow=FLOWS, is_open=[False, True])
def a_topic_that_was_created_again(client, flow, is_open):
    topic, producer = Topic.create(client), Producer.started(client, flow)
    producer.send(topic)
    if not is_open:
        producer.end(COMMIT)
    topic.delete()
    topic.create_again()
    producer.send(topic)
    producer.end(COMMIT)
    producer.send(topic)
    producer.end(COMMIT)
    read_committed(topic)
