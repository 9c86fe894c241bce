import pytest

from kbroker.errors import KbrokerError
from kbroker.testing import EmbeddedCluster
from tests.support import stock
from tests.support.waiting import TIMEOUT_S


@pytest.mark.kafka_cluster(nodes=4, topics=["t"])
def test_a_stock_producer_follows_a_leader_that_is_moved_or_stopped(kafka_cluster):
    writer = stock.producer(kafka_cluster.bootstrap_servers, enable_idempotence=True)
    for node in 1, 2, 3, 4:
        kafka_cluster.move_leader("t", 0, node)
        assert (kafka_cluster.leader("t"), len(kafka_cluster.replicas("t"))) == (node, 3)
        writer.produce("t", str(node))
        assert writer.flush(TIMEOUT_S) == 0
    kafka_cluster.wait_for_in_sync()
    kafka_cluster.stop_node(4)
    writer.produce("t", "5")
    assert b"".join(each.value for each in kafka_cluster.read("t", 5)) == b"12345"


@pytest.mark.parametrize("subprocess", [False, True])
def test_restart_keeps_the_records_and_reset_does_not(subprocess):
    with EmbeddedCluster(topics=["t"], subprocess=subprocess) as cluster:
        cluster.produce("t", "a")
        cluster.kill_node(2)
        cluster.restart()
        assert len(cluster.read("t", 1)) == 1
        cluster.reset()
        assert cluster.read("t") == []


def test_wrong_use_is_named(kafka_cluster):
    with pytest.raises(ValueError, match="the nodes are 1 to 3"):
        kafka_cluster.stop_node(4)
    with pytest.raises(KbrokerError, match="running already"):
        kafka_cluster.start_node(1)
    with pytest.raises(KbrokerError, match="no partition 0 of topic 'absent'"):
        kafka_cluster.leader("absent")
