"""A follower that comes back, with its own pace and its leader's news under the test's control."""

import asyncio
from types import SimpleNamespace

import pytest

from kbroker.controller.controller import Controller
from kbroker.protocol.errors import Error
from kbroker.replication.follower_states import FollowerStates
from kbroker.replication.replica_fetcher import ReplicaFetcher
from tests.support import requests
from tests.support.replica_files import batches_in
from tests.support.waiting import wait_until

RACK_AWARE = {"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"}


@pytest.fixture
def turns(monkeypatch):
    """Node 2 fetches only `left` more times, once that is set."""
    turns, fetch = SimpleNamespace(left=None), ReplicaFetcher._fetch

    async def fetch_in_turn(self):
        if self._config.node_id == 2:
            while turns.left == 0:
                await asyncio.sleep(0.001)
            turns.left = turns.left and turns.left - 1
        await fetch(self)

    monkeypatch.setattr(ReplicaFetcher, "_fetch", fetch_in_turn)
    return turns


def test_one_that_is_far_behind_holds_up_no_write(start_cluster, turns):
    cluster = start_cluster(settings={"replica.fetch.max.bytes": 1})
    cluster.create()
    cluster.write(b"a")
    cluster.stop_node(2)
    cluster.write(*[b"b"] * 10)
    turns.left = 2
    cluster.start_node(2)
    wait_until(lambda: len(batches_in(cluster.data_dir(2) / "t-0")) == 3)
    assert cluster.attempt(b"c", timeout_ms=5000).error_code == Error.NONE


def test_one_that_fetches_before_its_leader_knows_of_it_still_joins(start_cluster, monkeypatch):
    cluster = start_cluster(topics={"busy": 3})
    cluster.create([1, 2])
    cluster.write(b"a")
    cluster.stop_node(2)
    for index in range(3):
        cluster.move_leader("busy", index, 1)
        cluster.produce("busy", b"x", partition=index)
    fetched, note_fetch, catch_up = [], FollowerStates.note_fetch, Controller._catch_up

    def noting(self, node, *rest):
        fetched.extend([node] if node == 2 else [])
        return note_fetch(self, node, *rest)

    async def late_at_the_leader(self):
        owner = self._subscribers and self._subscribers[0].__self__._config.node_id
        while owner == 1 and len(fetched) < 5:
            await asyncio.sleep(0.001)
        return await catch_up(self)

    monkeypatch.setattr(FollowerStates, "note_fetch", noting)
    monkeypatch.setattr(Controller, "_catch_up", late_at_the_leader)
    cluster.start_node(2)
    wait_until(lambda: cluster.in_sync("t") == [1, 2])


def test_it_serves_its_rack_the_records_that_it_caught_up_with(start_cluster):
    cluster = start_cluster(settings=RACK_AWARE, racks="abc")
    cluster.create()
    cluster.stop_node(2)
    cluster.write(b"a", b"b")
    cluster.start_node(2)
    with cluster.connect(2) as wire:
        wait_until(lambda: requests.fetch(wire, "t", 0, rack_id="b").high_watermark == 2)
