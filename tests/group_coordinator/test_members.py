"""What members ask once they have joined: sync, heartbeat, commit and leave."""

import pytest

from kbroker.group_coordinator.classic.state_machine import ClassicGroupState
from kbroker.protocol.errors import Error
from tests.support.groups import Consumer


def test_followers_wait_for_the_leaders_assignment(group):
    ann, bob, cat = group.gather("ann", "bob", "cat")
    assert (bob.sync({bob: b"its own idea"}), cat.sync()) == (None, None)
    ann.sync({ann: b"\0\xff", bob: b"1"})
    assert [each.synced.assignment for each in (ann, bob, cat)] == [b"\0\xff", b"1", b""]


def test_stable_group_answers_with_the_stored_assignment(group):
    ann, _ = group.settle("ann", "bob")
    assert ann.sync({ann: b"second thoughts"}).assignment == b"ann"


def test_rebalance_releases_waiting_syncs_and_refuses_new_ones(group):
    ann, bob = group.gather("ann", "bob")
    bob.sync()
    group.arrive("cat")
    assert bob.synced.error_code == ann.sync().error_code == Error.REBALANCE_IN_PROGRESS


@pytest.mark.parametrize("fields", [{"protocol_type": "connect"}, {"protocol_name": "odd"}])
def test_sync_for_another_protocol_is_refused(group, fields):
    (ann,) = group.gather("ann")
    assert ann.sync(**fields).error_code == Error.INCONSISTENT_GROUP_PROTOCOL


def test_member_is_checked_before_generation_and_generation_before_state(group):
    ann, bob = group.settle("ann", "bob")
    group.arrive("cat")
    ann.id, ann.generation, bob.generation = "stranger", 7, 7
    for each, code in (ann, Error.UNKNOWN_MEMBER_ID), (bob, Error.ILLEGAL_GENERATION):
        assert [each.heartbeat(), each.commit(), each.sync().error_code] == [code] * 3


def test_heartbeats_and_commits_in_each_state(group):
    (ann,) = group.gather("ann")
    assert (ann.heartbeat(), ann.commit()) == (Error.NONE, Error.REBALANCE_IN_PROGRESS)
    ann.sync()
    assert (ann.heartbeat(), ann.commit()) == (Error.NONE, Error.NONE)
    group.arrive("bob")
    assert (ann.heartbeat(), ann.commit()) == (Error.REBALANCE_IN_PROGRESS, Error.NONE)


def test_outsider_may_commit_only_while_the_group_is_empty(group):
    tool = Consumer(group, "tool")
    assert tool.commit() is Error.NONE
    (ann,) = group.settle("ann")
    assert tool.commit() is Error.UNKNOWN_MEMBER_ID
    ann.leave()
    assert (tool.commit(), ann.commit()) == (Error.NONE, Error.UNKNOWN_MEMBER_ID)


def test_leader_that_leaves_is_succeeded(group):
    ann, bob = group.settle("ann", "bob")
    assert ann.leave() is Error.NONE
    assert bob.heartbeat() is Error.REBALANCE_IN_PROGRESS
    assert bob.join().leader == bob.id


def test_leaving_twice_disturbs_no_one(group):
    ann, bob = group.settle("ann", "bob")
    ann.leave()
    bob.join()
    assert (ann.leave(), bob.heartbeat()) == (Error.UNKNOWN_MEMBER_ID, Error.NONE)


def test_leaving_answers_the_members_parked_join(group):
    ann, _ = group.settle("ann", "bob")
    ann.join()
    ann.leave()
    assert ann.joined.error_code == Error.UNKNOWN_MEMBER_ID


def test_group_is_stored_when_stable_and_when_empty(group):
    (ann,) = group.settle("ann")
    ann.leave()
    assert [(each.generation, len(each.members)) for each in group.host.stored] == [(1, 1), (2, 0)]
    assert (group.state, group.host.timers) == (ClassicGroupState.EMPTY, {})
