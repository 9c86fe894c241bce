"""Transactions of one record, and offset commits. Each client waits for each reply."""

import time

from compat.bench import load
from compat.bench.connection import Connection, decode, encode
from compat.bench.row import Figure, Row, expect, scaled
from compat.bench.stock_client import check_topic
from compat.bench.topics import temporary_topic
from kbroker.protocol.apis import Api
from kbroker.protocol.batch import TRANSACTIONAL
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.end_txn import EndTxnRequest
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from kbroker.protocol.records import Record, build_batch
from tests.support import groups
from tests.support.waiting import wait_until
from tests.support.wire import Wire

CLIENTS = 8
_TRY_AGAIN = Error.CONCURRENT_TRANSACTIONS


def transactions(broker, scale):
    each = scaled(500, scale)
    values = [b"%0100d" % number for number in range(CLIENTS * each)]
    with temporary_topic(broker, CLIENTS) as topic, Connection(broker) as connection:
        talks = [
            _transact(topic, n, _producer(connection, f"{topic.name}-{n}"), values[n::CLIENTS])
            for n in range(CLIENTS)
        ]
        meter = load.converse(broker, talks)
        check_topic(broker, topic, values)
    return len(values) / meter.elapsed_s, meter.cpu_s / len(values) * 1e6


def _producer(connection, name):
    def attempt():
        connection.call(FindCoordinatorRequest(key_type=1, coordinator_keys=[name]))
        granted = connection.call(InitProducerIdRequest(name, 60_000))
        return not granted.error_code and (name, granted.producer_id, granted.producer_epoch)

    return wait_until(attempt, pause_s=0.05)


def _transact(topic, index, producer, values):
    """As the Java client does: a write adds its partition, and each end gives a new epoch."""
    name, producer_id, epoch = producer
    for value in values:
        batch = build_batch(
            [Record(None, value, int(time.time() * 1000))],
            attributes=TRANSACTIONAL,
            producer_id=producer_id,
            producer_epoch=epoch,
            base_sequence=0,
        )
        data = ProduceTopic(topic_id=topic.id, partition_data=[ProducePartition(index, batch)])
        frame = encode(ProduceRequest(name, -1, 30_000, [data]))
        while (written := _written((yield frame))).error_code == _TRY_AGAIN:
            pass
        expect(written.error_code, 0, "Produce's error")
        frame = encode(EndTxnRequest(name, producer_id, epoch, True))
        while (ended := decode(Api.END_TXN, (yield frame))[1]).error_code == _TRY_AGAIN:
            pass
        expect(ended.error_code, 0, "EndTxn's error")
        producer_id, epoch = ended.producer_id, ended.producer_epoch


def _written(reply):
    (written,) = decode(Api.PRODUCE, reply)[1].responses[0].partition_responses
    return written


def commits(broker, scale):
    each, replies = scaled(3000, scale), []
    with temporary_topic(broker) as topic, Wire(broker.bootstrap_servers) as wire:
        names = [f"{topic.name}-{number}" for number in range(CLIENTS)]
        groups.find_coordinator(wire, topic.name)
        for name in names:
            wait_until(lambda name=name: not groups.commit(wire, name, topic.name, 0), pause_s=0.05)
        talks = [load.saying(_commit_frames(name, topic, each), replies) for name in names]
        meter = load.converse(broker, talks)
        for name in names:
            expect(groups.committed(wire, name, topic.name).committed_offset, each, "the offset")
    for reply in set(replies):
        expect(
            decode(Api.OFFSET_COMMIT, reply)[1].topics[0].partitions[0].error_code, 0, "a commit"
        )
    return len(replies) / meter.elapsed_s, meter.cpu_s / len(replies) * 1e6


def _commit_frames(group, topic, count):
    requests = [groups.commit_request(group, topic.name, n + 1) for n in range(count)]
    for request in requests:
        request.topics[0].topic_id = topic.id
    return list(map(encode, requests))


ROWS = [
    Row(
        name,
        [Figure(title, "per second", more_is_better=True), Figure(f"CPU per {one}", "µs")],
        measure,
        max_rehearsals=6,
    )
    for name, title, one, measure in [
        ("transactions", "Transactions", "transaction", transactions),
        ("commits", "Offset commits", "offset commit", commits),
    ]
]
