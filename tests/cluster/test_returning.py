"""A follower that comes back, with its own pace and its leader's news under the test's control."""

import asyncio
from types import SimpleNamespace

import pytest

from kbroker.protocol.errors import Error
from kbroker.replication.follower_states import FollowerStates
from kbroker.testing import in_process_backend
from tests.support import requests
from tests.support.fetchers import intercept_fetchers
from tests.support.replica_files import batches_in
from tests.support.waiting import wait_until

RACK_AWARE = {"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"}


@pytest.fixture
def turns(monkeypatch):
    """Node 2 fetches only `left` more times, once that is set."""
    turns = SimpleNamespace(left=None)

    async def wait_for_turn(request, _):
        if request.replica_state.replica_id == 2:
            while turns.left == 0:
                await asyncio.sleep(0.001)
            turns.left = turns.left and turns.left - 1

    intercept_fetchers(monkeypatch, wait_for_turn)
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
    stores = {}

    class RecordedBackend(in_process_backend.InProcessBackend):
        def __init__(self, shared_store, node_id, *rest):
            super().__init__(shared_store, node_id, *rest)
            stores[node_id] = self.store

    monkeypatch.setattr(in_process_backend, "InProcessBackend", RecordedBackend)
    cluster = start_cluster(topics={"busy": 3})
    cluster.create([1, 2])
    cluster.write(b"a")
    cluster.stop_node(2)
    for index in range(3):
        cluster.move_leader("busy", index, 1)
        cluster.produce("busy", b"x", partition=index)
    fetched, note_fetch, read_from = [], FollowerStates.note_fetch, stores[1].read_from

    def noting(self, node, *rest):
        fetched.extend([node] if node == 2 else [])
        return note_fetch(self, node, *rest)

    async def read_late(position):
        while len(fetched) < 5:
            await asyncio.sleep(0.001)
        return await read_from(position)

    monkeypatch.setattr(FollowerStates, "note_fetch", noting)
    monkeypatch.setattr(stores[1], "read_from", read_late)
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
