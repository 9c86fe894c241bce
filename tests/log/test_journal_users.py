"""All that the broker stores in logs goes through the journal, not only produced batches."""

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record, build_batch
from kbroker.testing.scratch_disk import ScratchDisk
from tests.replication.test_copied_gaps import follow
from tests.support import groups, requests
from tests.support.journalled_topics import JournalledTopics
from tests.support.node import RunningNode
from tests.support.sharing import ACCEPT, WireShareConsumer, configure, start_and_lag
from tests.support.transactional import Transactor, committed_values
from tests.support.waiting import wait_until


@pytest.fixture
def topic(tmp_path):
    with JournalledTopics(tmp_path) as topic:
        yield topic


def cut_power_with_no_segment_synced(topic):
    assert not topic.has_synced_a_segment
    topic.cut_power()


def test_an_offset_commit(topic):
    groups.find_coordinator(topic.wire, "g")
    for offset in 1, 2, 3, 4:  # The later ones take the fast path.
        assert groups.commit(topic.wire, "g", "t", offset) == Error.NONE
    cut_power_with_no_segment_synced(topic)
    assert groups.committed(topic.wire, "g", "t").committed_offset == 4


def test_transactions_and_their_markers(topic):
    writer = Transactor(topic)
    for value, is_commit in (b"a", True), (b"b", False), (b"c", True):
        writer.write(value)
        writer.end(is_commit)
    wait_until(lambda: committed_values(topic.wire) == [b"a", b"c"])
    cut_power_with_no_segment_synced(topic)
    assert committed_values(topic.wire) == [b"a", b"c"]


def test_a_share_groups_acknowledgement(topic):
    assert not configure(topic.wire, "g", {"share.auto.offset.reset": "earliest"}).error_code
    for value in b"a", b"b":
        topic.write(value)
    member = WireShareConsumer(topic.wire, "g", "ann", "t", topic.id).enter()
    assert wait_until(member.take) == [(0, 1, 1)]
    assert member.settle((0, 0, ACCEPT)) == Error.NONE
    cut_power_with_no_segment_synced(topic)
    assert start_and_lag(topic.wire, "g") == (1, 1)


def test_a_followers_copy(topic):
    assert topic.node.on_loop(follow, topic, [0, 1, 2]) == 0
    wait_until(lambda: topic.partition.storage.durable_offset == 3)
    cut_power_with_no_segment_synced(topic)
    assert requests.batch_shapes(topic.wire, "t") == [(0, 1), (1, 1), (2, 1)]


def test_the_test_kit_makes_none_because_it_never_syncs(tmp_path):
    with RunningNode(tmp_path, {"durability": "fsync"}, disk=(disk := ScratchDisk())) as node:
        requests.create_topic(wire := node.connect(), "t")
        for _ in range(3):
            assert not requests.produce(wire, "t", build_batch([Record(None, b"a")])).error_code
        wait_until(lambda: not disk.threads.is_busy)
        assert not (tmp_path / "journal").exists()
