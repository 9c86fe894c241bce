import resource
import subprocess
import sys
from contextlib import ExitStack

import pytest

from kbroker.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from kbroker.protocol.records import Record, build_batch
from tests.support import requests
from tests.support.wire import Wire

PARTITIONS = 10_000
LIMIT = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))"
MACS_LIMIT = LIMIT.replace("1024", "256")
# On a fast disk, syncs would end before many were under way.
SLOW_SYNCS = """
import os, time
os.fdatasync = lambda _: time.sleep(0.02)
"""
MANY_SEGMENTS = """
import sys
from kbroker.testing import EmbeddedBroker
from kbroker.log.durable_log import DurableLog

DurableLog.queue_checkpoint = lambda _: None  # As if the disk were far behind the writes.
with EmbeddedBroker() as broker:
    broker.create_topic("t", config={"segment.ms": 1000})
    for number in range(300):
        broker.produce("t", number)
        broker.advance_clock(2)
    broker.restart()
    print(len(broker.read("t")))
"""
CLUSTER = """
import socket, sys
from kbroker.testing import EmbeddedCluster

settings = {"durability": sys.argv[2]}
with EmbeddedCluster(3, settings, data_dir=sys.argv[1], topics={"t": 100}) as cluster:
    addresses = [tuple(each.split(":")) for each in cluster.bootstrap_servers.split(",")]
    clients = [socket.create_connection(each) for each in addresses * 15]
    cluster.produce("t", *range(100))
    for index in range(100):
        cluster.produce("t", "x", partition=index)
    cluster.restart()
    print(sum(each.value == b"x" for each in cluster.read("t", 200)))
"""


def test_ten_thousand_partitions_under_a_limit_of_1024_and_a_flood_of_connections(serve):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (max(2048, resource.getrlimit(resource.RLIMIT_NOFILE)[0]), hard)
    )
    address = serve("--topic", f"t:{PARTITIONS}", "--set=durability=os", prelude=LIMIT).ready()
    # More than can stay open are large enough for `sendfile`.
    values = [bytes(40_000 if index < 1100 else 1) for index in range(PARTITIONS)]
    with Wire(address, timeout_s=120) as wire, ExitStack() as flood:
        *_, last = (flood.enter_context(Wire(address)) for _ in range(1100))
        assert last.is_closed_by_peer()
        data = [ProducePartition(i, build_batch([Record(None, v)])) for i, v in enumerate(values)]
        (written,) = wire.call(
            ProduceRequest(None, -1, 30_000, [ProduceTopic("t", partition_data=data)]), 12
        ).responses
        assert {each.error_code for each in written.partition_responses} == {0}
        wanted = [FetchPartition(index, partition_max_bytes=1 << 20) for index in range(PARTITIONS)]
        (fetched,) = wire.call(
            FetchRequest(topics=[FetchTopic("t", partitions=wanted)]), 12
        ).responses
        assert {each.error_code for each in fetched.partitions} == {0}
        assert [requests.records_in(each.records)[0].value for each in fetched.partitions] == values


def write_to_all(wire, partitions):
    data = [ProducePartition(index, build_batch([Record(None, b"a")])) for index in partitions]
    request = ProduceRequest(None, -1, 30_000, [ProduceTopic("t", partition_data=data)])
    return {each.error_code for each in wire.call(request, 12).responses[0].partition_responses}


def test_syncs_fit_under_a_limit_of_256_beside_all_the_connections_that_it_allows(serve):
    address = serve("--topic", "t:100", prelude=MACS_LIMIT + SLOW_SYNCS).ready()
    with Wire(address) as wire, ExitStack() as flood:
        *_, last = (flood.enter_context(Wire(address)) for _ in range(140))
        assert last.is_closed_by_peer()
        assert write_to_all(wire, range(100)) == {0}


def test_a_sync_of_many_segments_fits_under_a_limit_of_256(tmp_path):
    assert run_under_macs_limit(MANY_SEGMENTS, tmp_path) == "300\n"


@pytest.mark.parametrize("durability", ["os", "fsync"])
def test_the_nodes_of_a_test_cluster_share_a_limit_of_256(tmp_path, durability):
    assert run_under_macs_limit(CLUSTER, tmp_path, durability) == "100\n"


def run_under_macs_limit(script, *arguments):
    command = [sys.executable, "-c", MACS_LIMIT + script, *map(str, arguments)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "Too many open files" not in ended.stderr
    assert ended.returncode == 0, ended.stderr
    return ended.stdout
