"""Throttled moves. A rate is an upper bound, so a slow machine cannot fail these."""

import time

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.resources import ResourceType
from tests.support.commands import Commands
from tests.support.fetchers import intercept_fetchers
from tests.support.replica_files import batches_in
from tests.support.sharing import configure
from tests.support.waiting import wait_until

RATE, BATCH_BYTES, BATCHES, WAIT_MS = 1000, 5000, 40, 50
sides = pytest.mark.parametrize(("side", "node"), [("leader", 1), ("follower", 2)])


def set_rate(cluster, side, node, rate):
    with cluster.connect(node) as wire:
        settings = {f"{side}.replication.throttled.rate": rate}
        return configure(wire, str(node), settings, ResourceType.BROKER).error_code


def copied(cluster):
    return len(batches_in(cluster.data_dir(2) / "t-0"))


@sides
@pytest.mark.parametrize("new_rate", [None, 10**9])
def test_a_move_keeps_to_its_rate_until_that_changes(
    start_cluster, monkeypatch, side, node, new_rate
):
    fetches = []

    async def count(request, partitions):
        fetches.extend({"t"} & {each.topic for each in partitions})

    intercept_fetchers(monkeypatch, count)
    cluster = start_cluster(2, {"broker.session.timeout.ms": 10**6}, topics={"other": 1})
    cluster.move_leader("other", 0, 1)
    cluster.create([1], {f"{side}.replication.throttled.replicas": f"0:{node}"})
    cluster.write(*[bytes(BATCH_BYTES)] * BATCHES)
    began_s = time.monotonic()
    assert not set_rate(cluster, side, node, RATE)
    assert cluster.move([1, 2]) == Error.NONE
    wait_until(lambda: copied(cluster))
    for step in 1, 2, 3:
        cluster.produce("other", "acknowledged by both")
        cluster.advance_clock(5.1)
        wait_until(lambda: copied(cluster) > step)  # noqa: B023
    count_now, fetch_count = copied(cluster), len(fetches)
    real_s = time.monotonic() - began_s
    assert count_now <= 1 + (3 * 5.1 + real_s) * RATE / BATCH_BYTES
    assert fetch_count <= 30 + real_s * 1000 / WAIT_MS
    assert (cluster.in_sync("t"), cluster.in_sync("other")) == ([1], [1, 2])
    assert not set_rate(cluster, side, node, new_rate)
    cluster.await_alike()


@sides
def test_a_replica_in_sync_is_not_throttled(start_cluster, side, node):
    cluster = start_cluster()
    cluster.create([1, 2, 3], {f"{side}.replication.throttled.replicas": "*"})
    cluster.stop_node(3)
    assert not set_rate(cluster, side, node, 1)
    cluster.write(*[bytes(BATCH_BYTES)] * 10, timeout_ms=9000)
    assert (copied(cluster), cluster.in_sync("t")) == (10, [1, 2])


def test_a_rate_must_be_a_number(start_cluster):
    assert set_rate(start_cluster(1), "leader", 1, "10 MB") == Error.INVALID_REQUEST


def test_drain_sets_a_throttle_and_removes_it(start_cluster):
    cluster = start_cluster(2)
    kbroker = Commands(cluster.bootstrap_servers)
    cluster.create([1])
    cluster.write(*[bytes(BATCH_BYTES)] * BATCHES)
    kbroker("cluster", "drain", 1, "--throttle", 1, "--no-wait")
    assert set(kbroker.json("topics", "describe", "t")["config"].values()) == {"*"}
    assert wait_until(lambda: copied(cluster)) < BATCHES
    kbroker("cluster", "drain", 1, "--throttle", 10**9)
    assert (cluster.replicas("t"), copied(cluster)) == ([2], BATCHES)
    assert kbroker.json("topics", "describe", "t")["config"] == {}
