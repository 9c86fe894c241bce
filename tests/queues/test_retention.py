import pytest

from kbroker.protocol.records import Record
from kbroker.protocol.resources import ResourceType
from tests.queues.test_delays import DAY_MS, TARGET, after, await_waiting
from tests.support import groups, requests
from tests.support.sharing import ACCEPT

CHECK_MS = 1000


@pytest.fixture
def settings():
    return {"log.retention.check.interval.ms": str(CHECK_MS)}


def start_of(broker, topic):
    return requests.list_offset(broker.wire, topic, requests.EARLIEST).offset


def await_a_pass(broker):
    """Topics are looked at in the order of their creation."""
    name = f"marker-{broker.now_ms}"
    broker.create(name, {"retention.ms": 0})
    broker.write(Record(), topic=name)
    broker.until(lambda: start_of(broker, name))


def test_segments_go_once_every_named_group_has_passed_them(broker):
    settings = {"retention.acked.groups": "g,readers", "segment.ms": 1}
    broker.configure(settings, "t", kind=ResourceType.TOPIC)
    for _ in range(3):
        broker.fill(2)
        broker.node.advance(2)
    ann = broker.worker()
    ann.take()
    ann.settle((0, 4, ACCEPT))
    await_a_pass(broker)
    assert start_of(broker, "t") == 0
    groups.find_coordinator(broker.wire, "readers")
    for committed, start in (3, 2), (6, 4):
        groups.commit(broker.wire, "readers", "t", committed)
        await_a_pass(broker)
        assert start_of(broker, "t") == start
    ann.settle((5, 5, ACCEPT))
    await_a_pass(broker)
    assert start_of(broker, "t") == 6


def test_a_waiting_record_outlasts_retention(broker):
    broker.create("later", {TARGET: "t", "retention.ms": 1, "segment.ms": 1})
    broker.write(*[after(0)] * 1024, topic="later")
    broker.node.advance(2)
    broker.write(after(DAY_MS), topic="later")
    broker.read("t", 1024)
    await_waiting(broker, 1)
    await_a_pass(broker)
    assert start_of(broker, "later") == 1024
    broker.node.advance(DAY_MS)
    broker.read("t", 1025)
    broker.until(lambda: start_of(broker, "later") == 1025)
