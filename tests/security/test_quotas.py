import re
import select

import pytest

from kbroker.config.broker import BrokerConfig
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.alter_client_quotas import (
    AlterClientQuotasRequest,
    QuotaChange,
    QuotaChanges,
)
from kbroker.protocol.messages.describe_client_quotas import EntityPart
from kbroker.protocol.messages.fetch import FetchRequest
from kbroker.protocol.messages.find_records import FindRecordsRequest, SearchedPartition
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.security.quotas import CLIENT, FETCHED, PRODUCED, USER, ClientQuotaManager
from kbroker.testing import EmbeddedCluster
from tests.support import requests
from tests.support.channels import Channels
from tests.support.clock import FakeClock
from tests.support.commands import Commands
from tests.support.http import WITH_HTTP
from tests.support.node import RunningNode
from tests.support.secured import SecuredNode
from tests.support.sharing import FROM_THE_START, WireShareConsumer, configure, runs_in

STRONGEST_FIRST = [
    {USER: "ann", CLIENT: "app"},
    {USER: "ann", CLIENT: None},
    {USER: "ann"},
    {USER: None, CLIENT: "app"},
    {USER: None, CLIENT: None},
    {USER: None},
    {CLIENT: "app"},
    {CLIENT: None},
]


def throttle_of(*quotas):
    rates = {tuple(sorted(entity.items())): {PRODUCED: rate} for entity, rate in quotas}
    return ClientQuotaManager(rates, BrokerConfig({}), FakeClock())


@pytest.fixture
def node(tmp_path):
    with SecuredNode(tmp_path, clock=FakeClock()) as node:
        requests.create_topic(node.admin, "t")
        yield node


def limit(node, key, rate):
    changes = QuotaChanges([EntityPart(CLIENT, "greedy")], [QuotaChange(key, rate)])
    assert not node.admin.call(AlterClientQuotasRequest([changes])).entries[0].error_code


def write(wire, size):
    return wire.call(requests.produce_request("t", build_batch([Record(None, bytes(size))])), 12)


@pytest.mark.parametrize("rank", range(len(STRONGEST_FIRST)))
def test_the_most_exact_quota_counts(rank):
    strongest, *weaker = STRONGEST_FIRST[rank:]
    throttle = throttle_of((strongest, 1000), *((each, 1) for each in weaker))
    assert throttle.charge(PRODUCED, "ann", "app", 12_000) == 2000


def test_a_users_clients_share_its_rate_and_a_default_is_for_each():
    throttle = throttle_of(({USER: None}, 1000))
    clients = ("ann", "a"), ("bob", "a"), ("ann", "b")
    assert [throttle.charge(PRODUCED, *each, 10_000) for each in clients] == [0, 0, 10_000]
    assert throttle.charge(FETCHED, "ann", "a", 10**9) == 0


def test_a_producer_is_told_to_wait_and_is_not_read_meanwhile(node):
    greedy = node.connect_as("admin", client_id="greedy")
    assert [write(greedy, 100).throttle_time_ms for _ in range(2)] == [0, 0]
    limit(node, PRODUCED, 1000)
    delay_ms = write(greedy, 15_000).throttle_time_ms
    assert 5000 < delay_ms < 5200
    greedy.send(MetadataRequest([]))
    node.advance(delay_ms - 1)
    assert write(node.admin, 15_000).throttle_time_ms == 0
    assert not select.select([greedy.socket], [], [], 0)[0]
    node.advance(1)
    assert greedy.receive().brokers


def test_a_consumer_is_charged_for_what_a_parked_fetch_brings(node):
    limit(node, FETCHED, 1000)
    greedy = node.connect_as("admin", client_id="greedy")
    greedy.send(requests.fetch_request("t", 0, min_bytes=1, max_wait_ms=1000), 12)
    write(node.admin, 8000)
    size = size_in(greedy.receive())
    assert size > 8000
    assert greedy_fetch(node).throttle_time_ms == 2 * size - 10_000


def fill(node, batches, size=1000):
    """Each batch takes that many bytes."""
    batch = build_batch([Record(None, bytes(size - 70))])
    for _ in range(batches):
        requests.produce(node.admin, "t", batch)
    return len(batch)


def greedy_fetch(node, offset=0, **options):
    """It comes on a new connection, which no throttle time has muted."""
    wire = node.connect_as("admin", client_id="greedy")
    reply = wire.call(requests.fetch_request("t", offset, **options), 12)
    assert not reply.error_code
    return reply


def size_in(reply):
    return sum(len(p.records or b"") for topic in reply.responses for p in topic.partitions)


@pytest.mark.parametrize("session_epoch", [-1, 0])
def test_new_connections_get_no_more_than_the_quota(node, session_epoch):
    fill(node, 100)
    limit(node, FETCHED, 2000)
    options = {"session_epoch": session_epoch, "min_bytes": 50_000, "max_wait_ms": 60_000}
    first, *others = [greedy_fetch(node, **options) for _ in range(5)]
    assert (size_in(first), first.throttle_time_ms) == (20_000, 0)
    assert [(r.throttle_time_ms, r.session_id, r.responses) for r in others] == [
        (10_000, 0, [])
    ] * 4
    assert node.node.replicas.traffic["t"].bytes_out == 20_000
    node.advance(10_000)
    assert size_in(greedy_fetch(node, **options)) == 20_000


def test_a_session_is_sent_later_what_its_quota_held_back(node):
    fill(node, 30)
    limit(node, FETCHED, 2000)
    session_id = greedy_fetch(node, session_epoch=0).session_id
    held = greedy_fetch(node, 20, session_id=session_id, session_epoch=1)
    assert (held.throttle_time_ms, held.session_id, held.responses) == (5000, session_id, [])
    node.advance(5000)
    wire = node.connect_as("admin", client_id="greedy")
    assert size_in(wire.call(FetchRequest(session_id=session_id, session_epoch=2), 12)) == 10_000


def test_a_batch_beyond_the_allowance_is_served_once_it_is_earned(node):
    size = fill(node, 1, 100_000)
    limit(node, FETCHED, 1000)
    for owed in 0, 10_000:
        held = greedy_fetch(node)
        assert (held.throttle_time_ms, held.responses) == (owed + size - 10_000, [])
        node.advance(held.throttle_time_ms - 1)
        assert greedy_fetch(node).throttle_time_ms == 1
        node.advance(1)
        assert size_in(greedy_fetch(node)) == size


def test_a_share_fetch_locks_only_what_its_quota_allows(node):
    fill(node, 100)
    limit(node, FETCHED, 2000)
    configure(node.admin, "g", FROM_THE_START)
    topic_id = node.node.image.topics["t"].id

    def fetch(name):
        wire = node.connect_as("admin", client_id="greedy")
        reply = WireShareConsumer(wire, "g", name, "t", topic_id).enter().fetch(max_wait_ms=60_000)
        return runs_in(reply), reply.throttle_time_ms

    assert [fetch(name) for name in "abc"] == [([(0, 19, 1)], 0), ([], 500), ([], 500)]
    node.advance(1000)
    assert fetch("d") == ([(20, 21, 1)], 0)


def test_a_search_past_the_quota_is_refused(node):
    fill(node, 100)
    limit(node, FETCHED, 2000)

    def search():
        request = FindRecordsRequest("t", [SearchedPartition()], max_scanned=1000)
        return node.connect_as("admin", client_id="greedy").call(request)

    replies = [search() for _ in range(5)]
    assert 10_000 < sum(len(r.value) for e in replies for r in e.partitions[0].records) <= 20_000
    assert replies[-1].partitions[0].error_code == Error.THROTTLING_QUOTA_EXCEEDED
    node.advance(replies[-1].throttle_time_ms)
    assert search().partitions[0].records


def test_the_commands_read_everything_under_a_quota(tmp_path):
    with RunningNode(tmp_path / "data", {"quota.window.num": 2}) as node:
        node.admin, kbroker = node.connect(), Commands(node.address)
        requests.create_topic(node.admin, "t")
        for _ in range(5):
            requests.produce(node.admin, "t", build_batch([Record(b"k", b"x" * 50_000)]))
        kbroker("quotas", "set", "--client-id", "*", "--fetch", "200000")
        assert len(kbroker("consume", "t").splitlines()) == 5
        assert "x" * 50_000 in kbroker("find", "t", "--id", "0:4")
        kbroker("backup", tmp_path / "backup")
        assert (tmp_path / "backup").stat().st_size > 250_000


def test_a_producers_debt_follows_it_to_new_connections(node):
    limit(node, PRODUCED, 2000)
    replies = [write(node.connect_as("admin", client_id="greedy"), 100_000) for _ in range(3)]
    assert [each.throttle_time_ms // 1000 for each in replies] == [40, 90, 140]  # As on Kafka.


def test_a_default_quota_does_not_hold_up_the_channels_of_other_nodes(caplog):
    caplog.set_level("INFO")
    with EmbeddedCluster(2, WITH_HTTP) as cluster:
        Commands(cluster.bootstrap_servers)("quotas", "set", "--client-id", "*", "--fetch", "1")
        apis = [Channels(url) for url in re.findall(r"are on (http://\S+)", caplog.text)]
        for api in apis:
            api.publish("room", "x" * 1000)
        assert [len(api.data("room")) for api in apis] == [2, 2]
