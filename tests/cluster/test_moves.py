from kbroker.protocol.errors import Error
from kbroker.protocol.messages.list_partition_reassignments import ListPartitionReassignmentsRequest
from tests.support import stock
from tests.support.commands import Commands
from tests.support.waiting import wait_until


def moving(cluster):
    topics = cluster.call(1, ListPartitionReassignmentsRequest()).topics
    return [(p.adding_replicas, p.removing_replicas) for t in topics for p in t.partitions]


def shares(kbroker):
    brokers = kbroker.json("cluster", "status")["brokers"]
    return {each["broker"]: (each["leaders"], each["replicas"]) for each in brokers}


def test_a_move_ends_when_the_new_replicas_are_in_sync(start_cluster):
    cluster = start_cluster(4)
    cluster.create([1, 2])
    cluster.write(b"a")
    cluster.stop_node(4)
    assert cluster.move([3, 4]) == Error.NONE
    cluster.write(b"b")
    assert moving(cluster) == [([3, 4], [1, 2])]
    cluster.start_node(4)
    cluster.await_alike()
    assert (cluster.replicas("t"), cluster.leader("t"), moving(cluster)) == ([3, 4], 3, [])
    cluster.await_values(b"a", b"b")
    wait_until(lambda: not any((cluster.data_dir(node) / "t-0").exists() for node in (1, 2)))


def test_a_cancelled_move_leaves_the_old_replicas(start_cluster):
    cluster = start_cluster()
    cluster.create([1, 2])
    cluster.stop_node(3)
    assert [cluster.move([2, 3]), cluster.move(None)] == [Error.NONE, Error.NONE]
    assert (sorted(cluster.replicas("t")), moving(cluster)) == ([1, 2], [])
    cluster.write(b"a")


def test_a_move_is_not_cancelled_when_only_new_replicas_have_the_records(start_cluster):
    cluster = start_cluster()
    cluster.create([1], {"min.insync.replicas": 1})
    cluster.stop_node(3)
    cluster.move([2, 3])
    wait_until(lambda: cluster.in_sync("t") == [1, 2])
    cluster.stop_node(1)
    assert cluster.move(None) == Error.INVALID_REPLICA_ASSIGNMENT


def test_a_replica_that_moved_while_its_broker_was_down_is_removed(start_cluster):
    cluster = start_cluster()
    cluster.create()
    cluster.write(b"a")
    cluster.stop_node(3)
    cluster.move([1, 2])
    cluster.start_node(3)
    wait_until(lambda: not (cluster.data_dir(3) / "t-0").exists())


def test_internal_topics_gain_replicas_as_nodes_join(start_cluster):
    cluster = start_cluster()
    cluster.create()
    stock.commit(cluster.bootstrap_servers, "g", "t", 0)
    cluster.move([cluster.leader("__consumer_offsets")], "__consumer_offsets")
    wait_until(lambda: cluster.in_sync("__consumer_offsets") == [1, 2, 3])


def test_drain_unregister_and_rebalance(start_cluster):
    cluster = start_cluster(4, topics={"t": 8})
    kbroker = Commands(cluster.bootstrap_servers)
    cluster.produce("t", *range(50))
    assert shares(kbroker) == dict.fromkeys([1, 2, 3, 4], (2, 6))
    assert "Would move replicas of 6 partitions" in kbroker("cluster", "drain", 4, "--dry-run")
    assert shares(kbroker)[4] == (2, 6)
    kbroker("cluster", "drain", 4)
    assert shares(kbroker)[4] == (0, 0)
    assert "is running; stop it first" in kbroker.error("cluster", "unregister", 4)
    cluster.stop_node(4)
    assert "start another broker first" in kbroker.error("cluster", "drain", 3)
    kbroker("cluster", "unregister", 4)
    assert list(shares(kbroker)) == [1, 2, 3]
    cluster.start_node(4)
    kbroker("cluster", "rebalance")
    assert shares(kbroker) == dict.fromkeys([1, 2, 3, 4], (2, 6))
    assert len(cluster.read("t", 50)) == 50


def test_status_names_what_is_wrong_and_elect_cures_it(start_cluster):
    cluster = start_cluster()
    kbroker = Commands(cluster.bootstrap_servers)
    cluster.create([1, 2], {"min.insync.replicas": 1})
    assert "1 partition: all in sync." in kbroker("cluster", "status")
    cluster.stop_node(2)
    assert "1 partition: 1 under-replicated." in kbroker("cluster", "status")
    cluster.stop_node(1)
    cluster.start_node(2)
    assert "1 partition: 1 without a leader." in kbroker("cluster", "status")
    assert kbroker("cluster", "elect", "t", "--unclean") == "Elected 1 leader.\n"
    assert cluster.leader("t") == 2
