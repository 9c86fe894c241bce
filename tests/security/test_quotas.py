import select

import pytest

from kbroker.config.broker import BrokerConfig
from kbroker.protocol.messages.alter_client_quotas import (
    AlterClientQuotasRequest,
    QuotaChange,
    QuotaChanges,
)
from kbroker.protocol.messages.describe_client_quotas import EntityPart
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.security.quotas import CLIENT, FETCHED, PRODUCED, USER, Throttle
from tests.support import requests
from tests.support.clock import FakeClock
from tests.support.secured import SecuredNode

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
    return Throttle(rates, BrokerConfig({}), FakeClock())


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
    write(node.admin, 40_000)
    reply = greedy.receive()
    assert reply.throttle_time_ms == len(reply.responses[0].partitions[0].records) - 10_000
