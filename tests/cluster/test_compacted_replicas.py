"""Every replica in sync gives a `read_committed` reader the same answer, whatever it missed."""

import asyncio
import random
import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.protocol.messages.fetch import ReplicaState
from kbroker.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceChanges,
)
from kbroker.protocol.records import read_records
from tests.support import groups, requests
from tests.support.compacted_cluster import EAGER, CompactedCluster
from tests.support.fetchers import intercept_fetchers
from tests.support.waiting import wait_until

ONE_BATCH_A_FETCH = {"replica.fetch.max.bytes": 1}
ALONE_WILL_DO = {"min.insync.replicas": 1, "unclean.leader.election.enable": "true"}
WITH_DELETION = {"cleanup.policy": "compact,delete"}
OFFSETS = "__consumer_offsets"
TOPIC_RESOURCE = 2


@pytest.fixture
def start_cluster(tmp_path):
    with ExitStack() as clusters:
        yield lambda settings=None: clusters.enter_context(CompactedCluster(tmp_path, settings))


@pytest.fixture
def third(monkeypatch):
    """Node 3 stops fetching once its log of `t` reaches `stops_at`. `wipes` has the partition's
    state at each time that it threw records away."""
    third = SimpleNamespace(stops_at=None, is_stopped=False, wipes=[], broker_epoch=None)

    async def wait_while_stopped(request, partitions):
        followed = [each for each in partitions if each.topic == "t"]
        if request.replica_state.replica_id == 3 and followed:
            third.broker_epoch = request.replica_state.replica_epoch
            while third.stops_at is not None and followed[0].log.end_offset >= third.stops_at:
                third.is_stopped = True
                await asyncio.sleep(0.001)

    def note_wipe(node_id, image, truncation):
        if truncation.restarts and node_id == 3:
            third.wipes.append(image.state_of("t", 0))

    intercept_fetchers(monkeypatch, wait_while_stopped, note_wipe)
    return third


def assert_all_read(cluster, table, nodes=(1, 2, 3)):
    cluster.wait_for_in_sync()
    assert cluster.tables() == dict.fromkeys(nodes, table)


def delete_for_good(cluster, key, node=1):
    offset = cluster.put(key, None)
    cluster.pad_until(lambda: cluster.lacks(node, offset))


def delete_before(cluster, offset):
    request = DeleteRecordsRequest(
        [DeleteRecordsTopic("t", [DeleteRecordsPartition(0, offset)])], 30_000
    )
    assert not cluster.call(cluster.leader("t"), request).topics[0].partitions[0].error_code


def miss_a_tombstone(cluster):
    cluster.put(b"gone", b"1")
    cluster.put(b"kept", b"1")
    cluster.stop_node(3)
    delete_for_good(cluster, b"gone")


@pytest.mark.parametrize("leader_is", ["running", "restarted", "upgraded", "damaged"])
def test_a_deleted_key_does_not_return(start_cluster, leader_is):
    cluster = start_cluster()
    cluster.create([1, 3], {"min.insync.replicas": 1})
    miss_a_tombstone(cluster)
    if leader_is != "running":
        cluster.stop_node(1)
        marks = cluster.data_dir(1) / "t-0" / "cleaner-marks"
        if leader_is == "upgraded":
            marks.unlink(missing_ok=True)
        elif leader_is == "damaged":
            marks.write_bytes(b"\0")
        cluster.start_node(1)
    cluster.start_node(3)
    assert_all_read(cluster, {b"kept": b"1"}, (1, 3))


def test_aborted_records_do_not_join_the_next_commit(start_cluster):
    cluster = start_cluster()
    cluster.create()
    producer = cluster.transactor()
    producer.put((b"aborted", b"1"))
    cluster.stop_node(3)
    producer.abort()
    marker = cluster.last_marker(1)
    producer.put((b"kept", b"1"))
    producer.commit()
    cluster.pad_until(lambda: cluster.lacks(1, marker))
    cluster.start_node(3)
    assert_all_read(cluster, {b"kept": b"1"})


@pytest.mark.parametrize("is_emptied", [False, True], ids=["whole", "emptied by DeleteRecords"])
def test_a_missed_marker_does_not_hold_readers_back(start_cluster, is_emptied):
    cluster = start_cluster({"producer.id.expiration.ms": 1000})
    cluster.create(configs=WITH_DELETION)
    producer = cluster.transactor()
    producer.put((b"a", b"1"))
    if is_emptied:
        delete_before(cluster, 1)
    cluster.stop_node(3)
    producer.commit()
    cluster.put(b"a", b"2")
    cluster.advance_clock(3600)  # The producer is forgotten, so its last batch can go.
    cluster.pad_until(lambda: cluster.lacks(1, 1))
    cluster.start_node(3)
    assert_all_read(cluster, {b"a": b"2"})


def test_a_marker_that_delete_records_removed_does_not_hold_readers_back(start_cluster):
    cluster = start_cluster()
    cluster.create(configs={"cleanup.policy": "delete"})
    producer = cluster.transactor()
    producer.put((b"a", b"1"))
    cluster.stop_node(3)
    producer.abort()
    delete_before(cluster, cluster.put(b"b", b"1"))
    cluster.start_node(3)
    assert_all_read(cluster, {b"b": b"1"})


def test_a_replica_that_missed_only_replaced_values_keeps_its_log(start_cluster, third):
    cluster = start_cluster()
    cluster.create()
    cluster.put(b"gone", b"1")
    delete_for_good(cluster, b"gone")
    cluster.put(b"a", b"1")
    cluster.stop_node(3)
    replaced = cluster.put(b"a", b"2")
    cluster.put(b"a", b"3")
    cluster.pad_until(lambda: cluster.lacks(1, replaced))
    cluster.start_node(3)
    assert_all_read(cluster, {b"a": b"3"})
    assert not third.wipes


def test_a_leader_that_was_copied_from_a_compacted_log_knows_what_is_missing(start_cluster):
    cluster = start_cluster()
    cluster.create([1, 3], {"min.insync.replicas": 1})
    miss_a_tombstone(cluster)
    assert not cluster.move([2, 1, 3])
    cluster.move_leader("t", 0, 2)
    cluster.stop_node(1)
    cluster.kill_node(2)
    cluster.start_node(2)
    cluster.start_node(3)
    assert_all_read(cluster, {b"kept": b"1"}, (2, 3))


def test_a_deleted_groups_offsets_do_not_return(start_cluster):
    cluster = start_cluster({"offsets.topic.replication.factor": 2, "min.insync.replicas": 1})
    cluster.create([1])
    with cluster.connect(1) as wire:
        wait_until(lambda: not groups.find_coordinator(wire, "g").error_code)
    assert not cluster.move([1, 3], OFFSETS)
    cluster.move_leader(OFFSETS, 0, 1)
    cluster.wait_for_in_sync()
    changes = [ConfigChange(name, 0, str(value)) for name, value in EAGER.items()]
    request = IncrementalAlterConfigsRequest([ResourceChanges(TOPIC_RESOURCE, OFFSETS, changes)])
    assert not cluster.call(1, request).responses[0].error_code
    with cluster.connect(1) as wire:
        wait_until(lambda: not groups.commit(wire, "deleted", "t", 5))
        cluster.stop_node(3)
        assert not wire.call(DeleteGroupsRequest(["deleted"])).results[0].error_code

        def is_forgotten():
            assert not groups.commit(wire, "kept", "t", 7)
            batches = cluster.stored(1, OFFSETS)
            return batches and not any(b"deleted" in batch for batch in batches)

        wait_until(is_forgotten, pause_s=0.01)
    cluster.start_node(3)
    cluster.move_leader(OFFSETS, 0, 3)
    with cluster.connect(3) as wire:
        wait_until(lambda: not groups.commit(wire, "loaded", "t", 0))
        assert groups.committed(wire, "kept", "t").committed_offset == 7
        assert groups.committed(wire, "deleted", "t").committed_offset == -1


def begin_a_first_copy(cluster, third):
    """Node 3 gets a transaction's record and not its marker, which lies below the leader's mark.
    Returns the marker's offset, once nothing but node 3 needs it."""
    cluster.create([1, 2])
    producer = cluster.transactor()
    for key in b"a", b"b":
        producer.put((key, b"1"))
        producer.commit()
    delete_for_good(cluster, b"gone")
    third.stops_at = 1
    assert not cluster.move([1, 2, 3])
    wait_until(lambda: third.is_stopped)
    cluster.put(b"a", None)
    return 1


def test_a_first_copy_is_not_overtaken_by_compaction(start_cluster, third):
    cluster = start_cluster(ONE_BATCH_A_FETCH)
    marker = begin_a_first_copy(cluster, third)
    cluster.compact_through(cluster.put(b"c", b"1"), 1, passes=4)
    assert not cluster.lacks(1, marker)
    third.stops_at = None
    cluster.pad_until(lambda: cluster.in_sync("t") == [1, 2, 3] and cluster.lacks(1, marker))
    assert_all_read(cluster, {b"b": b"1", b"c": b"1"})
    assert not third.wipes


@pytest.mark.parametrize("trouble", ["stall", "crash"])
def test_a_copy_that_breaks_off_holds_nothing_back_and_starts_again(start_cluster, third, trouble):
    cluster = start_cluster(ONE_BATCH_A_FETCH)
    marker = begin_a_first_copy(cluster, third)
    if trouble == "crash":
        cluster.kill_node(3)
    cluster.pad_until(lambda: cluster.advance_clock(4) or cluster.lacks(1, marker))
    cluster.pad_until(lambda: cluster.advance_clock(4) or b"a" not in keys_on(cluster, 1))
    third.stops_at = None
    if trouble == "crash":
        cluster.start_node(3)
    assert_all_read(cluster, {b"b": b"1"})


def keys_on(cluster, node):
    return {
        r.key for batch in wait_until(lambda: cluster.stored(node)) for r in read_records(batch)
    }


def test_a_doubtful_replica_is_struck_off_before_it_is_wiped(start_cluster, third, tmp_path):
    """It lost its tail in a power cut, after it had left an ISR that was then too small."""
    cluster = start_cluster()
    cluster.create([1, 3])
    cluster.put(b"gone", b"1")
    cluster.put(b"kept", b"1")
    cluster.kill_node(3)
    shutil.copytree(cluster.data_dir(3), tmp_path / "synced")
    cluster.start_node(3)
    cluster.wait_for_in_sync()
    delete_for_good(cluster, b"gone")
    cluster.kill_node(3)
    shutil.rmtree(cluster.data_dir(3) / "t-0")
    shutil.copytree(tmp_path / "synced" / "t-0", cluster.data_dir(3) / "t-0")
    notes = cluster.data_dir(3) / "replicas.json"
    notes.write_text(notes.read_text().partition('"offsets"')[0] + '"offsets": {}}')
    cluster.start_node(3)
    assert_all_read(cluster, {b"kept": b"1"}, (1, 3))
    (state,) = third.wipes
    assert (state.isr, state.elr, state.last_known_elr) == ([1], [], [])


def test_only_a_replica_that_cannot_lead_is_told_to_start_again(start_cluster, third):
    cluster = start_cluster()
    cluster.create()
    cluster.put(b"kept", b"1")
    delete_for_good(cluster, b"gone")

    def answer(broker_epoch):
        request = requests.fetch_request("", 1, replica_state=ReplicaState(3, broker_epoch))
        request.topics[0].topic_id = topic_id
        return Error(cluster.call(1, request, 15).responses[0].partitions[0].error_code)

    topic_id = cluster.topic_id()
    assert answer(third.broker_epoch) == Error.NONE
    assert answer(third.broker_epoch + 1) == Error.REPLICA_NOT_AVAILABLE
    third.stops_at = 0
    wait_until(lambda: third.is_stopped)
    cluster.write(b"1", key=b"a", acks=1)
    cluster.write(b"2", key=b"a", acks=1)
    cluster.await_shrinking_to(1, 2)
    assert answer(third.broker_epoch) == Error.OFFSET_OUT_OF_RANGE


def test_a_copy_of_a_compacted_log_is_not_cut_to_fit_an_unclean_leader(start_cluster):
    """The cut would take the newer value of a key whose older one was never copied."""
    cluster = start_cluster()
    cluster.create([1, 3], ALONE_WILL_DO)
    cluster.put(b"a", b"1")
    cluster.put(b"b", b"1")
    cluster.stop_node(3)
    cluster.put(b"a", b"2")
    cluster.pad_until(lambda: cluster.lacks(1, 0))
    stop_compacting = [ConfigChange("min.compaction.lag.ms", 0, "3600000")]
    request = IncrementalAlterConfigsRequest(
        [ResourceChanges(TOPIC_RESOURCE, "t", stop_compacting)]
    )
    assert not cluster.call(1, request).responses[0].error_code
    assert not cluster.move([1, 3, 2])
    cluster.wait_for_in_sync()
    cluster.stop_node(2)
    cluster.stop_node(1)
    cluster.start_node(3)
    wait_until(lambda: cluster.leader("t") == 3)
    cluster.start_node(2)
    assert_all_read(cluster, {b"a": b"1", b"b": b"1"}, (2, 3))


def test_an_emptied_replica_does_not_skip_an_unclean_leaders_records(start_cluster):
    cluster = start_cluster()
    cluster.create([1, 3], ALONE_WILL_DO | {"cleanup.policy": "delete"})
    cluster.put(b"a", b"1")
    cluster.stop_node(3)
    delete_before(cluster, cluster.put(b"lost", b"1") + 1)
    cluster.stop_node(1)
    cluster.start_node(3)
    wait_until(lambda: cluster.leader("t") == 3)
    cluster.put(b"b", b"1")
    cluster.start_node(1)
    assert_all_read(cluster, {b"a": b"1", b"b": b"1"}, (1, 3))


def test_an_eligible_leader_learns_of_the_deletion_that_it_missed(start_cluster):
    cluster = start_cluster()
    cluster.create([1, 3], {"cleanup.policy": "delete"})
    cluster.put(b"deleted", b"1")
    cluster.put(b"kept", b"1")
    cluster.stop_node(3)
    delete_before(cluster, 1)
    cluster.stop_node(1)
    cluster.start_node(3)
    wait_until(lambda: cluster.leader("t") == 3)
    cluster.start_node(1)
    assert_all_read(cluster, {b"kept": b"1"}, (1, 3))


@pytest.mark.parametrize("seed", range(4))
def test_replicas_agree_after_random_absences_and_compactions(start_cluster, seed):
    chance, table = random.Random(seed), {}
    cluster = start_cluster({"replica.fetch.max.bytes": chance.choice([1, 300, 1 << 20])})
    cluster.create()
    producer = cluster.transactor()

    def some_pairs():
        keys = (b"key %d" % chance.randrange(8) for _ in range(chance.randint(1, 3)))
        return {key: chance.choice([None, b"%d" % chance.randrange(1000)]) for key in keys}

    def end(pairs):
        producer.end(is_commit := chance.random() < 0.5)
        table.update(pairs if is_commit else {})
        cluster.pad_until(lambda: producer.state().startswith("Complete"))

    for _ in range(4):
        away = chance.randint(1, 3)
        cluster.move_leader("t", 0, leader := chance.choice([n for n in (1, 2, 3) if n != away]))
        producer.put(*(pairs := some_pairs()).items())
        chance.choice([cluster.stop_node, cluster.kill_node])(away)
        end(pairs)
        for _ in range(chance.randint(1, 4)):
            if chance.random() < 0.4:
                producer.put(*(pairs := some_pairs()).items())
                end(pairs)
                continue
            table.update(pairs := some_pairs())
            for pair in pairs.items():
                cluster.put(*pair)
        cluster.compact_through(cluster.put(b"padding", b""), leader, chance.randint(0, 4))
        cluster.start_node(away)
        assert_all_read(cluster, {key: value for key, value in table.items() if value})
