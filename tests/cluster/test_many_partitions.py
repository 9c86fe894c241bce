"""Changes of leaders that are large enough for every broker to make them in slices."""

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from kbroker.protocol.records import Record, build_batch
from tests.support import requests
from tests.support.replica_files import are_alike
from tests.support.waiting import wait_until

COUNT = 100


def write_to_all(cluster, nodes, value):
    left, batch = set(range(COUNT)), bytes(build_batch([Record(None, value)]))

    def is_written():
        for node in nodes:
            data = [ProducePartition(index, batch) for index in left]
            request = ProduceRequest(None, -1, 30_000, [ProduceTopic("t", partition_data=data)])
            for topic in cluster.call(node, request, requests.PRODUCE_VERSION).responses:
                answers = topic.partition_responses
                left.difference_update(a.index for a in answers if a.error_code == Error.NONE)
        return not left

    wait_until(is_written)


def test_every_partition_is_copied_again_after_a_failover_and_a_return(start_cluster):
    cluster = start_cluster(3, {"durability": "os"})
    assert not cluster.call(1, CreateTopicsRequest([NewTopic("t", COUNT, 3)])).topics[0].error_code
    write_to_all(cluster, [1, 2, 3], b"before")
    cluster.kill_node(1)
    write_to_all(cluster, [2, 3], b"after")
    cluster.start_node(1)
    cluster.wait_for_in_sync()
    for index in range(COUNT):
        assert are_alike([cluster.data_dir(node) / f"t-{index}" for node in (1, 2, 3)])
