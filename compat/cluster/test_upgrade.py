"""From release 0.1.0 to the working tree and back, as docs/operating.md describes it."""

import json
import re
import time
from contextlib import closing
from itertools import count

from compat.cluster.test_membership import SETTINGS, check, fill, refusal_of
from compat.harness.kbroker_cluster import KbrokerCluster
from compat.harness.kbroker_process import KbrokerProcess
from kbroker.protocol.messages.elect_leaders import ElectLeadersRequest
from kbroker.protocol.records import Record, build_batch
from tests.history.checker import transactions_of
from tests.history.events import COMMITTED
from tests.history.workloads import Workloads
from tests.releases.test_metadata_forms import PINNED, PINNING_SCRIPT
from tests.support import requests, stock
from tests.support.commands import Commands
from tests.support.replica_files import are_alike
from tests.support.waiting import TIMEOUT_S, wait_until
from tests.support.wire import Wire

UPGRADE = "features", "upgrade"
USE_A_NEW_VALUE = "topics", "create", "trusting", "--config", "produce.validation=headers"
COMPACTED_AT_ONCE = {
    "cleanup.policy": "compact",
    "segment.ms": "1",
    "min.cleanable.dirty.ratio": "0",
}


def test_the_pinned_forms_are_those_of_the_release(first_release):
    assert json.loads(first_release.python(str(PINNING_SCRIPT))) == PINNED


def test_a_cluster_is_upgraded_under_load(etcd, first_release, tmp_path):
    def restart(node):
        """It then leads again, so that each release serves clients and followers of the other."""
        cluster.start(node)
        cluster.await_in_sync()
        with Wire(cluster[node].bootstrap_servers) as wire:
            assert not wire.call(ElectLeadersRequest(topic_partitions=None)).error_code
        load.wait_for_progress(3)

    def upgrade(node):
        assert cluster[node].stop() == 0
        first_release.remove_from(cluster[node])
        restart(node)

    settings = SETTINGS | {"min.insync.replicas": 2, "broker.session.timeout.ms": 6000}
    cluster = KbrokerCluster(etcd, settings)
    for broker in cluster.nodes.values():
        first_release.install_on(broker)
    kbroker = Commands(cluster.bootstrap_servers)
    load = Workloads(cluster.bootstrap_servers, tmp_path, seed=1, replication_factor=3)
    with cluster, load:
        load.add_idempotent_producer()
        load.add_transactional_producer()
        load.add_job()
        load.add_reader(COMMITTED)
        load.start()
        assert "(1, 2, 3) runs release 0.1" in kbroker.error(*UPGRADE)
        load.wait_for_progress(3)

        upgrade(3)  # The commands reach node 1 first, and must find the one that knows them.
        assert "older release: 1 (0.1), 2 (0.1) " in kbroker.error(*UPGRADE)
        upgrade(2)
        upgrade(1)
        assert "kbroker features upgrade" in kbroker.error(*USE_A_NEW_VALUE)

        assert cluster[2].stop() == 0
        assert "release is unknown: 2 " in kbroker.error(*UPGRADE)
        first_release.install_on(cluster[2])
        restart(2)
        described = kbroker.json("features", "describe")
        assert [each["supports"] for each in described["brokers"]] == ["0.2", "0.1", "0.2"]
        assert "older release: 2 (0.1) " in kbroker.error(*UPGRADE)

        upgrade(2)
        assert kbroker.json(*UPGRADE) == {"from": "0.1", "to": "0.2"}
        kbroker(*USE_A_NEW_VALUE)
        load.wait_for_progress(3)
        load.stop()

        assert [str(finding) for finding in load.check()] == []
        outcomes = {each.outcome for each in transactions_of(load.histories).values()}
        assert "committed" in outcomes
        for (topic, index), state in cluster.partitions().items():
            folders = [cluster[n].data_dir / f"{topic}-{index}" for n in state.replica_nodes]
            wait_until(lambda folders=folders: are_alike(folders), pause_s=0.1)
        for broker in cluster.nodes.values():
            assert "Traceback" not in broker.log()
            assert " ERROR " not in broker.log()

        # The old release is stopped by its own copy of the metadata, or else by etcd's.
        assert cluster[3].stop() == 0
        with closing(cluster.new_broker(4)) as newcomer:
            for broker in cluster[3], newcomer:
                first_release.install_on(broker)
                assert "of a newer release" in refusal_of(broker)


def test_a_single_broker_goes_back_until_it_is_finalised(first_release):
    with closing(KbrokerProcess(SETTINGS)) as broker:
        first_release.install_on(broker)
        broker.start()
        broker.stop()

        first_release.remove_from(broker)
        broker.start()
        fill(address := broker.bootstrap_servers, 1)
        wait_until(lambda: any(broker.data_dir.glob("journal/*.journal")))
        broker.kill()

        first_release.install_on(broker)
        assert "has format 3" in refusal_of(broker)
        Commands()("log", "verify", broker.data_dir)  # It empties the journal.
        broker.start()
        check(address)
        broker.stop()

        first_release.remove_from(broker)
        broker.start()
        stock.open_transaction(address, "x", "t", b"d").commit_transaction()
        wait_until(lambda: any(broker.data_dir.glob("journal/*.journal")))
        broker.stop()

        first_release.install_on(broker)
        broker.start()
        assert stock.values(address, "t") == [b"a", b"b", b"c", b"d"]
        broker.stop()

        first_release.remove_from(broker)
        broker.start()
        Commands(address)(*UPGRADE)
        broker.stop()

        first_release.install_on(broker)
        assert "of a newer release" in refusal_of(broker)
        first_release.remove_from(broker)
        broker.start()
        assert stock.values(address, "t") == [b"a", b"b", b"c", b"d"]


def test_what_the_new_release_stores_without_a_gate_is_read_by_the_old(etcd, first_release):
    """That is a copy with gaps, compaction's marks, producers' times and a deleted topic's name."""

    def write(*values):
        for value in values:
            writer.produce("t", value, key=value[:1], timestamp=next(timestamps))
            assert writer.flush(TIMEOUT_S) == 0

    def switch(node, change):
        assert cluster[node].stop() == 0
        change(cluster[node])
        cluster.start(node)

    cluster = KbrokerCluster(etcd, SETTINGS | {"log.cleaner.backoff.ms": 50}, nodes=[1])
    first_release.install_on(cluster[1])
    with cluster:
        switch(1, first_release.remove_from)
        kbroker = Commands(address := cluster.bootstrap_servers)
        kbroker("topics", "create", "gone")
        with Wire(address) as wire:
            requests.delete_topic(wire, "gone")
            requests.create_topic(wire, "t", configs=COMPACTED_AT_ONCE)
        timestamps = count(int(time.time() * 1000) - 60_000, 1000)
        writer = stock.producer(address, enable_idempotence=True)
        write(b"a1", b"b1", b"b2", b"b3", b"c1")
        wait_until(lambda: stock.values(address, "t") == [b"a1", b"b3", b"c1"], pause_s=0.1)

        # The copy must keep the gap of its own accord, and not because it compacts.
        kbroker("topics", "alter", "t", "--config", "cleanup.policy=delete")
        cluster.add(2, cluster.new_broker(2))
        cluster.start(2)
        kbroker("cluster", "rebalance", "--replication-factor", 2)
        switch(2, first_release.install_on)
        stored = {each.name for each in (cluster[2].data_dir / "t-0").iterdir()}
        assert {"cleaner-marks", "copied-gaps-offset"} <= stored
        cluster.await_in_sync()

        assert cluster[1].stop() == 0
        assert stock.values(cluster[2].bootstrap_servers, "t") == [b"a1", b"b3", b"c1"]
        first_release.install_on(cluster[1])
        cluster.start(1)
        write(b"d1")
        Commands(address)("topics", "create", "gone")
        cluster.await_in_sync()
        for broker in cluster.nodes.values():
            assert not re.search("Traceback|damaged|torn write| ERROR ", broker.log())

        for node in cluster.nodes:
            switch(node, first_release.remove_from)
            cluster.await_in_sync()
        write(b"e1")
        assert stock.values(address, "t") == [b"a1", b"b3", b"c1", b"d1", b"e1"]


def test_resends_and_deleted_names_are_remembered_across_a_rollback(first_release):
    def write(sequence):
        producer = {"producer_id": 7, "producer_epoch": 0, "base_sequence": sequence}
        batch = build_batch([Record(None, b"v", now_ms)], **producer)
        with Wire(broker.bootstrap_servers) as wire:
            outcome = requests.produce(wire, "t", batch)
        return outcome.error_code, outcome.base_offset

    now_ms = time.time_ns() // 1_000_000
    with closing(KbrokerProcess(SETTINGS)) as broker:
        first_release.install_on(broker)
        broker.start()
        broker.stop()

        first_release.remove_from(broker)
        broker.start()
        with Wire(broker.bootstrap_servers) as wire:
            for name in "gone", "t":
                requests.create_topic(wire, name)
            requests.delete_topic(wire, "gone")
        assert [write(0), write(1)] == [(0, 0), (0, 1)]
        broker.stop()
        assert list(broker.data_dir.glob("t-0/*.snapshot"))

        first_release.install_on(broker)
        broker.start()
        assert [write(0), write(1), write(2)] == [(0, 0), (0, 1), (0, 2)]
        assert "damaged" not in broker.log()
        broker.stop()

        first_release.remove_from(broker)
        broker.start()
        assert [write(0), write(2), write(3)] == [(0, 0), (0, 2), (0, 3)]
        with Wire(broker.bootstrap_servers) as wire:
            requests.create_topic(wire, "gone")
            batch = build_batch([Record()], producer_id=8, producer_epoch=0, base_sequence=5)
            assert not requests.produce(wire, "gone", batch).error_code


def test_a_new_cluster_needs_no_upgrade(etcd):
    with KbrokerCluster(etcd, nodes=[1]) as cluster:
        Commands(cluster.bootstrap_servers)(*USE_A_NEW_VALUE)
        described = Commands(cluster.bootstrap_servers).json("features", "describe")
        assert described["metadata_version"] == described["latest"]


def test_an_import_that_the_old_release_began_is_not_left_unfinished(first_release, tmp_path):
    with KbrokerProcess(SETTINGS) as source:
        kbroker = Commands(source.bootstrap_servers)
        importing = "import-kafka", "--data-dir", tmp_path
        first_release.python(*kbroker.line(*importing)[1:])
        kbroker(*USE_A_NEW_VALUE)
        assert "kbroker features upgrade" in kbroker.error(*importing)
        with KbrokerProcess(data_dir=tmp_path) as copy:
            Commands(copy.bootstrap_servers)(*UPGRADE)
        kbroker(*importing)
