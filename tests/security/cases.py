"""A request of each API, and the rights that it takes. compat/behaviour plays them on Kafka too."""

from collections.abc import Callable
from typing import NamedTuple

from kbroker.protocol.apis import Api
from kbroker.protocol.batch import TRANSACTIONAL
from kbroker.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from kbroker.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest, TxnPartitions
from kbroker.protocol.messages.alter_client_quotas import AlterClientQuotasRequest, QuotaChanges
from kbroker.protocol.messages.alter_configs import AlterConfigsRequest, ResourceConfigs
from kbroker.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    PartitionMove,
    TopicMoves,
)
from kbroker.protocol.messages.alter_replica_log_dirs import (
    AlterReplicaLogDirsRequest,
    TargetLogDir,
)
from kbroker.protocol.messages.alter_share_group_offsets import AlterShareGroupOffsetsRequest
from kbroker.protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    CredentialToDelete,
)
from kbroker.protocol.messages.common import NamedPartitions, TopicIndexes, TopicPartitions
from kbroker.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from kbroker.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker.protocol.messages.create_acls import CreateAclsRequest, NewAcl
from kbroker.protocol.messages.create_partitions import (
    CreatePartitionsRequest,
    CreatePartitionsTopic,
)
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.messages.delete_acls import AclsToDelete, DeleteAclsRequest
from kbroker.protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.protocol.messages.delete_share_group_offsets import DeleteShareGroupOffsetsRequest
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.protocol.messages.describe_acls import DescribeAclsRequest
from kbroker.protocol.messages.describe_client_quotas import DescribeClientQuotasRequest, EntityPart
from kbroker.protocol.messages.describe_configs import DescribeConfigsRequest, WantedConfigs
from kbroker.protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker.protocol.messages.describe_log_dirs import DescribeLogDirsRequest
from kbroker.protocol.messages.describe_producers import DescribeProducersRequest
from kbroker.protocol.messages.describe_quorum import (
    DescribeQuorumRequest,
    WantedQuorum,
    WantedQuorums,
)
from kbroker.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    WantedShareGroup,
    WantedStarts,
)
from kbroker.protocol.messages.describe_topic_partitions import (
    DescribeTopicPartitionsRequest,
    NamedTopic,
)
from kbroker.protocol.messages.describe_transactions import DescribeTransactionsRequest
from kbroker.protocol.messages.describe_user_scram_credentials import (
    DescribeUserScramCredentialsRequest,
    WantedUser,
)
from kbroker.protocol.messages.elect_leaders import ElectLeadersRequest
from kbroker.protocol.messages.end_txn import EndTxnRequest
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.heartbeat import HeartbeatRequest
from kbroker.protocol.messages.incremental_alter_configs import (
    IncrementalAlterConfigsRequest,
    ResourceChanges,
)
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.leave_group import LeaveGroupRequest, LeavingMember
from kbroker.protocol.messages.list_config_resources import ListConfigResourcesRequest
from kbroker.protocol.messages.list_groups import ListGroupsRequest
from kbroker.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from kbroker.protocol.messages.list_partition_reassignments import ListPartitionReassignmentsRequest
from kbroker.protocol.messages.list_transactions import ListTransactionsRequest
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.protocol.messages.offset_delete import (
    OffsetDeletePartition,
    OffsetDeleteRequest,
    OffsetDeleteTopic,
)
from kbroker.protocol.messages.offset_fetch import (
    OffsetFetchGroup,
    OffsetFetchRequest,
    OffsetFetchTopic,
)
from kbroker.protocol.messages.offset_for_leader_epoch import (
    EpochPartition,
    EpochTopic,
    OffsetForLeaderEpochRequest,
)
from kbroker.protocol.messages.share_acknowledge import (
    ShareAcknowledgeRequest,
    SharePartition,
    ShareTopic,
)
from kbroker.protocol.messages.share_fetch import ShareFetchRequest
from kbroker.protocol.messages.share_group_describe import ShareGroupDescribeRequest
from kbroker.protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from kbroker.protocol.messages.sync_group import SyncGroupRequest
from kbroker.protocol.messages.txn_offset_commit import (
    TxnCommitPartition,
    TxnCommitTopic,
    TxnOffsetCommitRequest,
)
from kbroker.protocol.messages.unregister_broker import UnregisterBrokerRequest
from kbroker.protocol.messages.write_txn_markers import MarkerToWrite, WriteTxnMarkersRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.protocol.resources import ResourceType
from kbroker.security.acls import CLUSTER_NAME, AclFilter, Operation, Resource
from tests.support import groups, requests

# Anyone may ask these, once logged in. The last tells no more than the brokers' addresses.
OPEN = {Api.API_VERSIONS, Api.SASL_HANDSHAKE, Api.SASL_AUTHENTICATE, Api.DESCRIBE_CLUSTER}


class Names(NamedTuple):
    topic: str
    topic_id: bytes
    group: str
    transactional_id: str
    cluster: str = CLUSTER_NAME


class Case(NamedTuple):
    build: Callable[[Names], object]
    needs: str  # Such as "read topic, read group". Without any one, it is refused.
    versions: range = range(100)
    hides: str = ""  # For a listing: what it then leaves out, in place of an error.

    @property
    def api(self):
        return Api.of(self.build(Names("t", bytes(16), "g", "x")))

    @property
    def served_versions(self):
        oldest = 3 if self.api is Api.PRODUCE else 0
        return [each for each in self.api.versions if each in self.versions and each >= oldest]

    def rights(self, names):
        pairs = (each.split() for each in self.needs.split(", "))
        return [(Operation[a.upper()], Resource[r.upper()], getattr(names, r)) for a, r in pairs]

    def __str__(self):
        return f"{self.api.title}-{self.needs}-{self.served_versions[0]}".replace(" ", "_")


def _with_id(request, names, field="topics"):
    getattr(request, field)[0].topic_id = names.topic_id
    return request


def _produce(names, **batch):
    request = requests.produce_request(names.topic, build_batch([Record(b"k", b"v")], **batch))
    request.transactional_id = names.transactional_id if batch else None
    return _with_id(request, names, "topic_data")


def _fetch(names, replica_id=-1):
    request = requests.fetch_request(names.topic, 0, replica_id=replica_id)
    request.replica_state.replica_id = replica_id
    return _with_id(request, names)


def _offsets(names):
    topics = [OffsetFetchTopic(names.topic, names.topic_id, [0])]
    return OffsetFetchRequest(names.group, topics, [OffsetFetchGroup(names.group, topics=topics)])


def _join(names):
    return ConsumerGroupHeartbeatRequest(
        names.group, "member", 0, None, None, 1000, [names.topic], None, None, []
    )


def _about_settings(kind, field, resource):
    def name(names):
        return getattr(names, field) if field else ""

    return [
        Case(
            lambda n: DescribeConfigsRequest([WantedConfigs(kind, name(n), ["none"])]),
            f"describe_configs {resource}",
        ),
        Case(
            lambda n: AlterConfigsRequest([ResourceConfigs(kind, name(n), [])], True),
            f"alter_configs {resource}",
        ),
        Case(
            lambda n: IncrementalAlterConfigsRequest([ResourceChanges(kind, name(n), [])], True),
            f"alter_configs {resource}",
        ),
    ]


_IN_A_TRANSACTION = {
    "attributes": TRANSACTIONAL,
    "producer_id": 7,
    "producer_epoch": 0,
    "base_sequence": 0,
}
_TRANSACTOR = "write transactional_id"
_ACL = 2, "unused", 3, "User:nobody", "*", 3, 3

CASES = [
    Case(_produce, "write topic"),
    Case(lambda n: _produce(n, **_IN_A_TRANSACTION), f"{_TRANSACTOR}, write topic"),
    Case(_fetch, "read topic"),
    Case(lambda n: _fetch(n, replica_id=9), "cluster_action cluster"),
    Case(
        lambda n: ListOffsetsRequest(
            -1, 0, [ListOffsetsTopic(n.topic, [ListOffsetsPartition(0, -1, -1)])]
        ),
        "describe topic",
    ),
    Case(
        lambda n: DeleteRecordsRequest(
            [DeleteRecordsTopic(n.topic, [DeleteRecordsPartition(0, 0)])]
        ),
        "delete topic",
    ),
    Case(lambda n: DescribeProducersRequest([TopicIndexes(n.topic, [0])]), "read topic"),
    Case(
        lambda n: OffsetForLeaderEpochRequest(-1, [EpochTopic(n.topic, [EpochPartition(0)])]),
        "describe topic",
    ),
    Case(
        lambda n: MetadataRequest([WantedTopic(name=n.topic)], True, False, True), "describe topic"
    ),
    Case(
        lambda n: MetadataRequest([WantedTopic(n.topic_id, None)]), "describe topic", range(12, 100)
    ),
    Case(lambda n: MetadataRequest(None), "describe topic", range(1, 100), hides="topic"),
    Case(lambda n: DescribeTopicPartitionsRequest([NamedTopic(n.topic)]), "describe topic"),
    Case(lambda n: DescribeTopicPartitionsRequest([]), "describe topic", hides="topic"),
    Case(lambda n: CreateTopicsRequest([NewTopic(n.topic, 1, 1)], 30_000, True), "create topic"),
    Case(
        lambda n: CreatePartitionsRequest([CreatePartitionsTopic(n.topic, 2, None)], 30_000, True),
        "alter topic",
    ),
    Case(
        lambda n: DeleteTopicsRequest([TopicToDelete(n.topic)], [n.topic], 30_000), "delete topic"
    ),
    Case(
        lambda n: DeleteTopicsRequest([TopicToDelete(None, n.topic_id)], [], 30_000),
        "delete topic",
        range(6, 100),
    ),
    *_about_settings(ResourceType.TOPIC, "topic", "topic"),
    *_about_settings(ResourceType.GROUP, "group", "group"),
    *_about_settings(ResourceType.BROKER, None, "cluster"),
    Case(lambda n: ListConfigResourcesRequest(), "describe_configs cluster"),
    Case(lambda n: FindCoordinatorRequest(n.group, 0, [n.group]), "describe group"),
    Case(
        lambda n: FindCoordinatorRequest(n.transactional_id, 1, [n.transactional_id]),
        "describe transactional_id",
        range(1, 100),
    ),
    Case(lambda n: groups.join_request(n.group, "member"), "read group"),
    Case(lambda n: SyncGroupRequest(n.group, 1, "member", None, "consumer", "range"), "read group"),
    Case(lambda n: HeartbeatRequest(n.group, 1, "member"), "read group"),
    Case(lambda n: LeaveGroupRequest(n.group, "member", [LeavingMember("member")]), "read group"),
    Case(_join, "read group, describe topic"),
    Case(
        lambda n: _with_id(groups.commit_request(n.group, n.topic, 7), n), "read group, read topic"
    ),
    Case(_offsets, "describe group, describe topic"),
    Case(
        lambda n: OffsetFetchRequest(n.group, None, [OffsetFetchGroup(n.group, topics=None)]),
        "describe group, describe topic",
        range(2, 10),
        hides="topic",
    ),
    Case(
        lambda n: OffsetDeleteRequest(
            n.group, [OffsetDeleteTopic(n.topic, [OffsetDeletePartition(0)])]
        ),
        "delete group, read topic",
    ),
    Case(lambda n: DescribeGroupsRequest([n.group], True), "describe group"),
    Case(lambda n: ConsumerGroupDescribeRequest([n.group], True), "describe group"),
    Case(lambda n: ListGroupsRequest(), "describe group", hides="group"),
    Case(lambda n: DeleteGroupsRequest([n.group]), "delete group"),
    Case(lambda n: InitProducerIdRequest(n.transactional_id, 60_000), _TRANSACTOR),
    Case(lambda n: InitProducerIdRequest(None, 60_000), "idempotent_write cluster"),
    Case(lambda n: InitProducerIdRequest(None, 60_000), "write topic"),
    Case(
        lambda n: AddPartitionsToTxnRequest(
            [], n.transactional_id, 7, 0, [TopicPartitions(n.topic, [0])]
        ),
        f"{_TRANSACTOR}, write topic",
        range(4),
    ),
    Case(
        lambda n: AddPartitionsToTxnRequest(
            [TxnPartitions(n.transactional_id, 7, 0, True, [TopicPartitions(n.topic, [0])])]
        ),
        "cluster_action cluster",
        range(4, 100),
    ),
    Case(
        lambda n: AddOffsetsToTxnRequest(n.transactional_id, 7, 0, n.group),
        f"{_TRANSACTOR}, read group",
    ),
    Case(
        lambda n: TxnOffsetCommitRequest(
            n.transactional_id,
            n.group,
            7,
            0,
            topics=[TxnCommitTopic(n.topic, n.topic_id, [TxnCommitPartition(0, 7)])],
        ),
        f"{_TRANSACTOR}, read group, read topic",
    ),
    Case(lambda n: EndTxnRequest(n.transactional_id, 7, 0, True), _TRANSACTOR),
    Case(
        lambda n: WriteTxnMarkersRequest([MarkerToWrite(7, 0, True, [TopicIndexes(n.topic, [0])])]),
        "cluster_action cluster",
    ),
    Case(
        lambda n: ShareGroupHeartbeatRequest(n.group, "member", 0, None, [n.topic]),
        "read group, describe topic",
    ),
    Case(lambda n: ShareGroupDescribeRequest([n.group]), "describe group"),
    Case(
        lambda n: ShareFetchRequest(
            n.group, "member", topics=[ShareTopic(n.topic_id, [SharePartition()])]
        ),
        "read group, read topic",
    ),
    Case(lambda n: ShareAcknowledgeRequest(n.group, "member", 1), "read group"),
    Case(
        lambda n: DescribeShareGroupOffsetsRequest(
            [WantedShareGroup(n.group, [WantedStarts(n.topic, [0])])]
        ),
        "describe group, describe topic",
    ),
    Case(lambda n: AlterShareGroupOffsetsRequest(n.group), "read group"),
    Case(lambda n: DeleteShareGroupOffsetsRequest(n.group), "delete group"),
    Case(lambda n: DescribeTransactionsRequest([n.transactional_id]), "describe transactional_id"),
    Case(
        lambda n: ListTransactionsRequest(), "describe transactional_id", hides="transactional_id"
    ),
    Case(lambda n: DescribeLogDirsRequest(None), "describe cluster", range(3, 100)),
    Case(lambda n: DescribeLogDirsRequest(None), "describe cluster", range(3), hides="topic"),
    Case(
        lambda n: DescribeQuorumRequest([WantedQuorums("__cluster_metadata", [WantedQuorum()])]),
        "describe cluster",
    ),
    Case(lambda n: ListPartitionReassignmentsRequest(), "describe cluster"),
    Case(
        lambda n: AlterPartitionReassignmentsRequest(
            topics=[TopicMoves(n.topic, [PartitionMove(0)])]
        ),
        "alter cluster",
    ),
    Case(
        lambda n: AlterReplicaLogDirsRequest([TargetLogDir("/", [TopicPartitions(n.topic, [0])])]),
        "alter cluster",
    ),
    Case(lambda n: ElectLeadersRequest(0, [NamedPartitions(n.topic, [0])]), "alter cluster"),
    Case(lambda n: UnregisterBrokerRequest(99), "alter cluster"),
    Case(lambda n: DescribeAclsRequest(*AclFilter()), "describe cluster"),
    Case(lambda n: CreateAclsRequest([NewAcl(*_ACL)]), "alter cluster"),
    Case(lambda n: DeleteAclsRequest([AclsToDelete(*_ACL)]), "alter cluster"),
    Case(lambda n: DescribeUserScramCredentialsRequest([WantedUser("nobody")]), "describe cluster"),
    Case(
        lambda n: AlterUserScramCredentialsRequest([CredentialToDelete("nobody", 1)]),
        "alter cluster",
    ),
    Case(lambda n: DescribeClientQuotasRequest(), "describe_configs cluster"),
    Case(
        lambda n: AlterClientQuotasRequest(
            [QuotaChanges([EntityPart("user", "nobody")], [])], True
        ),
        "alter_configs cluster",
    ),
]
