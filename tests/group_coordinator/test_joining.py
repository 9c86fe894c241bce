"""How members enter a group, and when a join is answered."""

import pytest

from kbroker.group_coordinator.classic.state_machine import ClassicGroupState
from kbroker.protocol.errors import Error
from tests.support.groups import SESSION_MS, StoryGroup

DELAYED = {"group.initial.rebalance.delay.ms": "3000"}


def test_first_member_leads_and_alone_gets_the_member_list(group):
    ann, bob = group.gather("ann", "bob")
    assert (ann.generation, bob.generation) == (1, 1)
    assert ann.joined.leader == bob.joined.leader == ann.id
    listed = [(each.member_id, each.metadata) for each in ann.joined.members]
    assert listed == [(ann.id, b"topics"), (bob.id, b"topics")]
    assert bob.joined.members == []


def test_newcomer_waits_until_all_have_rejoined(group):
    (ann,) = group.settle("ann")
    bob = group.arrive("bob")
    assert bob.joined is None
    assert ann.heartbeat() is Error.REBALANCE_IN_PROGRESS
    ann.join()
    assert (ann.generation, bob.generation) == (2, 2)


def test_first_rebalance_waits_for_the_initial_delay(clock):
    ann = StoryGroup(clock, DELAYED).arrive("ann")
    clock.advance(2999)
    assert ann.joined is None
    clock.advance(1)
    assert ann.generation == 1


@pytest.mark.parametrize("was_used", [False, True])
def test_each_newcomer_extends_the_initial_delay(clock, was_used):
    group = StoryGroup(clock, DELAYED)
    if was_used:
        old = group.arrive("old")
        clock.advance(3000)
        old.leave()
    ann = group.arrive("ann")
    clock.advance(2000)
    group.arrive("bob")
    clock.advance(3999)
    assert ann.joined is None
    clock.advance(1)
    assert len(ann.joined.members) == 2


def test_initial_delay_ends_with_the_rebalance_timeout(clock):
    group = StoryGroup(clock, DELAYED)
    ann = group.arrive("ann", rebalance_timeout_ms=7000)
    for index in range(7):
        assert ann.joined is None
        group.arrive(f"late{index}")
        clock.advance(1000)
    assert len(ann.joined.members) == 8


def test_vote_is_among_protocols_that_all_support(group, clock):
    ann = group.arrive("ann", protocols={"own": b"", "range": b"r", "sticky": b"ann"})
    group.arrive("bob", protocols={"sticky": b"bob", "range": b"r", "own": b""})
    group.arrive("cat", protocols={"odd": b"", "sticky": b"cat", "range": b"r"})
    clock.advance(0)
    assert ann.joined.protocol_name == "sticky"
    assert [each.metadata for each in ann.joined.members] == [b"ann", b"bob", b"cat"]


@pytest.mark.parametrize(
    "fields", [{"protocols": {"odd": b""}}, {"protocols": {}}, {"protocol_type": "connect"}]
)
def test_member_that_does_not_fit_is_refused_without_a_rebalance(group, fields):
    (ann,) = group.settle("ann")
    assert group.arrive("bob", **fields).joined.error_code == Error.INCONSISTENT_GROUP_PROTOCOL
    assert ann.heartbeat() is Error.NONE


def test_emptied_group_takes_another_protocol_type(group):
    group.settle("ann")[0].leave()
    (bob,) = group.gather("bob", protocol_type="connect", protocols={"odd": b""})
    assert (bob.joined.protocol_type, bob.joined.protocol_name) == ("connect", "odd")


def test_unchanged_follower_rejoins_without_a_rebalance(group):
    _, bob = group.settle("ann", "bob")
    assert bob.join().generation_id == 1
    assert group.state is ClassicGroupState.STABLE


def test_leader_that_rejoins_starts_a_rebalance(group):
    ann, bob = group.settle("ann", "bob")
    assert ann.join() is None
    assert bob.heartbeat() is Error.REBALANCE_IN_PROGRESS


def test_changed_metadata_starts_a_rebalance(group):
    ann, bob = group.settle("ann", "bob")
    assert bob.join(protocols={"range": b"more"}) is None
    assert ann.join().members[1].metadata == b"more"


def test_leader_that_lost_its_reply_gets_it_again(group):
    ann, _ = group.gather("ann", "bob")
    first = ann.joined
    assert ann.join() == first


def test_repeated_join_releases_the_earlier_one(group):
    ann, bob = group.settle("ann", "bob")
    ann.join()
    ann.join()
    bob.join()
    codes = [[reply.error_code for reply in replies] for replies in ann.answers[-2:]]
    assert codes == [[Error.REBALANCE_IN_PROGRESS], [Error.NONE]]


def test_promised_id_is_not_yet_a_member(group):
    (ann,) = group.settle("ann")
    bob = group.arrive("bob", version=4)
    assert bob.joined.error_code == Error.MEMBER_ID_REQUIRED
    assert (ann.heartbeat(), bob.heartbeat()) == (Error.NONE, Error.UNKNOWN_MEMBER_ID)
    bob.join()
    assert [each.member_id for each in ann.join().members] == [ann.id, bob.id]


def test_promised_id_holds_a_rebalance_until_it_expires(group, clock):
    (ann,) = group.settle("ann")
    bob = group.arrive("bob", version=4)
    ann.join()
    clock.advance(SESSION_MS - 1)
    assert ann.joined is None
    clock.advance(1)
    assert ann.generation == 2
    assert bob.join().error_code == Error.UNKNOWN_MEMBER_ID


def test_promised_id_that_leaves_lets_the_rebalance_finish(group):
    (ann,) = group.settle("ann")
    bob = group.arrive("bob", version=4)
    ann.join()
    assert bob.leave() is Error.NONE
    assert ann.sync().error_code == Error.NONE


def test_full_group_refuses_a_newcomer(clock):
    group = StoryGroup(clock, {"group.max.size": "2"})
    ann, bob = group.settle("ann", "bob")
    assert group.arrive("cat").joined.error_code == Error.GROUP_MAX_SIZE_REACHED
    assert (ann.heartbeat(), bob.join().error_code) == (Error.NONE, Error.NONE)


def test_rebalance_ends_once_the_member_without_room_is_turned_away(clock):
    group = StoryGroup(clock, {"group.max.size": "2"})
    ann, bob = group.settle("ann", "bob")
    ann.join()
    cat = group.arrive("cat")
    assert bob.join().error_code == Error.GROUP_MAX_SIZE_REACHED
    assert (ann.generation, cat.generation) == (2, 2)
