"""Queues and delays through failovers, power cuts and copies."""

import random
import time

import pytest

from kbroker.controller.image import OFFSETS_TOPIC
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.protocol.records import Record
from kbroker.testing import EmbeddedBroker
from tests.queues.queue_broker import TAKES_LETTERS, QueueBroker
from tests.queues.test_delays import TARGET, after, await_waiting, values
from tests.support import stock
from tests.support.cluster import Replicated
from tests.support.commands import Commands
from tests.support.groups import find_coordinator
from tests.support.sharing import (
    ACCEPT,
    FROM_THE_START,
    REJECT,
    RELEASE,
    WireShareConsumer,
    configure,
    runs_in,
)
from tests.support.simulated_disk import SimulatedDisk
from tests.support.waiting import wait_until
from tests.support.wire import Wire

SURE = {"max_wait_ms": 20_000}


@pytest.fixture
def cluster(tmp_path):
    with Replicated(tmp_path, settings={"default.replication.factor": 3}) as cluster:
        yield cluster


def worker_at_leader(cluster, name):
    def has_joined():
        with cluster.connect(cluster.leader(OFFSETS_TOPIC)) as worker.wire:
            return not worker.join().error_code

    topic_id = (
        cluster.call(cluster.leader("t"), MetadataRequest([WantedTopic(name="t")]))
        .topics[0]
        .topic_id
    )
    worker = WireShareConsumer(None, "g", name, "t", topic_id)
    wait_until(has_joined)
    worker.wire = cluster.connect(cluster.leader("t"))
    return worker


def test_state_follows_the_leader_and_locks_outlast_the_coordinator(cluster):
    cluster.create()
    cluster.create_topic("dlq.g", config=TAKES_LETTERS)
    with cluster.connect(1) as wire:
        find_coordinator(wire, "g")
        configure(wire, "g", FROM_THE_START | {"errors.deadletterqueue.topic.name": "dlq.g"})
    cluster.wait_for_in_sync()
    cluster.move_leader(OFFSETS_TOPIC, 0, 2)
    cluster.produce("t", *"abcde")
    ann = worker_at_leader(cluster, "ann")
    assert ann.take(**SURE) == [(0, 4, 1)]
    cluster.kill_node(2)
    assert ann.settle((0, 2, RELEASE, ACCEPT, REJECT)) is Error.NONE
    bob = worker_at_leader(cluster, "bob")
    assert bob.take(**SURE) == [(0, 0, 2)]
    cluster.read("dlq.g", 1)
    cluster.start_node(2)
    cluster.wait_for_in_sync()
    cluster.kill_node(1)
    wait_until(
        lambda: (
            cluster.leader("t") not in (None, 1) and cluster.leader(OFFSETS_TOPIC) not in (None, 1)
        )
    )
    cat = worker_at_leader(cluster, "cat")
    assert wait_until(lambda: runs_in(cat.fetch(max_wait_ms=100))) == [(0, 0, 2), (3, 4, 1)]
    for worker in ann, bob, cat:
        worker.wire.close()


def test_a_former_leader_sends_its_members_on(cluster):
    cluster.create()
    with cluster.connect(1) as wire:
        find_coordinator(wire, "g")
    ann = worker_at_leader(cluster, "ann")
    ann.take()
    ann.wire.send(ann.fetch_request(**SURE))
    cluster.move_leader("t", 0, 3)
    with ann.wire:
        (entry,) = ann.wire.receive().responses[0].partitions
    assert (entry.error_code, entry.current_leader.leader_id) == (Error.NOT_LEADER_OR_FOLLOWER, 3)


@pytest.mark.parametrize("seed", [1, 2])
def test_each_delayed_record_arrives_once_through_failovers(cluster, seed):
    chance, due = random.Random(seed), {}
    cluster.create_topic("t", 2)
    cluster.create_topic("later", 3, {TARGET: "t"})
    for victim in chance.sample([1, 2, 3], 3):
        for number in range(len(due), len(due) + 40):
            due[b"%d" % number] = due_ms = int(time.time() * 1000) + chance.randrange(600)
            cluster.produce(
                "later", b"%d" % number, key=number, headers={"deliver-at-ms": str(due_ms)}
            )
        cluster.read("t", len(due) - chance.randrange(10, 35))
        cluster.kill_node(victim)
        cluster.read("t", len(due) - 5)
        cluster.start_node(victim)
        cluster.wait_for_in_sync()
    cluster.read("t", len(due))
    wait_until(
        lambda: (
            not any(
                d.waiting
                for n in (1, 2, 3)
                for d in cluster.call(n, DescribeQueuesRequest()).delays
            )
        )
    )
    found = stock.contents(cluster.bootstrap_servers, "t")
    assert sorted(each[3] for each in found) == sorted(due)
    assert all(each[4][1] >= due[each[3]] for each in found)


def delays(broker):
    return broker.wire.call(DescribeQueuesRequest()).delays


def cut_power(broker, root, caplog, survival=None):
    survivor = broker.node.disk.after_power_cut(root, survival)
    broker.node.stop()
    caplog.clear()  # Of the dead disk's errors.
    broker.node.settings["log.dirs"], broker.node.disk = str(root / "data"), survivor
    broker.restart()


@pytest.mark.parametrize("skipped", range(12))
def test_a_power_cut_at_any_sync_neither_loses_nor_repeats_a_delivery(tmp_path, caplog, skipped):
    disk = SimulatedDisk(tmp_path / "before", skipped)
    with QueueBroker(disk.root / "data", {"durability": "fsync"}, disk=disk) as broker:
        broker.create("later", {TARGET: "t"})
        broker.write(after(0, b"first"), after(10, b"second"), after(20, b"third"), topic="later")
        broker.read("t", 1)
        disk.halt_at("sync", ".log", skipped)
        for count in 2, 3:
            broker.node.advance(10)
            wait_until(
                lambda count=count: (
                    disk.is_halted or not any(d.waiting > 3 - count for d in delays(broker))
                )
            )
        cut_power(broker, tmp_path / "after", caplog)
        broker.node.advance(20)
        broker.until(lambda: len(values(broker)) >= 3)
        await_waiting(broker, 0)
        assert values(broker) == [b"first", b"second", b"third"]


def test_offsets_that_a_power_cut_frees_are_delivered_again(tmp_path, caplog):
    disk = SimulatedDisk(tmp_path / "before")
    with QueueBroker(disk.root / "data", {"durability": "fsync"}, disk=disk) as broker:
        broker.configure({"durability": "os"}, "t", kind=2)
        broker.fill(3)
        ann = broker.worker()
        ann.take()
        assert ann.settle((0, 2, ACCEPT)) is Error.NONE
        cut_power(broker, tmp_path / "after", caplog, lambda _: 0)
        broker.fill(5)
        assert broker.worker("bob").take() == [(0, 4, 1)]


def test_a_backup_keeps_a_queues_start_and_what_was_delivered(broker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    broker.create("later", {TARGET: "t"})
    broker.write(Record(None, b"done"), Record(None, b"open"))
    broker.write(after(0, b"delivered"), after(1000, b"waiting"), topic="later")
    broker.read("t", 3)
    await_waiting(broker, 1)
    ann = broker.worker()
    ann.take()
    ann.settle((0, 0, ACCEPT))
    Commands(broker.node.address)("backup", folder / "file")
    Commands()("restore", folder / "file", "--data-dir", folder / "data")
    with EmbeddedBroker(data_dir=folder / "data") as copy, Wire(copy.bootstrap_servers) as wire:
        assert [each.value for each in copy.read("t", 4)][2:] == [b"delivered", b"waiting"]
        assert (
            WireShareConsumer(wire, "g", "bob", "t", broker.topic_id).enter().take(**SURE)[0][0]
            == 1
        )
