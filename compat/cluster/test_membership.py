"""Joining a cluster, being refused, and the ways back from lost metadata."""

import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from compat.harness.broker_process import BrokerProcessError
from compat.harness.etcd import key_range
from compat.harness.kbroker_cluster import KbrokerCluster
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports
from compat.harness.programs import require
from tests.support import stock
from tests.support.commands import Commands
from tests.support.waiting import wait_until

SETTINGS = {
    "broker.session.timeout.ms": 2000,
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
}
EXAMPLE = Path(__file__).parents[2] / "examples" / "cluster.py"


def fill(address, factor):
    Commands(address)("topics", "create", "t", "--replication-factor", factor)
    stock.open_transaction(address, "x", "t", b"a", b"b").commit_transaction()
    stock.commit(address, "g", "t", 1)


def check(address):
    stock.open_transaction(address, "x", "t", b"c").commit_transaction()
    with stock.consumer(address, "g") as reader:
        reader.subscribe(["t"])
        assert [each.value() for each in stock.take(reader, 2)] == [b"b", b"c"]


def refusal_of(broker):
    with pytest.raises(BrokerProcessError):
        broker.start()
    return broker.log().splitlines()[-1]


def stop_all(cluster):
    assert [broker.stop() for broker in cluster.nodes.values()] == [0] * len(cluster.nodes)


def test_a_single_broker_becomes_the_first_node(etcd):
    with KbrokerProcess(SETTINGS) as single, closing(KbrokerCluster(etcd, SETTINGS)) as cluster:
        fill(single.bootstrap_servers, 1)
        single.stop()
        cluster[1].data_dir = single.data_dir
        cluster.start(1)
        cluster.start()

        def internal_isr_sizes():
            return [len(p.isr_nodes) for key, p in cluster.partitions().items() if key[0] != "t"]

        wait_until(lambda: internal_isr_sizes() == [3] * 6)
        Commands(cluster.bootstrap_servers)("cluster", "rebalance", "--replication-factor", 3)
        cluster.kill(1)
        check(cluster.bootstrap_servers)
        assert "belongs to a cluster" in refusal_of(single)


def test_a_taken_id_and_other_clusters_directories_are_refused(etcd):
    with (
        KbrokerCluster(etcd, SETTINGS, nodes=[1]) as cluster,
        KbrokerCluster(etcd, SETTINGS, nodes=[2]) as other,
        KbrokerProcess({"node.id": 2}) as single,
    ):
        with closing(cluster.new_broker(1)) as twin:
            assert f"id 1 is in use by the broker at {cluster.bootstrap_servers}" in refusal_of(
                twin
            )
        for stranger in other[2], single:
            stranger.stop()
            with closing(cluster.new_broker(2, data_dir=stranger.data_dir)) as broker:
                assert "is of cluster" in refusal_of(broker)
        single.start()  # The refusal has left its directory as it was.
        assert [each.node_id for each in cluster.metadata().brokers] == [1]


def test_a_paused_broker_whose_place_was_taken_ends(etcd):
    with KbrokerCluster(etcd, SETTINGS, nodes=[1]) as cluster:
        cluster[1].freeze()
        with cluster.new_broker(1) as successor:
            cluster[1].thaw()
            assert cluster[1].wait() == 1
            assert f"in use by the broker at {successor.bootstrap_servers}" in cluster[1].log()
            fill(successor.bootstrap_servers, 1)


def test_a_lost_etcd_is_filled_from_a_broker(etcd):
    with KbrokerCluster(etcd, SETTINGS | {"min.insync.replicas": 2}) as cluster:
        fill(cluster.bootstrap_servers, 3)
        etcd.call("kv/deleterange", **key_range(f"{cluster.prefix}/"))
        assert "A lost etcd" in Commands(cluster.bootstrap_servers)("cluster", "status")
        assert stock.values(cluster.bootstrap_servers, "t") == [b"a", b"b"]
        stop_all(cluster)
        assert "A lost etcd" in refusal_of(cluster[1])
        kbroker = Commands()
        folders = [each.data_dir for each in cluster.nodes.values()]
        newest = max(
            folders, key=lambda f: kbroker.json("metadata", "show", "--data-dir", f)["entry"]
        )
        seed = ["metadata", "seed", "--data-dir", newest, "--etcd", etcd.urls[0]]
        kbroker(*seed, f"--set=etcd.prefix={cluster.prefix}")
        assert "is not empty" in kbroker.error(*seed, f"--set=etcd.prefix={cluster.prefix}")
        cluster.start()
        check(cluster.bootstrap_servers)


def test_a_member_takes_lost_metadata_from_etcd(etcd):
    with KbrokerCluster(etcd, SETTINGS, nodes=[1]) as cluster:
        fill(cluster.bootstrap_servers, 1)
        stop_all(cluster)
        shutil.rmtree(cluster[1].data_dir / "metadata")
        cluster.start()
        check(cluster.bootstrap_servers)


def test_a_start_without_etcd_names_the_cause():
    url = f"http://127.0.0.1:{free_ports(1)[0]}"
    patience = {"initial.broker.registration.timeout.ms": 1}
    with closing(KbrokerProcess(patience, arguments=["--etcd", url])) as broker:
        assert f"{url}: Connection refused); start etcd" in refusal_of(broker)


def test_the_example_serves_and_keeps_its_records(tmp_path):
    require("etcd")
    port, etcd_port = free_ports(3)[0], free_ports(2)[0]
    command = [sys.executable, EXAMPLE, f"--port={port}", f"--etcd-port={etcd_port}"]
    for step in lambda address: fill(address, 3), check:
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as example:
            try:
                assert any(line.startswith("cluster ready") for line in example.stdout)
                step(f"127.0.0.1:{port}")
            finally:
                example.send_signal(signal.SIGTERM)
        assert example.returncode == 0
