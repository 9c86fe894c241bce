"""DescribeProducers: the producers that partitions remember."""

from kbroker.protocol.messages.common import TopicIndexes
from kbroker.protocol.schema import Int16, Int32, Int64, struct, wire


@struct
class DescribeProducersRequest:
    topics: list[TopicIndexes] = wire()


@struct
class ActiveProducer:
    producer_id: Int64 = 0
    producer_epoch: Int32 = 0
    last_sequence: Int32 = -1
    last_timestamp: Int64 = -1
    coordinator_epoch: Int32 = 0
    current_txn_start_offset: Int64 = -1


@struct
class PartitionProducers:
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    active_producers: list[ActiveProducer] = wire()


@struct
class TopicProducers:
    name: str = ""
    partitions: list[PartitionProducers] = wire()


@struct
class DescribeProducersResponse:
    throttle_time_ms: Int32 = 0
    topics: list[TopicProducers] = wire()
