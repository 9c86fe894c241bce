"""A partition forgets a producer that has gone quiet."""

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.common import TopicIndexes
from kbroker.protocol.messages.describe_producers import DescribeProducersRequest
from kbroker.protocol.records import Record, build_batch
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.requests import create_topic, produce
from tests.support.waiting import wait_until

EXPIRATION_MS = 60_000
SETTINGS = {
    "producer.id.expiration.ms": str(EXPIRATION_MS),
    "producer.id.expiration.check.interval.ms": "1",
}


def write(node, producer_id, sequence):
    records = [Record(value=b"v", timestamp=node.clock.now_ms())]
    batch = build_batch(records, producer_id=producer_id, producer_epoch=0, base_sequence=sequence)
    return produce(node.connect(), "events", batch).error_code


def producer_ids(wire):
    response = wire.call(DescribeProducersRequest([TopicIndexes("events", [0])]))
    return {each.producer_id for each in response.topics[0].partitions[0].active_producers}


@pytest.mark.parametrize("restarts", [False, True])
def test_only_the_quiet_producer_is_forgotten(tmp_path, restarts):
    quiet, recent = 7, 8
    with RunningNode(tmp_path, SETTINGS, clock=FakeClock()) as node:
        create_topic(node.connect(), "events")
        write(node, quiet, 0)
        node.advance(1)
        write(node, recent, 0)
        if restarts:
            node.restart()
        wire = node.connect()
        assert producer_ids(wire) == {quiet, recent}
        node.advance(EXPIRATION_MS - 1)
        wait_until(lambda: producer_ids(wire) == {recent})
        assert write(node, quiet, 5) == Error.NONE
        assert write(node, recent, 5) == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
