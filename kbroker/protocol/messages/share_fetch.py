"""ShareFetch (KIP-932): acquire a share group's next records, and acknowledge earlier ones."""

from kbroker.protocol.messages.common import NodeEndpoint
from kbroker.protocol.messages.consumer_group_heartbeat import PartitionsOfTopic
from kbroker.protocol.messages.share_acknowledge import ShareLeader, ShareTopic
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
class ShareFetchRequest:
    group_id: str | None = None
    member_id: str | None = ""
    share_session_epoch: Int32 = 0
    max_wait_ms: Int32 = 0
    min_bytes: Int32 = 0
    max_bytes: Int32 = 2**31 - 1
    max_records: Int32 = 0
    batch_size: Int32 = 0
    share_acquire_mode: Int8 = wire(0, since=2)
    is_renew_ack: bool = wire(False, since=2)
    topics: list[ShareTopic] = wire()
    forgotten_topics_data: list[PartitionsOfTopic] = wire()


@struct
class AcquiredRecords:
    first_offset: Int64 = 0
    last_offset: Int64 = 0
    delivery_count: Int16 = 0


@struct
class SharedPartition:
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    acknowledge_error_code: Int16 = 0
    acknowledge_error_message: str | None = None
    current_leader: ShareLeader = wire(ShareLeader)
    records: RecordsOrSpan = b""
    acquired_records: list[AcquiredRecords] = wire()


@struct
class SharedTopic:
    topic_id: Uuid = NO_UUID
    partitions: list[SharedPartition] = wire()


@struct
class ShareFetchResponse:
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    acquisition_lock_timeout_ms: Int32 = 0
    responses: list[SharedTopic] = wire()
    node_endpoints: list[NodeEndpoint] = wire()
