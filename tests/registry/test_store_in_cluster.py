"""Changes and reads of the registry through several nodes, and across failovers."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from kbroker.controller.topic_rules import TopicSpec
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.reader import SchemaLogReader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.read_schema_log import ReadSchemaLogRequest
from tests.support.cluster import Replicated
from tests.support.schema_store import Stores, deletion, registration
from tests.support.secured import settings_for
from tests.support.waiting import wait_until

NODES = 1, 2, 3
SETTINGS = {"durability": "os", "offsets.topic.replication.factor": 3}


@pytest.fixture
def cluster(tmp_path):
    with Replicated(tmp_path, settings=SETTINGS) as running:
        yield running


@pytest.fixture
def stores(cluster):
    return Stores(cluster)


@pytest.fixture
def led_by_one(cluster, stores):
    assert stores.register("first", "first") == 1
    cluster.move_leader("_schemas", 0, 1)
    cluster.wait_for_in_sync()


def test_registrations_at_once_share_no_id_and_no_version(cluster, stores):
    replies = stores.at_once(*((NODES[n % 3], registration("s", f"v{n}")) for n in range(12)))
    assert sorted(each["id"] for each in replies) == list(range(1, 13))
    for node in NODES:
        assert stores.versions(node) == {("s", n): n for n in range(1, 13)}
    assert len(cluster.replicas("_schemas")) == 3


def test_of_incompatible_schemas_at_once_only_one_passes(stores):
    kinds = zip(NODES, ["int", "string", "boolean"], strict=True)
    replies = stores.at_once(*((node, registration("s", "a", kind)) for node, kind in kinds))
    assert sorted(getattr(each, "code", 0) for each in replies) == [0, 409, 409]
    assert stores.versions() == {("s", 1): 1}


def test_a_failover_amid_registrations_loses_and_repeats_none(cluster, stores, led_by_one):
    submissions = [(2 + n % 2, registration("s", f"v{n}")) for n in range(20)]
    submissions += [(2, registration("one", "a", "int")), (3, registration("one", "b", "string"))]
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(stores.at_once, *submissions)
        wait_until(lambda: len(stores.versions(2)) > 2)
        cluster.kill_node(1)
        *replies, first, second = pending.result()
    assert sorted(getattr(each, "code", 0) for each in (first, second)) == [0, 409]
    cluster.start_node(1)
    versions = stores.versions(1)
    assert versions == stores.versions(2) == stores.versions(3)
    assert sorted(versions.values()) == list(range(1, 23))
    assert sorted(each["id"] for each in replies) == [versions["s", n] for n in range(1, 21)]


def test_a_delete_whose_reply_is_lost_acts_once_and_succeeds(cluster, stores, led_by_one):
    stores.register("first", "second")
    brokers = stores.node(2).brokers()
    ask, lost = brokers.ask, []

    async def lose_the_leader(node_id, request):
        response = await ask(node_id, request)
        if hasattr(request, "command") and not lost:
            lost.append(response)
            await asyncio.to_thread(cluster.kill_node, 1)
            return await ask(node_id, request)
        return response

    brokers.ask = lose_the_leader
    latest = {"operation": "delete_version", "subject": "first", "version": -1}
    assert stores.submit(latest, node=2) == 2
    assert lost
    assert stores.versions(3) == {("first", 1): 1}


@pytest.mark.parametrize("command", [deletion("absent"), registration("first", "first")])
def test_an_answer_that_changes_nothing_waits_for_the_followers(
    cluster, stores, led_by_one, command
):
    """Otherwise a leader that was deposed without knowing it would answer from its old state."""
    (partition,) = stores.node(1).replicas.of_topic("_schemas")
    with ThreadPoolExecutor(1) as pool, cluster.stalling(2):
        pending = pool.submit(stores.submit, command)
        wait_until(lambda: partition.high_watermark < partition.log.end_offset)
        assert not pending.done()
    assert getattr(pending.result(), "code", None) in (40401, None)
    assert stores.versions() == {("first", 1): 1}


@pytest.mark.parametrize(("has_metadata", "written"), [(True, 0), (False, 1)])
def test_a_leader_is_confirmed_by_the_metadata_store_or_else_by_its_followers(
    stores, led_by_one, monkeypatch, has_metadata, written
):
    async def unavailable():
        raise ApiError(Error.REQUEST_TIMED_OUT)

    async def confirm():
        await stores.of(2).catch_up_confirmed()

    if not has_metadata:
        monkeypatch.setattr(stores.node(2).controller, "refresh", unavailable)
    (partition,) = stores.node(1).replicas.of_topic("_schemas")
    before = partition.high_watermark
    stores.run(confirm())
    assert partition.high_watermark == before + written
    monkeypatch.undo()


def test_concurrent_reads_share_one_request_and_the_leader_needs_none(cluster, stores, monkeypatch):
    monkeypatch.setattr("kbroker.extensions.registry.store._FOLLOW_S", 3600)
    stores.register("s", "a")
    cluster.move_leader("_schemas", 0, 1)
    assert stores.versions(1) == stores.versions(2) == stores.versions(3)

    async def count_requests(node):
        store, asked = stores.of(node), []
        await store.catch_up()
        ask = (brokers := stores.node(node).brokers()).ask
        brokers.ask = lambda *arguments: asked.append(1) or ask(*arguments)
        await asyncio.gather(*(store.catch_up() for _ in range(50)))
        return len(asked)

    assert [stores.run(count_requests(node)) for node in NODES] == [0, 1, 1]


def test_a_node_follows_the_topic_without_being_asked(stores, led_by_one):
    stores.versions(3)
    stores.register("later", "later", node=2)
    wait_until(lambda: stores.of(3).state.has_subject("later"))


def test_a_reader_is_told_if_the_log_is_not_the_one_that_it_read(cluster, stores, led_by_one):
    topic_id, replay = stores.node().image.topics["_schemas"].id, stores.of(1).reader.replay
    stores.versions(1)

    def is_diverged(offset):
        request = ReadSchemaLogRequest(topic_id, offset, replay.last_epoch, -1)
        return cluster.call(1, request).is_diverged

    assert (is_diverged(replay.offset), is_diverged(replay.offset + 1)) == (False, True)


def test_without_a_leader_nothing_is_answered_from_memory(tmp_path, monkeypatch):
    with Replicated(tmp_path, 2, SETTINGS | {"offsets.topic.replication.factor": 1}) as cluster:
        stores = Stores(cluster)
        stores.register("s", "a")
        other = 3 - (leader := cluster.leader("_schemas"))
        assert stores.versions(other) == {("s", 1): 1}
        cluster.kill_node(leader)
        monkeypatch.setattr(SchemaLogReader, "patience_s", 0.2)
        with pytest.raises(RegistryError) as raised:
            stores.versions(other)
        assert raised.value.code == stores.submit(deletion("s"), other).code == 50004


def test_the_topic_gains_replicas_only_where_the_registry_is_served(tmp_path):
    for name, listener, replicas in ("off", "", 1), ("on", "127.0.0.1:0", 3):
        settings = SETTINGS | {"schema.registry.listener": listener}
        with Replicated(tmp_path / name, settings=settings) as cluster:
            stores = Stores(cluster)
            spec = TopicSpec("_schemas", 1, 1, {"cleanup.policy": "compact"})
            stores.run(stores.node().topics.ensure([spec]))
            stores.register("s", "a")
            wait_until(lambda: len(cluster.in_sync("_schemas")) == replicas)  # noqa: B023
            assert len(cluster.replicas("_schemas")) == replicas


def test_nodes_forward_to_each_other_with_acls_on(tmp_path):
    secured = settings_for("SASL_PLAINTEXT") | {"sasl.mechanism.inter.broker.protocol": "PLAIN"}
    with Replicated(tmp_path, settings=SETTINGS | secured) as cluster:
        stores = Stores(cluster)
        assert [stores.register("s", f"v{node}", node) for node in NODES] == [1, 2, 3]
