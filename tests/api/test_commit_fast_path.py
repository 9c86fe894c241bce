"""The fast path must answer, and store, exactly what the general path does."""

import os
import random

import pytest

from kbroker.api import offset_commit_fast_path
from kbroker.controller.image import OFFSETS_TOPIC
from kbroker.observe.event_bus import REFUSAL, EventBus
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.act_for import ActForRequest
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.protocol.messages.offset_commit import CommitPartition
from kbroker.security.acls import Operation, Permission, Resource
from kbroker.system.disk import File
from tests.support import groups
from tests.support.clock import FakeClock
from tests.support.cluster import Replicated
from tests.support.node import RunningNode
from tests.support.requests import create_topic, read_all
from tests.support.secured import SecuredNode, add_acls, allowing
from tests.support.waiting import wait_until


@pytest.fixture
def hits(monkeypatch):
    attempt, taken = offset_commit_fast_path.OffsetCommitFastPath.attempt, []

    def counted(self, frame):
        if reply := attempt(self, frame):
            taken.append(reply)
        return reply

    monkeypatch.setattr(offset_commit_fast_path.OffsetCommitFastPath, "attempt", counted)
    return taken


def transcript(folder, version, durability):
    rng, settings = random.Random(version), {"offsets.topic.num.partitions": 1}
    with RunningNode(folder, settings | {"durability": durability}, clock=FakeClock()) as node:
        wire, said = node.connect(), []
        topic_id = create_topic(wire, "t", 3)
        groups.find_coordinator(wire, "g")
        for number in range(200):
            if not number % 8:
                request = groups.commit_request(rng.choice("gh"), "t", 0)
                request.retention_time_ms = rng.choice([-1, -1, -1, 5000])
                request.topics[0].topic_id = topic_id
                request.topics[0].partitions = [
                    CommitPartition(index, 0, rng.randrange(-1, 2), rng.choice([None, "", "é"]))
                    for index in rng.sample([0, 1, 2, 0, 1, 2, 3], rng.randrange(1, 4))
                ]
            for each in request.topics[0].partitions:
                each.committed_offset = rng.randrange(-1, 2**63)
            said += [wire.call(request, version).topics[0].partitions]
            said += [groups.committed(wire, request.group_id, "t", rng.randrange(3))]
            node.advance(1)
        stored = read_all(wire, OFFSETS_TOPIC)
    return said, [each._replace(value=each.value.replace(topic_id, b"id")) for each in stored]


@pytest.mark.parametrize(
    ("version", "durability"), [*((n, "os") for n in Api.OFFSET_COMMIT.versions), (9, "fsync")]
)
def test_both_paths_give_the_same_bytes(tmp_path, monkeypatch, hits, version, durability):
    with_fast_path = transcript(tmp_path / "with", version, durability)
    assert (taken := len(hits)) > 30
    monkeypatch.setattr(offset_commit_fast_path, "MAX_FRAME_BYTES", 0)
    assert transcript(tmp_path / "without", version, durability) == with_fast_path
    assert len(hits) == taken


@pytest.mark.parametrize(
    "error",
    [
        Error.UNKNOWN_TOPIC_OR_PARTITION,
        Error.UNKNOWN_MEMBER_ID,
        Error.TOPIC_AUTHORIZATION_FAILED,
        Error.GROUP_AUTHORIZATION_FAILED,
    ],
)
def test_a_commit_like_the_last_is_refused_once_things_have_changed(tmp_path, hits, error):
    group, topic = (allowing("ann", Operation.READ, Resource[n], "t") for n in ("GROUP", "TOPIC"))
    with SecuredNode(tmp_path) as node:
        create_topic(node.admin, "t")
        groups.find_coordinator(ann := node.new_user("ann", group, topic), "t")
        assert not any(groups.commit(ann, "t", "t", offset) for offset in range(4)) and hits
        if error == Error.UNKNOWN_TOPIC_OR_PARTITION:
            node.admin.call(DeleteTopicsRequest(topic_names=["t"]), 5)
        elif error == Error.UNKNOWN_MEMBER_ID:
            groups.join_alone(node.admin, "t")
        else:
            denied = topic if error == Error.TOPIC_AUTHORIZATION_FAILED else group
            add_acls(node.admin, denied._replace(permission=Permission.DENY))
        assert [groups.commit(ann, "t", "t", 9) for _ in range(4)] == [error] * 4


def test_a_commit_like_the_last_is_refused_below_the_minimum_isr(tmp_path, hits):
    with Replicated(tmp_path, topics=["t"]) as cluster:
        with cluster.connect(1) as wire:
            groups.find_coordinator(wire, "g")
        cluster.wait_for_in_sync()
        with cluster.connect(coordinator := cluster.leader(OFFSETS_TOPIC)) as wire:
            wait_until(lambda: not groups.commit(wire, "g", "t", 0))
            assert not any(groups.commit(wire, "g", "t", offset) for offset in range(4)) and hits
            for node in {1, 2, 3} - {coordinator}:
                cluster.kill_node(node)
            wait_until(lambda: cluster.in_sync(OFFSETS_TOPIC) == [coordinator])
            errors = [groups.commit(wire, "g", "t", 9) for _ in range(4)]
            assert errors == [Error.COORDINATOR_NOT_AVAILABLE] * 4
            assert groups.committed(wire, "g", "t").committed_offset == 3


def test_a_super_users_template_does_not_serve_the_user_that_it_then_acts_for(tmp_path, hits):
    with SecuredNode(tmp_path) as node:
        create_topic(wire := node.admin, "t")
        groups.find_coordinator(wire, "g")
        assert not any(groups.commit(wire, "g", "t", offset) for offset in range(4)) and hits
        assert not wire.call(ActForRequest("ann", "127.0.0.1")).error_code
        assert groups.commit(wire, "g", "t", 9) == Error.GROUP_AUTHORIZATION_FAILED


def test_no_commit_is_confirmed_before_its_sync(tmp_path, hits, monkeypatch, caplog):
    with RunningNode(tmp_path, {"durability": "fsync"}) as node:
        create_topic(wire := node.connect(), "t")
        groups.find_coordinator(wire, "g")
        assert not any(groups.commit(wire, "g", "t", offset) for offset in range(4)) and hits
        for name in "sync", "write_synced":  # The segment's, or the journal's once it is ready.
            monkeypatch.setattr(File, name, lambda *_: os.fsync(2**20))
        assert groups.commit(wire, "g", "t", 9) == Error.NOT_COORDINATOR
    assert "is offline" in caplog.text
    caplog.clear()


@pytest.mark.parametrize("allowed", [Resource.GROUP, Resource.TOPIC])
def test_trying_a_template_reports_no_denial_of_its_own(tmp_path, monkeypatch, hits, allowed):
    with SecuredNode(tmp_path) as node:
        create_topic(node.admin, "t")
        groups.find_coordinator(node.admin, "t")
        ann = node.new_user("ann", allowing("ann", Operation.READ, allowed, "t"))
        events = []
        monkeypatch.setattr(EventBus, "publish", lambda _, kind, **__: events.append(kind))
        assert all(groups.commit(ann, "t", "t", offset) for offset in range(4))
        assert (events.count(REFUSAL), hits) == (4, [])
