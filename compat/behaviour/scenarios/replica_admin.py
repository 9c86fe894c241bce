"""Elections and moves, as far as one node shows them. tests/cluster has the rest."""

from compat.behaviour.admin_requests import Admin
from compat.behaviour.scenario import scenario
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    PartitionMove,
    TopicMoves,
)
from kbroker.protocol.messages.alter_replica_log_dirs import (
    AlterReplicaLogDirsRequest,
    TargetLogDir,
)
from kbroker.protocol.messages.common import NamedPartitions, TopicIndexes, TopicPartitions
from kbroker.protocol.messages.describe_log_dirs import DescribeLogDirsRequest
from kbroker.protocol.messages.elect_leaders import PREFERRED, UNCLEAN, ElectLeadersRequest
from kbroker.protocol.messages.list_partition_reassignments import ListPartitionReassignmentsRequest
from kbroker.protocol.messages.unregister_broker import UnregisterBrokerRequest


@scenario(version=Api.ELECT_LEADERS.versions)
def elections(client, version):
    name = client.topic(2)
    wanted = [NamedPartitions(name, [0, 1, 2, -1]), NamedPartitions(client.name(), [0])]
    for kind in (PREFERRED, UNCLEAN) if version else (PREFERRED,):
        client.call(ElectLeadersRequest(kind, wanted), version)
        client.call(ElectLeadersRequest(kind, []), version)


@scenario
def unknown_election(client):
    client.call(ElectLeadersRequest(7, [NamedPartitions(client.topic(), [0])]))


@scenario(version=Api.ALTER_PARTITION_REASSIGNMENTS.versions)
def moves(client, version):
    name, node = client.topic(), Admin(client).node_id

    def move(topic, index, replicas):
        topics = [TopicMoves(topic, [PartitionMove(index, replicas)])]
        client.call(AlterPartitionReassignmentsRequest(topics=topics), version)

    for replicas in [node], None, [], [99], [-1], [node, node]:
        move(name, 0, replicas)
    move(name, 1, [node])
    move(client.name(), 0, [node])
    client.call(AlterPartitionReassignmentsRequest(), version)


@scenario
def no_moves(client):
    wanted = [TopicIndexes(client.topic(), [0, 1]), TopicIndexes(client.name(), [0])]
    for topics in None, [], wanted:
        client.call(ListPartitionReassignmentsRequest(topics=topics))


@scenario
def unknown_broker(client):
    client.call(UnregisterBrokerRequest(99))


@scenario(version=Api.ALTER_REPLICA_LOG_DIRS.versions)
def moves_between_folders(client, version):
    name = client.topic()
    with client.unrecorded():
        own = client.call(DescribeLogDirsRequest([])).results[0].log_dir
    for path, topic in (own, name), (own, client.name()), ("/absent", name):
        client.call(
            AlterReplicaLogDirsRequest([TargetLogDir(path, [TopicPartitions(topic, [0])])]), version
        )
