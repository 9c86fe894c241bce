"""From release 0.1.0 to the working tree and back, as docs/operating.md describes it."""

import json
from contextlib import closing

from compat.cluster.test_membership import SETTINGS, check, fill, refusal_of
from compat.harness.kbroker_cluster import KbrokerCluster
from compat.harness.kbroker_process import KbrokerProcess
from kbroker.protocol.messages.elect_leaders import ElectLeadersRequest
from tests.history.checker import transactions_of
from tests.history.events import COMMITTED
from tests.history.workloads import Workloads
from tests.releases import metadata_forms
from tests.releases.test_metadata_forms import PINNED
from tests.support import stock
from tests.support.commands import Commands
from tests.support.replica_files import are_alike
from tests.support.waiting import wait_until
from tests.support.wire import Wire

UPGRADE = "features", "upgrade"
USE_A_NEW_VALUE = "topics", "create", "trusting", "--config", "produce.validation=headers"


def test_the_pinned_forms_are_those_of_the_release(first_release):
    assert json.loads(first_release.python(metadata_forms.__file__)) == PINNED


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
        cluster.kill(3)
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
        broker.kill()

        first_release.install_on(broker)
        broker.start()
        check(address)
        broker.stop()

        first_release.remove_from(broker)
        broker.start()
        Commands(address)(*UPGRADE)
        broker.stop()

        first_release.install_on(broker)
        assert "of a newer release" in refusal_of(broker)
        first_release.remove_from(broker)
        broker.start()
        assert stock.values(address, "t") == [b"a", b"b", b"c"]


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
