"""Members with an instance id."""

from kbroker.group_coordinator.classic.state_machine import ClassicGroupState
from kbroker.protocol.errors import Error
from tests.support.groups import REBALANCE_MS, SESSION_MS, Consumer


def test_returning_instance_keeps_its_assignment_and_fences_its_old_id(group):
    ann, old = group.settle("ann", "bob", static=True, version=9)
    new = group.arrive("bob", static=True, version=9)
    assert (new.generation, new.sync().assignment, ann.heartbeat()) == (1, b"bob", Error.NONE)
    codes = old.heartbeat(), old.commit(), old.sync().error_code, old.join().error_code, old.leave()
    assert set(codes) == {Error.FENCED_INSTANCE_ID}
    assert {each.member_id for each in group.host.stored[-1].members} == {ann.id, new.id}


def test_returning_leader_is_told_to_skip_the_assignment(group):
    group.settle("ann", "bob", static=True)
    new = group.arrive("ann", static=True, version=9)
    assert (new.joined.leader, new.joined.skip_assignment) == (new.id, True)
    assert len(new.joined.members) == 2


def test_returning_leader_too_old_to_skip_is_not_told_that_it_leads(group):
    old, _ = group.settle("ann", "bob", static=True)
    new = group.arrive("ann", static=True, version=8)
    assert (new.joined.leader, new.joined.members) == (old.id, [])


def test_return_that_changes_the_vote_starts_a_rebalance(group):
    group.settle("ann", static=True, protocols={"range": b"", "sticky": b""})
    new = group.arrive("ann", static=True, protocols={"sticky": b""})
    assert (new.generation, new.joined.protocol_name) == (2, "sticky")


def test_return_before_the_assignment_fences_the_parked_sync_and_rebalances(group):
    ann, old = group.gather("ann", "bob", static=True)
    old.sync()
    group.arrive("bob", static=True)
    assert old.synced.error_code == Error.FENCED_INSTANCE_ID
    assert ann.heartbeat() is Error.REBALANCE_IN_PROGRESS


def test_return_fences_the_parked_join(group):
    old, bob = group.settle("ann", "bob", static=True)
    old.join()
    new = group.arrive("ann", static=True)
    assert old.joined.error_code == Error.FENCED_INSTANCE_ID
    assert bob.join().leader == new.id


def test_absent_instance_keeps_its_place_but_not_the_lead(group, clock):
    ann, bob = group.settle("ann", "bob", static=True, session_timeout_ms=2 * REBALANCE_MS)
    bob.join(protocols={"range": b"more"})
    clock.advance(REBALANCE_MS)
    assert bob.joined.leader == bob.id
    assert [each.member_id for each in bob.joined.members] == [ann.id, bob.id]


def test_old_ids_session_does_not_end_the_new_one(group, clock):
    group.settle("ann", static=True)
    clock.advance(SESSION_MS - 1)
    group.arrive("ann", static=True)
    clock.advance(SESSION_MS - 1)
    assert group.state is ClassicGroupState.STABLE
    clock.advance(1)
    assert group.state is ClassicGroupState.EMPTY


def test_admin_removes_an_instance_by_its_name_alone(group):
    (ann,) = group.settle("ann", static=True)
    assert Consumer(group, "bob", static=True).leave() is Error.UNKNOWN_MEMBER_ID
    assert Consumer(group, "ann", static=True).leave() is Error.NONE
    assert ann.heartbeat() is Error.UNKNOWN_MEMBER_ID
