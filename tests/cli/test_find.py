import asyncio
import json
import re

import pytest

from kbroker.client import search as finding
from kbroker.client.groups import MemberDescription
from kbroker.client.lag import Lag
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.testing import EmbeddedBroker, EmbeddedCluster
from kbroker.views.lag_diagnosis import progress_reasons
from tests.support.commands import Commands
from tests.support.requests import delete_topic
from tests.support.shop import stuck_shop
from tests.support.wire import Wire


@pytest.fixture
def broker():
    with EmbeddedBroker() as broker:
        yield broker


def test_why_is_this_group_behind_and_where_is_order_4711(broker):
    kbroker = Commands(broker.bootstrap_servers)
    kbroker("topics", "create", "orders", "--partitions", 3, "--config", "key.index.enable=true")
    with stuck_shop(broker.bootstrap_servers):
        assert kbroker.json("groups", "list")[0]["lag"] > 0
        why = kbroker("groups", "why", "billing", "--watch", "100ms")
        assert "Client biller-1 at 127.0.0.1 may be stuck on record" in why
        assert (
            kbroker("find", "orders", "--id", re.search(r"record (\d:\d+)", why)[1]).count("\n")
            == 1
        )
    assert "It has no members" in kbroker("groups", "why", "billing")
    lines = kbroker("find", "orders", "--key", 4711, "--json").splitlines()
    assert [json.loads(json.loads(line)["value"])["state"] for line in lines] == ["placed", "paid"]
    assert "no committed record" in kbroker.error("find", "orders", "--key", 4711, "--to", "1h")


def test_an_open_transaction_and_deleted_records_are_named(broker):
    kbroker = Commands(broker.bootstrap_servers)
    kbroker("topics", "create", "orders")
    with stuck_shop(broker.bootstrap_servers) as orders:
        kbroker("topics", "purge", "orders", "--all")
        orders.begin_transaction()
        orders.produce("orders", "open", "4711")
        orders.flush()
        reasons = kbroker.json("groups", "why", "billing", "--watch", "0s")["reasons"]
        assert [each["cause"] for each in reasons] == ["open_transaction", "deleted_unread"]
        assert "no committed record" in kbroker.error("find", "orders", "--key", 4711)
        orders.abort_transaction()


@pytest.mark.parametrize(
    ("committed", "text"),
    [
        (300, "reads 100 records a second, and 50 are written: it will have caught up in 16 s"),
        (150, "reads 25 records a second, and 50 are written. Speed"),
    ],
)
def test_rates_tell_whether_it_catches_up(committed, text):
    member = MemberDescription("m", "c", "h", [])
    earlier, now = (
        Lag("t", 0, 100, 1000, 900, member),
        Lag("t", 0, committed, 1100, 1100 - committed, member),
    )
    (reason,) = progress_reasons([earlier], [now], 2)
    assert text in reason.text


def test_a_scan_says_how_far_it_got_and_goes_on_from_there(broker):
    kbroker = Commands(broker.bootstrap_servers)
    for key in "abcd":
        broker.produce("t", "value", key=key)
    stopped = kbroker.error("find", "t", "--key", "d", "--scan", 3)
    assert "stopped with 1 offset to go; go on with --cursor 0:3" in stopped
    assert "\t0:3\td\tvalue" in kbroker("find", "t", "--key", "d", "--cursor", "0:3")
    assert "PARTITION:OFFSET" in kbroker.error("find", "t", "--id", "3", code=2)


def test_a_cursor_is_refused_once_its_topic_was_created_again(broker):
    kbroker = Commands(broker.bootstrap_servers)

    def fill():
        for key in "abc":
            broker.produce("t", "value", key=key)

    fill()
    stopped = kbroker.error("find", "t", "--key", "c", "--scan", 1)
    cursor = re.search(r"--cursor ([0-9:,]*[0-9])", stopped)[1]
    assert "\t0:2\tc\tvalue" in kbroker("find", "t", "--key", "c", "--cursor", cursor)
    with Wire(broker.bootstrap_servers) as wire:
        delete_topic(wire, "t")
    fill()
    assert "created again" in kbroker.error("find", "t", "--key", "c", "--cursor", cursor)


def test_a_search_begins_anew_if_its_topic_is_created_again_between_two_leaders():
    def fill(value):
        nodes.create_topic("t", 2)
        for index in range(2):
            nodes.produce("t", value, partition=index)
        assert nodes.leader("t", 0) != nodes.leader("t", 1)

    def recreate():
        with Wire(nodes.address_of(1)) as wire:
            delete_topic(wire, "t")
        fill("new")

    class Interrupted(ClusterClient):
        retry_s, interruptions = 2, iter([recreate])

        async def ask_leaders(self, partitions, request_for):
            replies = await super().ask_leaders(partitions, request_for)
            for interrupt in self.interruptions:
                await asyncio.to_thread(interrupt)
            return replies

    async def search():
        cluster = Interrupted(nodes.bootstrap_servers)
        try:
            return await finding.find(cluster, "t", finding.SearchQuery())
        finally:
            await cluster.close()

    with EmbeddedCluster(2, {"default.replication.factor": 1}) as nodes:
        fill("old")
        nodes.fail_next("FindRecords", "NOT_LEADER_OR_FOLLOWER")
        assert [each.value for each in asyncio.run(search()).messages] == [b"new", b"new"]
