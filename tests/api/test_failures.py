"""A bug while applying committed state stops the broker. One while answering a request closes
that connection. It makes no difference which request or timer meets the bug."""

from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from kbroker.api.handlers import share_fetch
from kbroker.controller.image import OFFSETS_TOPIC, MetadataImage
from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.group_coordinator.offsets import OffsetMetadataManager
from kbroker.protocol.messages.common import TopicIndexes
from kbroker.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker.protocol.messages.share_acknowledge import SharePartition, ShareTopic
from kbroker.protocol.messages.share_fetch import ShareFetchRequest
from kbroker.protocol.messages.write_txn_markers import (
    MarkerToWrite,
    WriteTxnMarkersRequest,
)
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.fetch_pass import FetchPass
from kbroker.transactions.shard import TransactionShard
from tests.support import groups, requests
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.transactional import Transactor
from tests.support.waiting import wait_until

BATCH = bytes(build_batch([Record(value=b"one", timestamp=1)]))
WAIT_MS = 5000


class BugError(Exception):
    pass


def bug(*_, **__):
    raise BugError


def bug_after_a_pause(*_):
    yield lambda: None
    raise BugError


@pytest.fixture(autouse=True)
def nothing_is_logged_as_a_bug():
    """Overrides the folder's fixture, since each of these tests logs one."""


@pytest.fixture
def node(tmp_path):
    with RunningNode(tmp_path, clock=FakeClock()) as node:
        yield node


@pytest.fixture
def topic_id(wire):
    groups.find_coordinator(wire, "g")
    return requests.create_topic(wire, "t", 100)


def partition_of(node, topic="t"):
    return node.node.replicas.leading(topic, 0)


@contextmanager
def stopping_the_broker(node):
    other = node.connect()
    with suppress(ConnectionError):
        yield
    assert other.is_closed_by_peer()
    with pytest.raises(BugError):
        node.stop()


def test_bug_in_a_metadata_subscriber_stops_the_broker(node, wire):
    node.on_loop(node.node.controller.subscribe, bug)
    with stopping_the_broker(node):
        requests.create_topic(wire, "new")
    node.start()
    assert not requests.produce(node.connect(), "new", BATCH).error_code


def test_bug_in_the_metadata_image_stops_the_broker(node, wire, monkeypatch):
    monkeypatch.setattr(MetadataImage, "apply_entry", bug)
    with stopping_the_broker(node):
        requests.create_topic(wire, "new")


@pytest.mark.usefixtures("topic_id")
def test_bug_in_a_coordinators_replay_stops_the_broker(node, wire, monkeypatch):
    request = ConsumerGroupHeartbeatRequest("g", "ann", 0, rebalance_timeout_ms=30_000)
    request.subscribed_topic_names, request.topic_partitions = ["t"], []
    assert not wire.call(request).error_code
    monkeypatch.setattr(ConsumerGroup, "replay", bug)
    request.member_id = "bob"
    with stopping_the_broker(node):
        wire.call(request)


@pytest.mark.usefixtures("topic_id")
@pytest.mark.parametrize("earlier_commits", [0, 3])  # After two, commits take the fast path.
def test_bug_in_an_offset_commit_stops_the_broker(node, wire, monkeypatch, earlier_commits):
    for offset in range(earlier_commits):
        groups.commit(wire, "g", "t", offset)
    monkeypatch.setattr(OffsetMetadataManager, "commit", bug)
    with stopping_the_broker(node):
        groups.commit(wire, "g", "t", 7)


@pytest.mark.usefixtures("topic_id")
def test_bug_in_applying_a_marker_stops_the_broker(node, wire, monkeypatch):
    """The marker comes in a request, whose failure alone would only close its connection."""
    marker = MarkerToWrite(7, 0, False, [TopicIndexes(OFFSETS_TOPIC, [0])])
    monkeypatch.setattr(OffsetMetadataManager, "end_transaction", bug)
    with stopping_the_broker(node):
        wire.call(WriteTxnMarkersRequest([marker]))


@pytest.mark.usefixtures("topic_id")
def test_bug_in_a_transactions_replay_stops_the_broker(node, wire, monkeypatch):
    producer = Transactor(SimpleNamespace(node=node, wire=wire))
    monkeypatch.setattr(TransactionShard, "set_timer", bug)
    with stopping_the_broker(node):
        producer.add()


@pytest.mark.usefixtures("topic_id")
def test_bug_in_a_waiter_for_the_high_watermark_stops_the_broker(node, wire):
    node.on_loop(partition_of(node).when_committed, 1, bug)
    with stopping_the_broker(node):
        requests.produce(wire, "t", BATCH)


@pytest.mark.usefixtures("topic_id")
@pytest.mark.parametrize("broken", [bug, bug_after_a_pause])
@pytest.mark.parametrize("is_woken_by_timer", [False, True])
def test_bug_in_a_delayed_fetch_closes_only_its_connection(
    node, wire, monkeypatch, caplog, broken, is_woken_by_timer
):
    reader, watchers = node.connect(), partition_of(node).watchers
    request = requests.fetch_request("t", 0, max_wait_ms=WAIT_MS, min_bytes=1)
    reader.send(request, requests.FETCH_VERSION)
    wait_until(lambda: node.on_loop(len, watchers))
    monkeypatch.setattr(FetchPass, "run", broken)
    if is_woken_by_timer:
        node.advance(WAIT_MS)
    else:
        requests.produce(wire, "t", BATCH)
    assert reader.is_closed_by_peer()
    assert "BugError" in caplog.text
    assert not node.on_loop(len, watchers)
    assert not requests.produce(wire, "t", BATCH).error_code


@pytest.mark.parametrize("partition_count", [1, 100])
def test_bug_in_a_delayed_share_fetch_closes_only_its_connection(
    node, wire, topic_id, monkeypatch, caplog, partition_count
):
    request = ShareFetchRequest("g", "ann", 0, max_wait_ms=WAIT_MS, min_bytes=1, max_records=9)
    request.topics = [ShareTopic(topic_id, [*map(SharePartition, range(partition_count))])]
    monkeypatch.setattr(share_fetch, "SharedTopic", bug)
    (reader := node.connect()).send(request)
    wait_until(lambda: node.advance(WAIT_MS) or "BugError" in caplog.text)
    assert reader.is_closed_by_peer()
    assert not requests.produce(wire, "t", BATCH).error_code
