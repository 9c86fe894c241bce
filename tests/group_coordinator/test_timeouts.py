"""Session and rebalance timeouts."""

import pytest

from kbroker.group_coordinator.classic.join import NEW_MEMBER_TIMEOUT_MS
from kbroker.group_coordinator.classic.state_machine import ClassicGroupState
from kbroker.protocol.errors import Error
from tests.support.groups import REBALANCE_MS, SESSION_MS


def test_silent_member_is_evicted_when_its_session_ends(group):
    ann, bob = group.settle("ann", "bob")
    group.pass_time(SESSION_MS - 1, ann)
    assert ann.heartbeat() is Error.NONE
    group.pass_time(1)
    assert ann.heartbeat() is Error.REBALANCE_IN_PROGRESS
    assert bob.heartbeat() is Error.UNKNOWN_MEMBER_ID


def test_commit_counts_as_a_heartbeat(group, clock):
    (ann,) = group.settle("ann")
    for _ in range(3):
        clock.advance(SESSION_MS - 1)
        assert ann.commit() is Error.NONE


def test_member_that_does_not_rejoin_is_dropped_at_the_rebalance_timeout(group):
    ann, bob = group.settle("ann", "bob")
    bob.join(protocols={"range": b"more"})
    group.pass_time(REBALANCE_MS - 1, ann)
    assert bob.joined is None
    group.pass_time(1)
    assert (bob.joined.leader, ann.heartbeat()) == (bob.id, Error.UNKNOWN_MEMBER_ID)


def test_leader_that_never_syncs_is_evicted_and_its_follower_outlasts_the_wait(group):
    ann, bob = group.gather("ann", "bob")
    bob.sync()
    group.pass_time(REBALANCE_MS - 1, ann)
    assert bob.synced is None
    group.pass_time(1)
    assert bob.synced.error_code == Error.REBALANCE_IN_PROGRESS
    assert (ann.heartbeat(), bob.join().leader) == (Error.UNKNOWN_MEMBER_ID, bob.id)


def test_follower_that_never_syncs_is_evicted_from_a_stable_group(group):
    ann, bob = group.gather("ann", "bob")
    ann.sync()
    group.pass_time(REBALANCE_MS, ann, bob)
    assert ann.heartbeat() is Error.REBALANCE_IN_PROGRESS
    assert bob.heartbeat() is Error.UNKNOWN_MEMBER_ID


def test_members_that_synced_outlast_the_rebalance_timeout(group):
    ann, bob = group.settle("ann", "bob")
    group.pass_time(2 * REBALANCE_MS, ann, bob)
    assert ann.heartbeat() is bob.heartbeat() is Error.NONE


def test_newcomer_does_not_wait_for_ever(group):
    (ann,) = group.settle("ann", rebalance_timeout_ms=2**31 - 1)
    bob = group.arrive("bob")
    group.pass_time(NEW_MEMBER_TIMEOUT_MS, ann)
    assert bob.joined.error_code == Error.UNKNOWN_MEMBER_ID


@pytest.mark.parametrize("timeout_ms", [-1, 0, 1])
def test_absent_static_member_with_a_tiny_rebalance_timeout_does_not_spin(group, clock, timeout_ms):
    ann, _ = group.settle("ann", "bob", static=True)
    group.arrive("bob", static=True, rebalance_timeout_ms=timeout_ms)
    ann.leave()
    clock.advance(SESSION_MS)
    assert group.state is ClassicGroupState.EMPTY
    assert group.host.timers_fired < 100
