"""A hold on compaction takes rights, has bounds, and never comes back once it has ended."""

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.hold_compaction import HoldCompactionRequest
from kbroker.protocol.schema import NO_UUID
from kbroker.replication.compaction_holds import MAX_DELAY_MS, MAX_HOLDS, MAX_LEASE_MS
from kbroker.security.acls import Operation, Resource
from tests.support import requests
from tests.support.compacted_topic import CompactedTopic
from tests.support.secured import SecuredNode, allowing


@pytest.fixture
def topic(tmp_path):
    with CompactedTopic(tmp_path, durability="os") as topic:
        topic.put_segment((b"k", b"old"), (b"k", b"new"))
        yield topic


def hold(wire, lease_ms=1000, hold_id=NO_UUID):
    return wire.call(HoldCompactionRequest(hold_id, lease_ms, ["t"], "t", 0))


def is_compacted(topic):
    topic.compact()
    return len(topic.pairs()) == 1


def test_a_hold_lasts_while_it_is_renewed_and_does_not_come_back(topic):
    hold_id = hold(topic.wire).hold_id
    for _ in range(3):
        topic.advance(999)
        assert not is_compacted(topic)
        assert hold(topic.wire, hold_id=hold_id).held_below == 2
    topic.advance(1000)
    lapsed = hold(topic.wire, hold_id=hold_id)
    assert (lapsed.hold_id, lapsed.held_below, is_compacted(topic)) == (NO_UUID, 0, True)


def test_a_lease_has_a_longest_length(topic):
    hold(topic.wire, 2**31 - 1)
    topic.advance(MAX_LEASE_MS)
    assert is_compacted(topic)


def test_holds_cannot_delay_compaction_for_good(topic):
    hold_id = hold(topic.wire, MAX_LEASE_MS).hold_id
    assert not is_compacted(topic)
    for _ in range(MAX_DELAY_MS // (MAX_LEASE_MS // 2)):
        topic.advance(MAX_LEASE_MS // 2)
        assert hold(topic.wire, MAX_LEASE_MS, hold_id).held_below == 2
    assert is_compacted(topic)
    assert hold(topic.wire, hold_id=hold_id).held_below == 0


def test_the_number_of_holds_is_bounded(topic):
    ids = [hold(topic.wire).hold_id for _ in range(MAX_HOLDS)]
    assert hold(topic.wire).error_code == Error.POLICY_VIOLATION
    hold(topic.wire, 0, ids[0])
    assert hold(topic.wire).held_below == 2


def test_a_hold_takes_the_rights_of_a_backup(tmp_path):
    read, describe = Operation.READ, Operation.DESCRIBE_CONFIGS
    users = {"ann": [read], "bob": [describe], "cy": [read, describe]}
    with SecuredNode(tmp_path) as node:
        requests.create_topic(node.admin, "t")
        codes = [
            hold(node.new_user(user, *(allowing(user, o, Resource.TOPIC, "t") for o in rights)))
            for user, rights in users.items()
        ]
    denied = Error.TOPIC_AUTHORIZATION_FAILED
    assert [each.error_code for each in codes] == [denied, denied, Error.NONE]
