import shutil

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.elect_leaders import PREFERRED, UNCLEAN
from kbroker.protocol.messages.unregister_broker import UnregisterBrokerRequest
from tests.support import stock
from tests.support.replica_files import batches_in
from tests.support.waiting import TIMEOUT_S, wait_until


def segment_of(cluster, node):
    (path,) = (cluster.data_dir(node) / "t-0").glob("*.log")
    return path


def wipe(cluster, node):
    shutil.rmtree(cluster.data_dir(node))


def lose_the_partition(cluster, node):
    shutil.rmtree(cluster.data_dir(node) / "t-0")


def shorten(cluster, node):
    first, *_ = batches_in(cluster.data_dir(node) / "t-0")
    segment_of(cluster, node).write_bytes(first)


def shorten_without_a_trace(cluster, node):
    shorten(cluster, node)
    for path in (cluster.data_dir(node) / "t-0").glob("*.snapshot"):
        path.unlink()


def leave_only_a_stale_replica(cluster):
    cluster.write(b"a")
    cluster.stop_node(2)
    cluster.write(b"b")
    cluster.stop_node(1)
    cluster.start_node(2)


@pytest.mark.parametrize("how", ["stop_node", "kill_node"])
def test_a_follower_takes_over(start_cluster, how):
    cluster = start_cluster()
    cluster.create([2, 3, 1])
    cluster.write(b"a")
    getattr(cluster, how)(2)
    assert (cluster.leader("t"), cluster.in_sync("t")) == (3, [1, 3])
    cluster.write(b"b")
    assert cluster.elect(1, PREFERRED) == Error.PREFERRED_LEADER_NOT_AVAILABLE
    cluster.start_node(2)
    cluster.await_alike()
    assert (cluster.elect(1, PREFERRED), cluster.leader("t")) == (Error.NONE, 2)
    cluster.await_values(b"a", b"b")


def test_the_preferred_leader_returns_by_itself(start_cluster):
    cluster = start_cluster(settings={"auto.leader.rebalance.enable": True})
    cluster.create()
    cluster.stop_node(1)
    cluster.start_node(1)
    cluster.wait_for_in_sync()
    assert cluster.leader("t") == 2
    cluster.advance_clock(300)
    wait_until(lambda: cluster.leader("t") == 1)


@pytest.mark.parametrize("harm", [wipe, lose_the_partition, shorten, shorten_without_a_trace])
def test_a_disk_that_lost_records_does_not_lead(start_cluster, harm):
    """It was the last in sync, and is the first back."""
    cluster = start_cluster()
    cluster.create([1, 2])
    cluster.write(b"a", b"b")
    cluster.stop_node(2)
    cluster.stop_node(1)
    harm(cluster, 1)
    cluster.start_node(1)
    assert (cluster.leader("t"), cluster.in_sync("t")) == (None, [])
    cluster.start_node(2)
    cluster.await_values(b"a", b"b")
    cluster.await_alike()


def test_a_new_disk_under_an_unregistered_id_does_not_lead(start_cluster):
    cluster = start_cluster()
    cluster.create([1, 2])
    cluster.write(b"a", b"b")
    cluster.stop_node(2)
    cluster.stop_node(1)
    assert cluster.call(3, UnregisterBrokerRequest(1)).error_code == Error.NONE
    wipe(cluster, 1)
    cluster.start_node(1)
    assert cluster.leader("t") is None
    cluster.start_node(2)
    cluster.await_values(b"a", b"b")


def test_after_crashes_the_longest_log_leads(start_cluster):
    cluster = start_cluster()
    cluster.create([1, 2])
    cluster.write(b"a", b"b")
    cluster.kill_node(2)
    cluster.kill_node(1)
    shorten_without_a_trace(cluster, 1)
    cluster.start_node(1)
    assert cluster.leader("t") is None
    cluster.start_node(2)
    cluster.await_values(b"a", b"b")


def test_a_stale_replica_leads_only_when_an_operator_says_so(start_cluster):
    cluster = start_cluster()
    cluster.create([1, 2], {"min.insync.replicas": 1})
    leave_only_a_stale_replica(cluster)
    assert cluster.leader("t") is None
    assert cluster.elect(3, UNCLEAN) == Error.NONE
    cluster.write(b"c")
    cluster.start_node(1)
    cluster.await_alike()
    assert cluster.values() == [b"a", b"c"]


def test_a_topic_may_allow_unclean_elections(start_cluster):
    cluster = start_cluster()
    cluster.create([1, 2], {"min.insync.replicas": 1, "unclean.leader.election.enable": "true"})
    leave_only_a_stale_replica(cluster)
    cluster.await_values(b"a")


def test_an_unclean_election_needs_a_replica_that_is_up(start_cluster):
    cluster = start_cluster()
    cluster.create([1])
    cluster.stop_node(1)
    assert cluster.elect(2, UNCLEAN) == Error.ELIGIBLE_LEADERS_NOT_AVAILABLE


def test_a_leader_whose_disk_fails_hands_over(start_cluster):
    cluster = start_cluster()
    cluster.create()
    (cluster.data_dir(1) / "t-0").touch()  # Where the folder is to be made.
    assert cluster.attempt(b"a").error_code == Error.KAFKA_STORAGE_ERROR
    wait_until(lambda: cluster.leader("t") == 2)
    cluster.write(b"b")
    assert (cluster.in_sync("t"), cluster.values()) == ([2, 3], [b"b"])


def test_committed_offsets_outlive_their_coordinator(start_cluster):
    cluster = start_cluster()
    cluster.create()
    cluster.write(b"a", b"b", b"c")
    stock.commit(cluster.bootstrap_servers, "g", "t", 2)
    cluster.kill_node(cluster.leader("__consumer_offsets"))
    with stock.consumer(cluster.bootstrap_servers, "g") as reader:
        reader.subscribe(["t"])
        assert stock.take(reader, 1)[0].value() == b"c"


@pytest.mark.parametrize(("ending", "seen"), [("commit", [b"a", b"z"]), ("abort", [b"z"])])
def test_a_transaction_outlives_its_coordinator(start_cluster, ending, seen):
    cluster = start_cluster()
    cluster.create()
    writer = stock.open_transaction(cluster.bootstrap_servers, "x", "t", b"a")
    cluster.kill_node(cluster.leader("__transaction_state"))
    getattr(writer, f"{ending}_transaction")(TIMEOUT_S)
    cluster.write(b"z")
    assert stock.values(cluster.bootstrap_servers, "t") == seen


def test_a_marker_waits_for_its_partitions_next_leader(start_cluster):
    cluster = start_cluster()
    cluster.create([1])
    writer = stock.open_transaction(cluster.bootstrap_servers, "x", "t", b"a")
    cluster.move_leader("__transaction_state", 0, 2)
    cluster.stop_node(1)
    writer.commit_transaction(TIMEOUT_S)
    cluster.start_node(1)
    assert [each.value for each in cluster.read("t", 1)] == [b"a"]
