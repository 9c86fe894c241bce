import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.consumer_group_heartbeat import PartitionsOfTopic
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest
from kbroker.protocol.records import Record
from tests.support.sharing import (
    ACCEPT,
    EXACT,
    REJECT,
    RELEASE,
    RENEW,
    configure,
    delivered,
    restart_at,
    runs_in,
    start_and_lag,
    starts,
)
from tests.support.waiting import wait_until

LOCK_MS = 30_000


def test_a_lock_lasts_its_time_and_a_renewal_starts_it_anew(broker):
    broker.fill(3)
    ann, bob = broker.worker(), broker.worker("bob")
    assert ann.take() == [(0, 2, 1)]
    broker.node.advance(LOCK_MS - 1)
    assert ann.settle((1, 1, RENEW)) is Error.NONE
    assert bob.take() == []
    broker.node.advance(1)
    assert bob.take() == [(0, 0, 2), (2, 2, 2)]
    assert ann.settle((0, 0, ACCEPT)) is Error.INVALID_RECORD_STATE
    broker.node.advance(LOCK_MS - 2)
    assert bob.take() == []
    broker.node.advance(1)
    assert bob.take() == [(1, 1, 2)]


def test_back_off_follows_the_list_and_its_last_wait_repeats(broker):
    broker.configure({"share.retry.backoff.ms": "1000,5000"})
    broker.fill(1)
    ann = broker.worker()
    assert ann.take() == [(0, 0, 1)]
    for delivery, wait_ms in (2, 1000), (3, 5000), (4, 5000), (5, 5000):
        assert ann.settle((0, 0, RELEASE)) is Error.NONE
        broker.node.advance(wait_ms - 1)
        assert ann.take() == []
        broker.node.advance(1)
        assert ann.take() == [(0, 0, delivery)]
    assert ann.settle((0, 0, RELEASE)) is Error.NONE
    assert start_and_lag(broker.wire, "g") == (1, 0)


def test_waiting_records_hold_up_none_behind_them(broker):
    broker.configure({"share.retry.backoff.ms": "9000", "share.partition.max.record.locks": 100})
    ann = broker.worker()
    for first in range(0, 3000, 100):
        broker.fill(100)
        assert ann.take() == [(first, first + 99, 1)]
        assert (
            ann.settle((first, first + 9, RELEASE), (first + 10, first + 99, ACCEPT)) is Error.NONE
        )
    assert start_and_lag(broker.wire, "g") == (0, 300)
    broker.node.advance(9000)
    assert ann.take() == [(first, first + 9, 2) for first in range(0, 3000, 100)]


def test_a_parked_fetch_wakes_for_a_record_whose_wait_ends(broker):
    broker.configure({"share.retry.backoff.ms": "1000"})
    broker.fill(1)
    ann = broker.worker()
    ann.take()
    ann.wire.send(ann.fetch_request((0, 0, RELEASE), max_wait_ms=10**9))
    wait_until(lambda: broker.wire.call(DescribeQueuesRequest()).queues[0].retrying)
    broker.node.advance(1000)
    assert runs_in(ann.wire.receive()) == [(0, 0, 2)]


def test_a_restart_keeps_outcomes_counts_and_waits_and_ends_locks(broker):
    broker.configure({"share.retry.backoff.ms": "0,7000"})
    broker.fill(6)
    ann = broker.worker()
    ann.take()
    ann.settle((0, 4, RELEASE, ACCEPT, REJECT, RELEASE, ACCEPT))
    assert ann.take() == [(0, 0, 2), (3, 3, 2)]
    ann.settle((0, 0, RELEASE))
    broker.node.on_loop(broker.node.node.shares().close)  # As a kill: before any hang-up.
    broker.restart()
    bob = broker.worker("bob")
    assert bob.take() == [(3, 3, 2), (5, 5, 1)]
    broker.node.advance(6999)
    assert bob.take() == []
    broker.node.advance(1)
    assert bob.take() == [(0, 0, 3)]


def test_a_member_outlasts_its_coordinator(broker):
    ann = broker.worker()
    broker.restart()
    ann.wire, ann.assigned = broker.node.connect(), None
    assert ann.beat(member_epoch=ann.epoch + 1).error_code == Error.FENCED_MEMBER_EPOCH
    assert (ann.beat().error_code, ann.assigned) == (Error.NONE, [0])


def test_latest_is_fixed_by_the_first_fetch(broker):
    broker.fill(2)
    assert broker.worker(group="new").take() == []
    broker.fill(1)
    broker.restart()
    assert broker.worker(group="new").take() == [(2, 2, 1)]


def test_altered_offsets_replace_a_queue_that_is_still_in_memory(broker):
    broker.fill(3)
    ann = broker.worker()
    ann.take()
    ann.settle((0, 2, ACCEPT))
    ann.leave()
    assert not restart_at(broker.wire, "g", "t", 1).error_code
    bob = broker.worker("bob")
    assert wait_until(lambda: runs_in(bob.fetch())) == [(1, 2, 1)]


def test_a_deleted_topic_takes_its_state_along(broker):
    broker.fill(3)
    ann = broker.worker()
    ann.take()
    ann.settle((1, 1, ACCEPT))
    broker.wire.call(DeleteTopicsRequest(topic_names=["t"]), 5)
    assert ann.fetch().responses[0].partitions[0].error_code == Error.UNKNOWN_TOPIC_ID
    assert starts(broker.wire, "g").topics == []
    (shard,) = broker.node.node.groups.shards.serving
    assert not shard.share_groups["g"].blocks


@pytest.mark.parametrize("codec", [0, 1])
def test_only_records_with_a_wanted_tag_are_delivered(broker, codec):
    broker.configure({"share.filter.tags": "a, b"})
    tags = [b"a", b"c", None, b"b", b"b", b"ab"]
    tagged = [Record(None, b"tag a", headers=[(b"x", b"a"), (b"tag", tag)]) for tag in tags]
    for _ in range(3):
        broker.fill(1500)
    broker.write(*tagged, attributes=codec)
    ann = broker.worker()
    (entry,) = ann.fetch(max_records=2, max_wait_ms=10**9, **EXACT).responses[0].partitions
    assert [record.offset for record in delivered(entry)] == [4500, 4503]
    assert ann.take() == [(4504, 4504, 1)]
    assert ann.settle((4500, 4500, ACCEPT), (4503, 4504, ACCEPT)) is Error.NONE
    assert start_and_lag(broker.wire, "g") == (4506, 0)


@pytest.mark.parametrize("value", ["x", "1000,", "-1", "1e3", str(8 * 86_400_000)])
def test_a_bad_back_off_is_refused_with_the_form(broker, value):
    outcome = configure(broker.wire, "g", {"share.retry.backoff.ms": value})
    assert outcome.error_code == Error.INVALID_CONFIG
    assert "such as 1000,5000" in outcome.error_message


@pytest.mark.parametrize(
    "settings", [{"group.share.max.share.sessions": "1", "group.share.max.size": "2"}]
)
def test_members_and_sessions_are_bounded(broker):
    ann, bob = broker.worker(), broker.worker("bob")
    assert ann.join(member_id="cat").error_code == Error.GROUP_MAX_SIZE_REACHED
    ann.take()
    assert bob.fetch().error_code == Error.SHARE_SESSION_LIMIT_REACHED
    ann.wire.close()
    wait_until(lambda: not bob.fetch().error_code)


def test_a_group_that_nobody_joined_has_no_records(broker):
    broker.fill(1)
    ann = broker.worker()
    ann.group = "other"
    assert ann.fetch().responses[0].partitions[0].error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


@pytest.mark.parametrize("forgets_partition", [True, False])
def test_a_rewind_reaches_a_session_that_stayed_open(broker, forgets_partition):
    broker.fill(3)
    ann = broker.worker()
    assert ann.take() == [(0, 2, 1)]
    assert not ann.settle((0, 2, ACCEPT))
    if forgets_partition:
        ann.fetch(topics=[], forgotten_topics_data=[PartitionsOfTopic(broker.topic_id, [0])])
    ann.leave()
    assert not restart_at(broker.wire, "g", "t", 0).error_code
    ann.enter()
    broker.node.advance(0 if forgets_partition else 60_000)
    assert wait_until(lambda: runs_in(ann.fetch())) == [(0, 2, 1)]


def test_the_topic_of_the_queues_own_state_cannot_be_a_queue(broker):
    ann = broker.worker()
    ann.topic_id = broker.node.node.image.topics["__consumer_offsets"].id
    assert ann.fetch().responses[0].partitions[0].error_code == Error.INVALID_TOPIC_EXCEPTION


def test_a_group_may_hold_its_members_to_their_record_limit(broker):
    broker.configure({"share.acquire.mode": "record_limit"})
    broker.fill(35)
    ann, bob = broker.worker(), broker.worker("bob")
    assert (ann.take(2), bob.take(3)) == ([(0, 1, 1)], [(2, 4, 1)])
    ann.settle((0, 1, RELEASE))
    assert bob.take(1) == [(0, 0, 2)]
    broker.configure({"share.acquire.mode": "batch_optimized"})
    assert ann.take(2) == [(1, 1, 2), (5, 34, 1)]


@pytest.mark.parametrize("max_bytes", [0, -1])
def test_a_fetch_for_no_bytes_gets_nothing_and_one_for_a_byte_gets_a_batch(broker, max_bytes):
    for _ in range(3):
        broker.fill(2)
    ann = broker.worker()
    assert ann.take(max_bytes=1) == [(0, 1, 1)]
    ann.settle((0, 1, RELEASE))
    assert ann.take(max_bytes=max_bytes, max_wait_ms=60_000) == []
    assert [ann.take(max_bytes=1) for _ in range(2)] == [[(0, 1, 2)], [(2, 3, 1)]]
