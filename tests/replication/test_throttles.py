"""Replication throttles, on a fake clock."""

from collections import Counter
from types import SimpleNamespace

import pytest

from kbroker.config.broker import BrokerConfig
from kbroker.config.description import ConfigSource
from kbroker.config.topic import TopicConfig
from kbroker.controller.records import PartitionRecord
from kbroker.replication.follower_states import FollowerStates
from kbroker.replication.follower_throttle import FollowerThrottle
from kbroker.replication.replication_quota import ReplicationQuota, ReplicationQuotas
from tests.support.clock import FakeClock

RATE, WAIT_MS, MAX_LAG_MS = 10_000, 500, 30_000


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def quota(clock):
    quota = ReplicationQuota(clock, WAIT_MS)
    quota.set_rate(RATE)
    return quota


def copied(quota, clock, pauses_ms, seconds, batch_bytes=100):
    """Each peer takes what it may, and asks again after its own pause."""
    taken = Counter()
    for now_ms in range(0, seconds * 1000, 10):
        for peer, pause_ms in pauses_ms.items():
            while not now_ms % pause_ms and quota.available_to(peer) > 0:
                quota.charge(size := max(batch_bytes, quota.chunk_bytes))
                taken[peer] += size
        clock.advance(10)
    return taken


@pytest.mark.parametrize("pauses_ms", [{1: 10}, {1: 500}, {1: 10, 2: 500}, {1: 10, 2: 10, 3: 500}])
@pytest.mark.parametrize("batch_bytes", [100, 3 * RATE])
def test_the_rate_is_reached_and_kept_and_no_peer_starves(quota, clock, pauses_ms, batch_bytes):
    taken = copied(quota, clock, pauses_ms, 100, batch_bytes)
    assert 97 * RATE <= taken.total() <= 103 * RATE
    assert min(taken[peer] for peer in pauses_ms) >= 15 * RATE


def test_batches_pass_even_at_a_rate_of_zero(quota, clock):
    quota.set_rate(0)
    assert copied(quota, clock, {1: 500}, 60, 1000)[1] == 6000


def test_a_new_rate_has_neither_the_debt_nor_the_savings_of_the_old(quota, clock):
    quota.charge(5 * RATE)
    quota.set_rate(2 * RATE)
    assert quota.available_to(1) > 0
    clock.advance(60_000)
    assert quota.available_to(1) == 4 * RATE
    quota.set_rate(RATE)
    assert quota.available_to(1) < 100


@pytest.mark.parametrize(
    ("side", "listed", "leader", "isr", "rate", "applies"),
    [
        ("leader", "0:2,00:01", 1, [1], "5", True),
        ("leader", "*", 1, [1, 2], "5", False),
        ("leader", "0:2,1:1", 1, [1], "5", False),
        ("leader", "*", 2, [2], "5", False),
        ("follower", "*", 2, [2], "5", True),
        ("follower", "*", 2, [2, 1], "5", False),
        ("follower", "*", 2, [2], "5 MB", False),  # Release 0.1.0 stored any text.
    ],
)
def test_which_replicas_are_throttled(clock, side, listed, leader, isr, rate, applies):
    quotas = ReplicationQuotas(BrokerConfig({}), clock)
    quotas.configure([(ConfigSource.DYNAMIC_BROKER, {f"{side}.replication.throttled.rate": rate})])
    state = PartitionRecord(
        topic_id="", index=0, replicas=[1, 2], isr=isr, leader=leader, leader_epoch=0
    )
    config = TopicConfig({f"{side}.replication.throttled.replicas": listed})
    assert bool(quotas.of(state, config)) == applies


def test_partitions_that_are_behind_take_turns(quota, clock):
    throttle, turns = FollowerThrottle(2, clock, MAX_LAG_MS, lambda _: None), []
    for name in "abc":
        throttle.update(name, quota)
        assert throttle.max_bytes(name, RATE) == 0
        throttle.note_response(name, 0, is_behind=True)
    for _ in range(6):
        throttle.admit()
        (name,) = throttle.entries.keys() - throttle.held.keys()
        throttle.note_response(name, throttle.max_bytes(name, RATE), is_behind=True)
        throttle.admit()
        assert len(throttle.held) == 3
        turns.append(name)
        clock.advance(250)
    assert "".join(turns) == "abcabc"


def test_a_follower_that_has_caught_up_is_free_while_writes_may_wait_for_it(quota, clock):
    throttle = FollowerThrottle(2, clock, MAX_LAG_MS, lambda _: None)
    throttle.update("a", quota)
    throttle.note_response("a", 0, is_behind=False)
    throttle.note_response("a", 100 * RATE, is_behind=True)
    assert (throttle.held, throttle.max_bytes("a", RATE)) == ({}, RATE)
    assert quota.available_to(2) > 0
    clock.advance(MAX_LAG_MS)
    throttle.note_response("a", RATE, is_behind=True)
    assert list(throttle.held) == ["a"]


def test_compaction_keeps_tombstones_for_a_follower_that_waits_for_its_turn():
    image = SimpleNamespace(is_live_at=lambda *_: True)
    state = PartitionRecord(
        topic_id="", index=0, replicas=[1, 2], isr=[1], leader=1, leader_epoch=0
    )
    followers = FollowerStates(image, state, 0)
    followers.update(state, 1)
    followers.by_id[2].end_offset = 10
    for now_ms in 0, MAX_LAG_MS:
        followers.check_lag(100, now_ms, MAX_LAG_MS)
    assert [followers.fetched_below(100, is_throttled) for is_throttled in (False, True)] == [
        100,
        10,
    ]
