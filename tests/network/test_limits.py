import logging
from contextlib import suppress

import pytest

from kbroker.api.route import MAX_DUPLICATES
from kbroker.network.connection_budget import MAX_COMPLAINTS_PER_PERIOD
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.messages.describe_configs import DescribeConfigsRequest, WantedConfigs
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceChanges,
)
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.leave_group import LeaveGroupRequest, LeavingMember
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchTopic
from kbroker.protocol.records import Record, build_batch
from kbroker.protocol.resources import AlterConfigOp, ResourceType
from tests.support import groups, requests
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.waiting import wait_until

MIB = 1 << 20


@pytest.fixture
def broker(tmp_path):
    def start(**settings):
        named = {name.replace("_", "."): value for name, value in settings.items()}
        return RunningNode(tmp_path / "data", named, clock=FakeClock())

    return start


def is_served(wire):
    try:
        return bool(wire.call(MetadataRequest([])).brokers)
    except ConnectionError:
        return False


def park(wire):
    wire.send(requests.fetch_request("t", 0, min_bytes=1, max_wait_ms=1000), 12)


def commons_of(node):
    return node.node.server.budget


@pytest.mark.parametrize(
    "limit",
    [
        {"max_connections": 2},
        {"max_connections_per_ip": 2},
        {"max_connections_per_ip": 0, "max_connections_per_ip_overrides": "127.0.0.1:2"},
    ],
)
def test_a_connection_too_many_is_closed_until_one_leaves(broker, caplog, limit):
    with broker(**limit) as node:
        wires = [node.connect() for _ in range(3)]
        assert list(map(is_served, wires)) == [True, True, False]
        assert "max.connections" in caplog.text
        wires[0].close()
        wait_until(lambda: is_served(node.connect()))


def test_the_limit_changes_while_it_runs(broker):
    with broker() as node:
        changes = ResourceChanges(
            ResourceType.BROKER, "", [ConfigChange("max.connections", AlterConfigOp.SET, "1")]
        )
        assert (
            not node.connect()
            .call(IncrementalAlterConfigsRequest([changes]))
            .responses[0]
            .error_code
        )
        assert not is_served(node.connect())


def test_an_idle_connection_is_closed_but_not_one_that_awaits_a_reply(broker):
    with broker() as node:
        requests.create_topic(node.connect(), "t")
    with broker(connections_max_idle_ms=500) as node:
        park(parked := node.connect())
        assert node.connect().is_closed_by_peer()
        node.advance(1000)
        assert parked.receive().responses


def test_a_parked_request_too_many_closes_its_connection(broker):
    with broker(parked_requests_max_count=2) as node:
        first, second, third = (node.connect() for _ in range(3))
        requests.create_topic(first, "t")
        park(first)
        park(second)
        wait_until(lambda: not commons_of(node).deferred_slots)
        park(third)
        assert third.is_closed_by_peer()
        second.close()
        node.advance(1000)
        assert first.receive().responses
        wait_until(lambda: commons_of(node).deferred_slots == 2)


def test_buffered_bytes_are_bounded_in_all(broker, caplog):
    with broker(socket_request_max_bytes=4 * MIB, queued_max_request_bytes=16 * MIB) as node:
        (modest := node.connect()).socket.sendall((frame := modest.frame(MetadataRequest([])))[:9])
        hoarders = [node.connect() for _ in range(12)]
        for wire in hoarders:
            with suppress(ConnectionError):
                wire.socket.sendall((4 * MIB).to_bytes(4) + bytes(3 * MIB))
            assert node.on_loop(lambda: commons_of(node).held_bytes) <= 16 * MIB
        wait_until(lambda: "queued.max.request.bytes is used up" in caplog.text)
        modest.socket.sendall(frame[9:])
        assert modest.receive().brokers
        for wire in hoarders:
            wire.close()
        wait_until(lambda: commons_of(node).held_bytes == 0)


def test_replies_that_are_never_read_count_too(broker):
    with broker(socket_request_max_bytes=MIB, queued_max_request_bytes=0) as node:
        requests.create_topic(writer := node.connect(), "t")
        # Small enough to be held in memory, and not sent from its file.
        requests.produce(writer, "t", build_batch([Record(None, bytes(30_000), 1)]))
        fetch = requests.fetch_request("t", 0), requests.FETCH_VERSION
        deaf = [node.connect() for _ in range(4)]
        for wire in deaf:
            wire.socket.sendall(b"".join(wire.frame(*fetch) for _ in range(400)))
        wait_until(lambda: node.node.server.connection_quotas.connection_count < 5)
        assert node.on_loop(lambda: commons_of(node).held_bytes) <= 3 * MIB


def test_groups_and_transactional_ids_are_bounded(broker):
    with broker(group_max_count=2, transactional_id_max_count=1) as node:
        requests.create_topic(wire := node.connect(), "t")
        groups.find_coordinator(wire, "a")
        assert [groups.commit(wire, name, "t", 1) for name in "abca"] == [
            0,
            0,
            Error.POLICY_VIOLATION,
            0,
        ]
        wire.call(FindCoordinatorRequest("x", 1), 2)
        codes = [wire.call(InitProducerIdRequest(name, 1000)).error_code for name in "xyx"]
        assert codes == [0, Error.POLICY_VIOLATION, 0]


def test_member_ids_that_are_never_used_are_bounded(broker, monkeypatch):
    monkeypatch.setattr("kbroker.group_coordinator.classic.join.MAX_PENDING_MEMBERS", 1)
    with broker() as node:
        groups.find_coordinator(wire := node.connect(), "g")
        codes = [wire.call(groups.join_request("g")).error_code for _ in range(2)]
        assert codes == [Error.MEMBER_ID_REQUIRED, Error.GROUP_MAX_SIZE_REACHED]


def test_a_client_that_left_behind_a_long_wait_gives_up_its_place(broker):
    with broker(max_connections=1, connections_max_idle_ms=200) as node:
        with node.connect() as wire:
            requests.create_topic(wire, "t")
            waiting = requests.fetch_request("t", 0)
            waiting.max_wait_ms, waiting.min_bytes = 2**31 - 1, 1
            wire.socket.sendall(wire.frame(waiting, requests.FETCH_VERSION) * 2)
        wait_until(lambda: is_served(node.connect()))


def test_a_request_cannot_draw_one_answer_again_and_again(broker):
    def code(kind, names):
        request = DescribeConfigsRequest([WantedConfigs(kind, name, None) for name in names])
        return wire.call(request).results[0].error_code

    with broker() as node:
        requests.create_topic(wire := node.connect(), "t")
        assert code(ResourceType.TOPIC, ["t"] * (MAX_DUPLICATES + 1)) == Error.NONE
        assert code(ResourceType.TOPIC, ["t"] * (MAX_DUPLICATES + 2)) == Error.INVALID_REQUEST
        assert code(ResourceType.GROUP, map(str, range(1001))) == Error.INVALID_REQUEST
        offsets = OffsetFetchRequest("g", [OffsetFetchTopic("t", partition_indexes=[0] * 200)])
        assert wire.call(offsets, 7).error_code == Error.INVALID_REQUEST


@pytest.mark.parametrize("name", ["max.connections", "max.connections.per.ip"])
def test_a_change_cannot_lock_everyone_out(broker, name):
    with broker() as node:
        change = ResourceChanges(ResourceType.BROKER, "", [ConfigChange(name, 0, "0")])
        (outcome,) = node.connect().call(IncrementalAlterConfigsRequest([change])).responses
        assert "nobody could connect" in outcome.error_message


def test_peers_cannot_flood_the_log(broker, caplog):
    with broker() as node:
        for _ in range(MAX_COMPLAINTS_PER_PERIOD + 20):
            with node.connect() as wire:
                wire.socket.sendall(b"\xff" * 4)
                assert wire.is_closed_by_peer()
    assert any("left out" in line for line in caplog.messages)


def test_names_reach_no_other_folder_and_forge_no_line(caplog, tmp_path):
    caplog.set_level(logging.INFO)
    with RunningNode(tmp_path / "data") as node:
        wire = node.connect(client_id="a\nERROR forged")
        for name in "../out", "/tmp/out", "..", "a\nERROR forged", "a\r\x1b[2K":
            assert wire.call(CreateTopicsRequest([NewTopic(name, 1, 1)])).topics[0].error_code
            wire.call(MetadataRequest([WantedTopic(name=name)]))
            groups.find_coordinator(wire, name)
            joined = groups.join_alone(wire, name, instance_id=name)
            wire.call(
                LeaveGroupRequest(name, members=[LeavingMember(joined.member_id, name, name)])
            )
    assert [each.name for each in tmp_path.iterdir()] == ["data"]
    assert "forged" in caplog.text
    assert all(line.isprintable() for line in caplog.messages)
