"""DescribeQuorum: who keeps the metadata log, and how far it reaches."""

from kbroker.protocol.schema import NO_UUID, Int16, Int32, Int64, Uint16, Uuid, struct, wire


@struct
class WantedQuorum:
    partition_index: Int32 = 0


@struct
class WantedQuorums:
    topic_name: str = ""
    partitions: list[WantedQuorum] = wire()


@struct
class DescribeQuorumRequest:
    topics: list[WantedQuorums] = wire()


@struct
class QuorumMember:
    replica_id: Int32 = 0
    replica_directory_id: Uuid = wire(NO_UUID, since=2)
    log_end_offset: Int64 = 0
    last_fetch_timestamp: Int64 = wire(-1, since=1)
    last_caught_up_timestamp: Int64 = wire(-1, since=1)


@struct
class Quorum:
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = wire("", since=2)
    leader_id: Int32 = 0
    leader_epoch: Int32 = 0
    high_watermark: Int64 = 0
    current_voters: list[QuorumMember] = wire()
    observers: list[QuorumMember] = wire()


@struct
class Quorums:
    topic_name: str = ""
    partitions: list[Quorum] = wire()


@struct
class QuorumListener:
    name: str = wire("", since=2)
    host: str = wire("", since=2)
    port: Uint16 = wire(0, since=2)


@struct
class QuorumNode:
    node_id: Int32 = wire(0, since=2)
    listeners: list[QuorumListener] = wire(since=2)


@struct
class DescribeQuorumResponse:
    error_code: Int16 = 0
    error_message: str | None = wire("", since=2)
    topics: list[Quorums] = wire()
    nodes: list[QuorumNode] = wire(since=2)
