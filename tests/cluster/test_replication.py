import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.protocol.records import Record, build_batch
from tests.support import requests, stock
from tests.support.replica_files import batches_in
from tests.support.waiting import wait_until

PRODUCER = {"producer_id": 7, "producer_epoch": 0}


def delete_before(offset, timeout_ms=30_000):
    return DeleteRecordsRequest(
        [DeleteRecordsTopic("t", [DeleteRecordsPartition(0, offset)])], timeout_ms
    )


def test_acks_all_waits_for_every_follower_in_sync_and_acks_one_for_none(start_cluster):
    cluster = start_cluster()
    cluster.create()
    cluster.write(b"a")
    assert [len(batches_in(cluster.data_dir(node) / "t-0")) for node in (1, 2, 3)] == [1, 1, 1]
    with cluster.stalling(3):
        cluster.write(b"b", acks=1)
        assert cluster.attempt(b"c", timeout_ms=20).error_code == Error.REQUEST_TIMED_OUT
        assert cluster.values() == [b"a"]
    cluster.await_values(b"a", b"b", b"c")
    cluster.await_alike()


def test_a_follower_that_lags_leaves_the_isr_and_returns(start_cluster):
    cluster = start_cluster()
    cluster.create()
    with cluster.stalling(3):
        cluster.write(b"a", acks=1)
        cluster.await_shrinking_to(1, 2)
        cluster.write(b"b")
    cluster.await_alike()
    assert (cluster.in_sync("t"), cluster.values()) == ([1, 2, 3], [b"a", b"b"])


def test_nothing_is_committed_below_the_minimum_isr(start_cluster):
    cluster = start_cluster()
    cluster.create()
    cluster.stop_node(2)
    cluster.stop_node(3)
    assert cluster.attempt(b"refused").error_code == Error.NOT_ENOUGH_REPLICAS
    cluster.write(b"a", acks=1)
    assert cluster.values() == []
    cluster.start_node(3)
    cluster.await_values(b"a")


def test_a_follower_refuses_writes_and_names_the_leader(start_cluster):
    cluster = start_cluster()
    cluster.create()
    entry = cluster.attempt(b"a", node=2)
    assert (entry.error_code, entry.current_leader.leader_id) == (Error.NOT_LEADER_OR_FOLLOWER, 1)


def test_a_waiting_write_hears_that_its_leader_has_changed(start_cluster):
    cluster = start_cluster()
    cluster.create()
    with cluster.stalling(3), cluster.connect(1) as wire:
        wire.send(requests.produce_request("t", build_batch([Record(None, b"a")])), 12)
        wait_until(lambda: batches_in(cluster.data_dir(1) / "t-0"))
        cluster.move_leader("t", 0, 2)
        (entry,) = wire.receive().responses[0].partition_responses
    assert entry.error_code == Error.NOT_LEADER_OR_FOLLOWER


@pytest.mark.parametrize("shared", [0, 3])
def test_an_old_leader_drops_what_it_alone_had(start_cluster, shared):
    cluster = start_cluster()
    cluster.create(configs={"segment.ms": 1})
    for sequence in range(shared):
        cluster.write(b"kept", base_sequence=sequence, **PRODUCER)
    with cluster.stalling(2, 3):
        for sequence in range(shared, shared + 3):
            cluster.advance_clock(0.01)
            cluster.write(b"lost", acks=1, base_sequence=sequence, **PRODUCER)
        cluster.kill_node(1)
    cluster.write(b"new")
    cluster.start_node(1)
    cluster.await_alike()
    cluster.move_leader("t", 0, 1)
    # It has also forgotten their sequences, or it would take this for a resend.
    cluster.write(b"again", base_sequence=shared, **PRODUCER)
    assert cluster.values() == [b"kept"] * shared + [b"new", b"again"]


def test_a_resend_to_the_next_leader_is_stored_once(start_cluster):
    cluster = start_cluster()
    cluster.create()
    cluster.write(b"a", base_sequence=0, **PRODUCER)
    cluster.stop_node(1)
    cluster.write(b"a", base_sequence=0, **PRODUCER)
    assert cluster.values() == [b"a"]


def test_deleted_records_do_not_return_with_another_leader(start_cluster):
    cluster = start_cluster()
    cluster.create()
    cluster.write(b"a", b"b", b"c")
    with cluster.stalling(2):
        (late,) = cluster.call(1, delete_before(1, timeout_ms=20)).topics[0].partitions
        assert late.error_code == Error.REQUEST_TIMED_OUT
    assert not cluster.call(1, delete_before(2)).topics[0].partitions[0].error_code
    cluster.stop_node(1)
    cluster.await_values(b"c")


def test_a_follower_catches_up_after_its_leader_has_deleted_what_it_lacks(start_cluster):
    cluster = start_cluster()
    cluster.create()
    cluster.write(b"a")
    cluster.stop_node(3)
    cluster.produce("t", b"b", b"c", b"d")  # One batch, which the new start splits.
    cluster.call(1, delete_before(3))
    cluster.start_node(3)
    cluster.move_leader("t", 0, 3)
    cluster.write(b"e")
    assert cluster.values() == [b"d", b"e"]


def test_a_new_replica_copies_a_compacted_log(start_cluster):
    cluster = start_cluster(settings={"log.cleaner.backoff.ms": 10})
    compacted = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    cluster.create([1, 2], compacted)
    for key, value in (b"a", b"1"), (b"b", b"2"), (b"b", b"3"), (b"b", b"4"), (b"c", b"5"):
        cluster.advance_clock(0.01)
        cluster.write(value, key=key)
    cluster.await_values(b"1", b"4", b"5")
    cluster.move_leader("t", 0, 3)
    cluster.restart()
    cluster.move_leader("t", 0, 3)
    cluster.await_values(b"1", b"4", b"5")
    assert cluster.attempt(b"6", key=b"d").base_offset == 5


def test_a_consumer_reads_from_the_follower_in_its_rack(start_cluster):
    selector = {
        "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"
    }
    cluster = start_cluster(settings=selector, racks="abc")
    cluster.create()
    cluster.write(b"a", b"b")
    with cluster.connect(1) as leader, cluster.connect(3) as follower:
        near, far = (requests.fetch(leader, "t", 0, rack_id=rack) for rack in "ac")
        assert (near.preferred_read_replica, far.preferred_read_replica) == (-1, 3)
        assert near.records and not far.records
        with cluster.stalling(2):
            cluster.write(b"uncommitted", acks=1)
            wait_until(lambda: len(batches_in(cluster.data_dir(3) / "t-0")) == 3)
            assert requests.fetch(follower, "t", 0, rack_id="c").records == near.records
    with stock.consumer(cluster.bootstrap_servers, client_rack="c") as reader:
        reader.subscribe(["t"])
        assert [each.value() for each in stock.take(reader, 3)] == [b"a", b"b", b"uncommitted"]
