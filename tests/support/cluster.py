"""The test kit's cluster with one topic, `t`, and what tests of replication do to it."""

from contextlib import contextmanager

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    PartitionMove,
    TopicMoves,
)
from kbroker.protocol.messages.common import NamedPartitions
from kbroker.protocol.messages.create_topics import (
    CreateTopicsRequest,
    NewTopic,
    NewTopicConfig,
    ReplicaAssignment,
)
from kbroker.protocol.messages.elect_leaders import ElectLeadersRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.testing import EmbeddedCluster
from tests.support import requests
from tests.support.replica_files import are_alike
from tests.support.waiting import wait_until
from tests.support.wire import Wire

SETTINGS = {
    "durability": "fsync",
    "min.insync.replicas": 2,
    "replica.fetch.wait.max.ms": 50,
    "auto.leader.rebalance.enable": False,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}
STALL_S = 10_000


class Replicated(EmbeddedCluster):
    def __init__(self, folder, nodes=3, settings=None, **options):
        super().__init__(nodes, SETTINGS | (settings or {}), data_dir=folder, **options)
        self._folder = folder

    def call(self, node, request, version=None):
        with self.connect(node) as wire:
            return wire.call(request, version)

    def connect(self, node):
        return Wire(self.address_of(node))

    def create(self, replicas=(1, 2, 3), configs=None):
        entries = [NewTopicConfig(key, str(value)) for key, value in (configs or {}).items()]
        topic = NewTopic("t", -1, -1, [ReplicaAssignment(0, list(replicas))], entries)
        assert not self.call(replicas[0], CreateTopicsRequest([topic])).topics[0].error_code
        self.wait_for_in_sync()

    def attempt(self, value, acks=-1, node=None, timeout_ms=30_000, key=None, **producer):
        request = requests.produce_request("t", build_batch([Record(key, value)], **producer))
        request.acks, request.timeout_ms = acks, timeout_ms
        response = self.call(node or self.leader("t"), request, requests.PRODUCE_VERSION)
        return response.responses[0].partition_responses[0]

    def write(self, *values, **options):
        for value in values:
            assert Error(self.attempt(value, **options).error_code) == Error.NONE

    def values(self):
        with self.connect(self.leader("t")) as wire:
            return [record.value for record in requests.read_all(wire, "t")]

    def await_values(self, *values):
        """A new leader serves its records once its followers have confirmed them."""
        wait_until(lambda: self.leader("t") and self.values() == list(values))

    def move(self, replicas, topic="t"):
        request = AlterPartitionReassignmentsRequest(
            topics=[TopicMoves(topic, [PartitionMove(0, replicas)])]
        )
        return self.call(self.leader(topic), request).responses[0].partitions[0].error_code

    def elect(self, node, kind):
        response = self.call(node, ElectLeadersRequest(kind, [NamedPartitions("t", [0])]))
        return response.replica_election_results[0].partition_result[0].error_code

    def data_dir(self, node):
        return self._folder / f"node{node}"

    def await_alike(self):
        self.wait_for_in_sync()
        wait_until(lambda: are_alike([self.data_dir(n) / "t-0" for n in self.replicas("t")]))

    @contextmanager
    def stalling(self, *nodes):
        """They stay in the cluster, and their fetches go unanswered."""
        for node in nodes:
            self.delay_next("Fetch", STALL_S, client_id=f"kbroker-{node}")
        wait_until(lambda: not self.pending_faults)
        yield
        self.advance_clock(STALL_S)

    def await_shrinking_to(self, *nodes):
        def has_shrunk():
            self.advance_clock(4)
            return self.in_sync("t") == list(nodes)

        wait_until(has_shrunk)
