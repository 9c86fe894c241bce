"""What other clients meet in the middle of a large change of the metadata."""

import asyncio
import gc
import weakref

import pytest

from kbroker.api.access_changes import ITEMS_PER_COMMIT
from kbroker.config.security import AUTHORIZER
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.create_acls import CreateAclsRequest, NewAcl
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.messages.delete_acls import AclsToDelete, DeleteAclsRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.refused_batches import RefusedBatches
from kbroker.security.acls import ANY, Operation, PatternType, Permission, Resource
from kbroker.security.authorizer import Authorizer
from kbroker.system import scheduler
from tests.support import requests
from tests.support.node import RunningNode
from tests.support.waiting import wait_until


@pytest.fixture
def node(tmp_path):
    settings = {"authorizer.class.name": AUTHORIZER, "allow.everyone.if.no.acl.found": "true"}
    with RunningNode(tmp_path, settings) as node:
        yield node


@pytest.mark.parametrize("order", [1, -1], ids=["allowance first", "denial first"])
def test_an_allowance_is_never_in_force_without_its_denial(node, order):
    def acl(name, principal, permission):
        rule = principal, "*", Operation.READ, permission
        return NewAcl(Resource.TOPIC, name, PatternType.LITERAL, *rule)

    broker, wire, verdicts = node.node, node.connect(), []
    wire.call(CreateAclsRequest([acl("secret", "User:owner", Permission.ALLOW)]))
    authorizer = Authorizer(
        broker.image.security.acls, broker.config, "::1", print, broker.replicas.bus
    )

    async def judge(_):
        verdicts.append(authorizer.may(Operation.READ, Resource.TOPIC, "secret"))

    node.on_loop(broker.controller.subscribe, judge)
    others = [acl(f"n{n}", "User:*", Permission.ALLOW) for n in range(ITEMS_PER_COMMIT)]
    acls = [acl("secret", "User:*", Permission.ALLOW), *others]
    acls = [*acls, acl("secret", "User:*", Permission.DENY), acl("", "User:*", Permission.DENY)]
    results = wire.call(CreateAclsRequest(acls[::order])).results[::order]
    assert [each.error_code for each in results] == [0] * (len(acls) - 1) + [Error.INVALID_REQUEST]
    wire.call(DeleteAclsRequest([AclsToDelete(ANY, None, ANY, "User:*", None, ANY, ANY)]))
    assert len(broker.image.security.acls) == 1
    assert verdicts == [False] * 4


@pytest.mark.parametrize("has_partitions", [False, True])
def test_writes_to_a_large_new_topic_keep_their_order(node, monkeypatch, has_partitions):
    """If the first were refused, the second could be stored behind another producer's batch."""
    replicas, count = node.node.replicas, 100
    held, released, breathe = [], asyncio.Event(), scheduler.Pacer.breathe

    async def hold_the_change(pacer):
        if not held and replicas.is_changing and bool(replicas.of_topic("t")) == has_partitions:
            held.append(True)
            await released.wait()
        await breathe(pacer)

    def write(producer_id, sequence):
        records = [Record(None, b"%d" % sequence)]
        batch = build_batch(
            records, producer_id=producer_id, producer_epoch=0, base_sequence=sequence
        )
        return requests.produce_request("t", bytes(batch), count - 1)

    admin, writer = node.connect(), node.connect()
    requests.create_topic(admin, "old")
    monkeypatch.setattr(scheduler.Pacer, "is_due", True)
    monkeypatch.setattr(scheduler.Pacer, "breathe", hold_the_change)
    admin.send(CreateTopicsRequest([NewTopic("t", count, 1)]))
    wait_until(lambda: held)
    writer.send(write(1, 0), requests.PRODUCE_VERSION)
    plain = bytes(build_batch([Record(None, b"other")]))
    assert not requests.produce(node.connect(), "old", plain).error_code
    node.on_loop(released.set)
    admin.receive()
    assert not requests.produce(admin, "t", plain, count - 1).error_code
    writer.send(write(1, 1), requests.PRODUCE_VERSION)
    assert [writer.receive().responses[0].partition_responses[0].error_code for _ in "12"] == [0, 0]
    values = [record.value for record in requests.read_all(admin, "t", count - 1)]
    assert [value for value in values if value != b"other"] == [b"0", b"1"]


def test_a_refused_batch_is_freed_without_a_collection(node, monkeypatch):
    """Full collections go by the count of objects, so a cycle must not hold a request's buffer."""
    refusals, real_note = [], RefusedBatches.note

    def note(*arguments):
        refusals.append(weakref.ref(arguments[-1]))
        return real_note(*arguments)

    monkeypatch.setattr(RefusedBatches, "note", note)
    requests.create_topic(wire := node.connect(), "t", 1, {"cleanup.policy": "compact"})
    gc.disable()
    try:
        keyless = bytes(build_batch([Record(None, b"v")]))
        assert requests.produce(wire, "t", keyless).error_code == Error.INVALID_RECORD
        assert node.on_loop(lambda: [each() for each in refusals]) == [None]
    finally:
        gc.enable()
