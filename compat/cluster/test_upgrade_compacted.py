"""A compacted topic whose follower runs release 0.1.0, before an upgrade and after a rollback."""

import time
from contextlib import suppress

from compat.cluster.test_membership import SETTINGS, refusal_of
from compat.harness.kbroker_cluster import KbrokerCluster
from kbroker.protocol.messages.create_topics import (
    CreateTopicsRequest,
    NewTopic,
    NewTopicConfig,
    ReplicaAssignment,
)
from kbroker.protocol.records import Record, build_batch, read_records
from tests.support import requests
from tests.support.commands import Commands
from tests.support.compacted_cluster import EAGER, PADDING
from tests.support.replica_files import batches_in
from tests.support.waiting import wait_until
from tests.support.wire import Wire

LEADER, FOLLOWER = 1, 2


def test_a_follower_of_either_release_misses_no_tombstone(etcd, first_release):
    def put(key, value):
        batch = build_batch([Record(key, value, int(time.time() * 1000))])
        with Wire(cluster[LEADER].bootstrap_servers) as wire:
            entry = requests.produce(wire, "t", batch)
        assert not entry.error_code
        return entry.base_offset

    def stored(node):
        """Each record's key, by its offset."""
        batches = batches_in(cluster[node].data_dir / "t-0")
        return {each.offset: each.key for batch in batches for each in read_records(batch)}

    def miss_a_tombstone(key):
        def is_gone():
            put(PADDING, b"")
            with suppress(FileNotFoundError):  # A segment is being replaced.
                return offset not in stored(LEADER)

        put(key, b"1")
        assert cluster[FOLLOWER].stop() == 0
        offset = put(key, None)
        wait_until(is_gone, pause_s=0.02)

    settings = SETTINGS | {"min.insync.replicas": 1, "broker.session.timeout.ms": 10_000}
    cluster = KbrokerCluster(etcd, settings, nodes=[])
    cluster.add(LEADER, cluster.new_broker(LEADER, {"log.cleaner.backoff.ms": 10}))
    # Its log then has only the gaps that it copied.
    cluster.add(FOLLOWER, cluster.new_broker(FOLLOWER, {"log.cleaner.enable": "false"}))
    first_release.install_on(cluster[FOLLOWER])
    cluster.start(FOLLOWER)  # It founds the cluster, which so has the old metadata version.
    with cluster:
        cluster.await_brokers(LEADER, FOLLOWER)
        configs = [NewTopicConfig(name, str(value)) for name, value in EAGER.items()]
        topic = NewTopic("t", -1, -1, [ReplicaAssignment(0, [LEADER, FOLLOWER])], configs)
        with Wire(cluster[LEADER].bootstrap_servers) as wire:
            assert not wire.call(CreateTopicsRequest([topic])).topics[0].error_code
        put(b"kept", b"1")

        miss_a_tombstone(b"first")
        cluster.start(FOLLOWER)
        cluster.await_in_sync()
        assert set(stored(FOLLOWER).values()) == {b"kept", PADDING}

        miss_a_tombstone(b"second")
        first_release.remove_from(cluster[FOLLOWER])
        cluster.start(FOLLOWER)
        cluster.await_in_sync()
        end_offset = put(b"last", b"1") + 1
        wait_until(lambda: any(cluster[FOLLOWER].data_dir.glob("journal/*.journal")))
        cluster.kill(FOLLOWER)
        copied = stored(FOLLOWER)
        assert set(copied.values()) == {b"kept", PADDING, b"last"}
        assert len(copied) < end_offset

        first_release.install_on(cluster[FOLLOWER])
        assert "has format 4" in refusal_of(cluster[FOLLOWER])
        Commands()("log", "verify", cluster[FOLLOWER].data_dir)  # It empties the journal.
        cluster.start(FOLLOWER)
        cluster.await_in_sync()
        assert cluster[LEADER].stop() == 0
        wait_until(lambda: cluster.partitions(FOLLOWER)["t", 0].leader_id == FOLLOWER)
        with Wire(cluster[FOLLOWER].bootstrap_servers) as wire:
            wait_until(lambda: requests.list_offset(wire, "t", -1).offset == end_offset)
            assert {each.offset: each.key for each in requests.read_all(wire, "t")} == copied
        assert "torn write" not in cluster[FOLLOWER].log()
