"""A reply as plain data, less what two correct brokers cannot agree on: ids, times, addresses,
the order of a hash map and the wording of a message. Nothing else belongs here."""

import copy
import dataclasses
import re
import time

from kbroker.protocol.batch import (
    DELETE_HORIZON,
    HEADER_BYTES,
    checksum,
    split_batches,
)
from kbroker.protocol.records import read_records
from kbroker.protocol.schema import NO_UUID

# A field's name, and the kind of id that it holds. Ids of a kind are numbered as they appear.
IDS = {
    "topic_id": "topic",
    "cluster_id": "cluster",
    "producer_id": "producer",
    "session_id": "session",
    "node_id": "node",
    "broker_id": "node",
    "controller_id": "node",
    "leader_id": "node",
    "replica_nodes": "node",
    "isr_nodes": "node",
    "host": "host",
    "client_host": "client host",
    "port": "port",
    "log_dir": "folder",
}
# The part before the UUID is the client's, so it is compared.
MEMBER_IDS = {"member_id", "leader"}
TIMES = {
    "timestamp",
    "base_timestamp",
    "max_timestamp",
    "last_timestamp",
    "log_append_time_ms",
    "transaction_start_time_ms",
}
MESSAGES = {"error_message", "acknowledge_error_message", "batch_index_error_message"}
# Lists that Kafka fills from a hash map or set, as `Class.field`.
UNORDERED = {
    "ApiVersionsResponse.api_keys",
    "MetadataResponse.topics",
    "MetadataTopic.partitions",
    "ProduceResponse.responses",
    "ProducedTopic.partition_responses",
    "ListOffsetsResponse.topics",
    "ListedTopic.partitions",
    "DeleteRecordsResponse.topics",
    "DeleteRecordsTopicResult.partitions",
    "PartitionProducers.active_producers",
    "JoinGroupResponse.members",
    "DescribedGroup.members",
    "Assignment.topic_partitions",
    "PartitionsOfTopic.partitions",
    "ConsumerGroupDescribeResponse.groups",
    "DescribedConsumerGroup.members",
    "DescribedConsumer.subscribed_topic_names",
    "DescribedAssignment.topic_partitions",
    "AssignedTopic.partitions",
    "ShareGroupDescribeResponse.groups",
    "DescribedShareGroup.members",
    "ListGroupsResponse.groups",
    "DescribeGroupsResponse.groups",
    "DeleteGroupsResponse.results",
    "CreatePartitionsResponse.results",
    "DescribedResource.configs",
    "DeleteTopicsResponse.responses",
    "ListConfigResourcesResponse.config_resources",
    "DescribedLogDir.topics",
    "TopicLogs.partitions",
    "AddPartitionsToTxnResponse.results_by_transaction",
    "AddPartitionsToTxnResponse.results_by_topic_v3_and_below",
    "AddedToTransaction.topic_results",
    "AddedTopic.results_by_partition",
    "DescribedTransaction.topics",
    "NamedPartitions.partitions",
    "ListTransactionsResponse.transaction_states",
    "ListTransactionsResponse.unknown_state_filters",
    "WriteTxnMarkersResponse.markers",
    "WrittenMarker.topics",
    "DescribeAclsResponse.resources",
    "AclsOfResource.acls",
    "DeletedAcls.matching_acls",
    "DescribeClientQuotasResponse.entries",
    "AlterClientQuotasResponse.entries",
    "DescribedQuotas.entity",
    "DescribedQuotas.values",
    "AlteredQuotas.entity",
    "DescribedUser.credential_infos",
    "DescribeUserScramCredentialsResponse.results",
    "AlterUserScramCredentialsResponse.results",
}

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_BASE64_UUID = re.compile(r"[\w-]{22}")  # A KIP-848 group's member ids are nothing else.
_CLOCK_SKEW_MS = 30_000
_ZERO_IS_AN_ID = {"node", "producer"}


class Normaliser:
    """One per scenario and broker, so that an id is the same wherever it appears."""

    def __init__(self):
        self._numbers = {}
        self._started_ms = time.time() * 1000

    def plain(self, value, name=""):
        if dataclasses.is_dataclass(value):
            return {f.name: self._field(value, f.name) for f in dataclasses.fields(value)}
        if hasattr(value, "_asdict"):
            value = value._asdict()
        if isinstance(value, dict):
            return {key: self.plain(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.plain(item, name) for item in value]
        if name == "records" and isinstance(value, bytes | memoryview):
            return self._batches(value)
        return self._scalar(bytes(value) if isinstance(value, memoryview) else value, name)

    def _field(self, owner, name):
        value = getattr(owner, name)
        if value and f"{type(owner).__name__}.{name}" in UNORDERED:
            # Sorted on a copy, so that new ids are numbered in the sorted order.
            value = sorted(value, key=lambda item: repr(copy.copy(self).plain(item, name)))
        return self.plain(value, name)

    def _scalar(self, value, name):
        if value in (None, "", NO_UUID):
            return value
        if name in IDS:
            lowest = 0 if IDS[name] in _ZERO_IS_AN_ID else 1
            is_absent = isinstance(value, int) and value < lowest
            return value if is_absent else self._id(IDS[name], value)
        if name in MEMBER_IDS and isinstance(value, str):
            if _BASE64_UUID.fullmatch(value):
                return self._id("consumer", value)
            return _UUID.sub(lambda match: self._id("member", match[0]), value)
        if name in TIMES:
            # Not numbered: whether two writes share a millisecond is chance.
            latest_ms = time.time() * 1000 + _CLOCK_SKEW_MS
            return "<now>" if self._started_ms - _CLOCK_SKEW_MS <= value <= latest_ms else value
        return "<message>" if name in MESSAGES else value

    def _id(self, kind, value):
        if (kind, value) not in self._numbers:
            number = 1 + sum(other == kind for other, _ in self._numbers)
            # A new dict, so that a copy of the normaliser leaves this one as it was.
            self._numbers = self._numbers | {(kind, value): f"<{kind} {number}>"}
        return self._numbers[kind, value]

    def _batches(self, data):
        batches, whole_bytes = [], 0
        for header, batch in split_batches(data):
            whole_bytes += header.size
            fields = self.plain(header)
            # The CRC covers ids and times, and no two compressors give the same length.
            fields["crc"] = "<right>" if checksum(batch) == header.crc else "<wrong>"
            if header.codec and header.size > HEADER_BYTES:
                fields["length"] = "<compressed>"
            if header.attributes & DELETE_HORIZON:
                fields["base_timestamp"] = "<delete horizon>"
            batches.append(fields | {"records": self.plain(list(read_records(batch)))})
        return {"batches": batches, "fragment_bytes": len(data) - whole_bytes}
