"""Fetch: read record batches, waiting for them if asked to."""

from typing import cast

from kbroker.protocol.messages.common import LeaderIdAndEpoch, NodeEndpoint
from kbroker.protocol.schema import (
    NO_UUID,
    Int8,
    Int16,
    Int32,
    Int64,
    RecordsOrSpan,
    Uuid,
    struct,
    wire,
)


@struct
class ReplicaState:
    replica_id: Int32 = -1
    replica_epoch: Int64 = -1


@struct
class FetchPartition:
    partition: Int32 = 0
    current_leader_epoch: Int32 = wire(-1, since=9)
    fetch_offset: Int64 = 0
    last_fetched_epoch: Int32 = wire(-1, since=12)
    log_start_offset: Int64 = wire(-1, since=5)
    partition_max_bytes: Int32 = 0
    replica_directory_id: Uuid = wire(NO_UUID, since=17, tag=0)
    high_watermark: Int64 = wire(2**63 - 1, since=18, tag=1)


@struct
class FetchTopic:
    topic: str = wire("", until=12)
    topic_id: Uuid = wire(NO_UUID, since=13)
    partitions: list[FetchPartition] = wire()


@struct
class ForgottenTopic:
    topic: str = wire("", until=12)
    topic_id: Uuid = wire(NO_UUID, since=13)
    partitions: list[Int32] = wire()


@struct
class FetchRequest:
    cluster_id: str | None = wire(None, since=12, tag=0)
    replica_id: Int32 = wire(-1, until=14)
    replica_state: ReplicaState = wire(ReplicaState, since=15, tag=1)
    max_wait_ms: Int32 = 0
    min_bytes: Int32 = 0
    max_bytes: Int32 = 2**31 - 1
    isolation_level: Int8 = 0
    session_id: Int32 = wire(0, since=7)
    session_epoch: Int32 = wire(-1, since=7)
    topics: list[FetchTopic] = wire()
    forgotten_topics_data: list[ForgottenTopic] = wire(since=7)
    rack_id: str = wire("", since=11)


@struct
class DivergingEpoch:
    epoch: Int32 = -1
    end_offset: Int64 = -1


@struct
class SnapshotId:
    end_offset: Int64 = -1
    epoch: Int32 = -1


@struct
class AbortedTransaction:
    producer_id: Int64 = 0
    first_offset: Int64 = 0


@struct
class FetchedPartition:
    partition_index: Int32 = 0
    error_code: Int16 = 0
    high_watermark: Int64 = 0
    last_stable_offset: Int64 = -1
    log_start_offset: Int64 = wire(-1, since=5)
    diverging_epoch: DivergingEpoch = wire(DivergingEpoch, since=12, tag=0)
    current_leader: LeaderIdAndEpoch = wire(LeaderIdAndEpoch, since=12, tag=1)
    snapshot_id: SnapshotId = wire(SnapshotId, since=12, tag=2)
    aborted_transactions: list[AbortedTransaction] | None = wire()
    preferred_read_replica: Int32 = wire(-1, since=11)
    records: RecordsOrSpan | None = None
    encodings = cast("dict[int, bytes] | None", None)  # It is no field; see the subclass.


class SharedFetchedPartition(FetchedPartition):
    """One that many responses hold and nobody changes. The writer encodes it once for each
    version, and keeps the bytes in `encodings`."""

    __slots__ = ("encodings",)


@struct
class FetchedTopic:
    topic: str = wire("", until=12)
    topic_id: Uuid = wire(NO_UUID, since=13)
    partitions: list[FetchedPartition] = wire()


@struct
class FetchResponse:
    throttle_time_ms: Int32 = 0
    error_code: Int16 = wire(0, since=7)
    session_id: Int32 = wire(0, since=7)
    responses: list[FetchedTopic] = wire()
    node_endpoints: list[NodeEndpoint] = wire(since=16, tag=0)
