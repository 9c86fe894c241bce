"""The error codes that only a cluster gives."""

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    PartitionMove,
    TopicMoves,
)
from kbroker.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from kbroker.protocol.messages.unregister_broker import UnregisterBrokerRequest
from tests.support import groups, requests
from tests.support.replica_files import batches_in
from tests.support.waiting import wait_until


def test_what_an_operator_may_not_do(start_cluster):
    cluster = start_cluster()
    cluster.create()
    shrinking = AlterPartitionReassignmentsRequest(
        allow_replication_factor_change=False, topics=[TopicMoves("t", [PartitionMove(0, [1])])]
    )
    (moved,) = cluster.call(1, shrinking).responses[0].partitions
    assert moved.error_code == Error.INVALID_REPLICATION_FACTOR
    assert cluster.call(1, UnregisterBrokerRequest(2)).error_code == Error.INVALID_REQUEST


def test_a_new_leader_names_no_end_that_may_be_behind_the_last_ones(start_cluster):
    cluster = start_cluster()
    cluster.create()
    with cluster.stalling(3):
        cluster.write(b"a", acks=1)
        wait_until(lambda: batches_in(cluster.data_dir(2) / "t-0"))
        cluster.delay_next("Fetch", 10_000, client_id="kbroker-3")
        cluster.move_leader("t", 0, 2)
        wanted = [ListOffsetsTopic("t", [ListOffsetsPartition(0, timestamp=requests.LATEST)])]
        replies = (cluster.call(2, ListOffsetsRequest(-1, 0, wanted), v) for v in (4, 5))
        codes = [reply.topics[0].partitions[0].error_code for reply in replies]
    assert codes == [Error.LEADER_NOT_AVAILABLE, Error.OFFSET_NOT_AVAILABLE]


def test_a_commit_is_refused_unless_enough_replicas_have_it(start_cluster):
    cluster = start_cluster()
    cluster.create()
    with cluster.connect(1) as wire:
        groups.find_coordinator(wire, "g")
    cluster.move_leader("__consumer_offsets", 0, 1)
    with cluster.connect(1) as wire:
        wait_until(lambda: not groups.commit(wire, "g", "t", 1))
        cluster.move_leader("t", 0, 1)
        with cluster.stalling(3):
            wire.send(groups.commit_request("g", "t", 2), groups.COMMIT_VERSION)
            wait_until(lambda: len(batches_in(cluster.data_dir(1) / "__consumer_offsets-0")) == 2)
            cluster.advance_clock(6)
            assert (
                wire.receive().topics[0].partitions[0].error_code == Error.COORDINATOR_NOT_AVAILABLE
            )
        cluster.stop_node(2)
        cluster.stop_node(3)
        assert groups.commit(wire, "g", "t", 3) == Error.COORDINATOR_NOT_AVAILABLE


def test_only_a_replica_fetches_as_one(start_cluster):
    cluster = start_cluster()
    cluster.create([1, 2])
    with cluster.connect(1) as wire:
        assert requests.fetch(wire, "t", 0, replica_id=3).error_code == Error.NOT_LEADER_OR_FOLLOWER
        assert requests.fetch(wire, "t", 5, replica_id=2).error_code == Error.OFFSET_OUT_OF_RANGE
        request = requests.fetch_request("t", 0, replica_id=3)
        request.topics[0].partitions[0].current_leader_epoch = 0
        (entry,) = wire.call(request, requests.FETCH_VERSION).responses[0].partitions
        assert entry.error_code == Error.UNKNOWN_LEADER_EPOCH
