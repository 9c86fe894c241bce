import asyncio
import json
from types import SimpleNamespace

import pytest
from confluent_kafka import Producer

import kbroker
from kbroker.client import topics
from kbroker.observe.audit import AuditLog
from kbroker.observe.event_bus import MAX_QUEUED_EVENTS, MAX_REFUSALS_PER_PERIOD, EventBus
from kbroker.protocol.messages.common import TopicIndexes
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceChanges,
)
from kbroker.protocol.messages.write_txn_markers import MarkerToWrite, WriteTxnMarkersRequest
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.testing import EmbeddedCluster
from tests.support import groups, requests, transactional
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.stored_topic import StoredTopic
from tests.support.waiting import wait_until
from tests.support.wire import Wire


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.asyncio
async def test_a_program_subscribes_until_the_broker_stops(tmp_path):
    async with kbroker.Broker(
        {"log.dirs": tmp_path, "listeners": "PLAINTEXT://127.0.0.1:0"}
    ) as broker:
        events, cluster = broker.events("change"), ClusterClient(broker.bootstrap_servers)
        await topics.create(cluster, "t")
        await cluster.close()
    assert [(each["api"], each["outcome"]) async for each in events] == [("CreateTopics", "done")]


@pytest.mark.asyncio
async def test_a_slow_subscriber_is_told_what_it_lost_and_the_others_lose_nothing():
    bus = EventBus(FakeClock())
    with bus.subscribe() as slow, bus.subscribe() as quick:
        for number in range(MAX_QUEUED_EVENTS + 3):
            bus.publish("append", offset=number)
            assert (await anext(quick))["offset"] == number
    *kept, last = [each async for each in slow]
    assert (len(kept), last["kind"], last["count"], bus.dropped) == (
        MAX_QUEUED_EVENTS,
        "dropped",
        3,
        3,
    )
    assert not bus.wanted


def test_the_audit_has_changes_their_outcome_and_no_secret(tmp_path):
    with RunningNode(tmp_path / "data", {"audit.log.file": tmp_path / "audit"}) as node:
        wire = node.connect(client_id="a\nforged")
        requests.create_topic(wire, "t")
        change = ResourceChanges(
            ResourceType.BROKER, "", [ConfigChange("ssl.key.password", 0, "hush")]
        )
        wire.call(IncrementalAlterConfigsRequest([change]))
        groups.find_coordinator(wire, "g")
        for offset in range(3):
            groups.commit(wire, "g", "t", offset)
    created, altered, committed = lines_of(tmp_path / "audit")
    assert (created["user"], created["host"], created["client"]) == (
        "ANONYMOUS",
        "127.0.0.1",
        "a\nforged",
    )
    assert (created["request"]["topics"][0]["name"], created["outcome"]) == ("t", "done")
    assert altered["outcome"] == "INVALID_REQUEST" and "hush" not in str(altered)
    assert committed["request"]["group_id"] == "g"


def test_a_change_is_audited_even_if_its_client_leaves_at_once(tmp_path):
    with RunningNode(tmp_path / "data", {"audit.log.file": tmp_path / "audit"}) as node:
        with node.connect() as wire:
            wire.send(CreateTopicsRequest([NewTopic("t", 1, 1)]))
        (event,) = wait_until(lambda: lines_of(tmp_path / "audit"))
    assert (event["api"], event["outcome"]) == ("CreateTopics", "done")


def test_failures_neither_hide_a_change_nor_count_as_one(tmp_path):
    absent = [f"absent-{number}" for number in range(3000)]
    with RunningNode(tmp_path / "data", {"audit.log.file": tmp_path / "audit"}) as node:
        requests.create_topic(wire := node.connect(), "real")
        for _ in range(2):
            wire.call(DeleteTopicsRequest(topic_names=[*absent, "real"]), 5)
    _, deleted, failed = lines_of(tmp_path / "audit")
    assert (deleted["kind"], deleted["reply"]["responses"][0]["name"]) == ("change", "real")
    assert failed["kind"] == "refusal" and len(str(failed)) < 5000


def test_the_file_is_bounded_and_refusals_cannot_flood_it(tmp_path):
    async def write(path, max_bytes):
        bus = EventBus(FakeClock())
        audit = AuditLog(bus, str(path), max_bytes)
        for _ in range(MAX_REFUSALS_PER_PERIOD + 5):
            bus.publish("refusal")
        bus.publish("change")
        await audit.close()

    asyncio.run(write(tmp_path / "large", 10**6))
    kinds = [each["kind"] for each in lines_of(tmp_path / "large")]
    assert kinds == ["refusal"] * (MAX_REFUSALS_PER_PERIOD + 1) + ["change"]
    asyncio.run(write(tmp_path / "small", 1024))
    assert [each.stat().st_size <= 1024 for each in tmp_path.glob("small*")] == [True, True]


def test_a_filling_disk_is_warned_of_once(tmp_path, caplog):
    with StoredTopic(tmp_path) as topic:
        topic.disk.usable_bytes = 1 << 20
        wait_until(lambda: topic.advance(10_000) or "of the disk is free" in caplog.text)
        for _ in range(3):
            topic.advance(10_000)
    assert caplog.text.count("of the disk is free") == 1


def test_a_forced_abort_is_audited_whatever_its_client_id(tmp_path):
    settings = transactional.SETTINGS | {"audit.log.file": tmp_path / "audit"}
    with RunningNode(tmp_path / "data", settings) as node:
        host = SimpleNamespace(node=node, wire=node.connect())
        requests.create_topic(host.wire, "t")
        producer = transactional.Transactor(host)
        for client_id in "admin", "42", f"kbroker-{node.node.config.node_id}":
            producer.write(b"stuck")
            marker = MarkerToWrite(producer.id, producer.epoch, False, [TopicIndexes("t", [0])], 9)
            node.connect(client_id=client_id).call(WriteTxnMarkersRequest([marker]))
    _, *aborts = lines_of(tmp_path / "audit")
    assert [(each["api"], each["outcome"]) for each in aborts] == [("WriteTxnMarkers", "done")] * 3
    assert aborts[0]["request"]["markers"][0]["producer_id"] == producer.id


def test_the_markers_that_brokers_send_each_other_are_not_audited(tmp_path):
    with EmbeddedCluster(2, {"audit.log.file": tmp_path / "audit"}) as cluster:
        with Wire(cluster.bootstrap_servers.split(",")[0]) as wire:
            requests.create_topic(wire, "t", 2)  # Each node leads one.
        producer = Producer(
            {"bootstrap.servers": cluster.bootstrap_servers, "transactional.id": "x"}
        )
        producer.init_transactions(60)
        # The second transaction begins only when the first one's markers are written.
        for end in producer.abort_transaction, producer.commit_transaction:
            producer.begin_transaction()
            for index in range(2):
                producer.produce("t", b"v", partition=index)
            producer.flush(60)
            end(60)
        del producer, end
    audited = {each["api"] for path in tmp_path.glob("audit*") for each in lines_of(path)}
    assert audited == {"CreateTopics"}
