"""AddPartitionsToTxn: from a producer through v3, and from brokers, batched, after that."""

from kbroker.protocol.messages.common import TopicPartitions
from kbroker.protocol.schema import Int16, Int32, Int64, struct, wire


@struct
class TxnPartitions:
    transactional_id: str = ""
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    verify_only: bool = False
    topics: list[TopicPartitions] = wire()


@struct
class AddPartitionsToTxnRequest:
    transactions: list[TxnPartitions] = wire(since=4)
    v3_and_below_transactional_id: str = wire("", until=3)
    v3_and_below_producer_id: Int64 = wire(0, until=3)
    v3_and_below_producer_epoch: Int16 = wire(0, until=3)
    v3_and_below_topics: list[TopicPartitions] = wire(until=3)


@struct
class AddedPartition:
    partition_index: Int32 = 0
    partition_error_code: Int16 = 0


@struct
class AddedTopic:
    name: str = ""
    results_by_partition: list[AddedPartition] = wire()


@struct
class AddedToTransaction:
    transactional_id: str = ""
    topic_results: list[AddedTopic] = wire()


@struct
class AddPartitionsToTxnResponse:
    throttle_time_ms: Int32 = 0
    error_code: Int16 = wire(0, since=4)
    results_by_transaction: list[AddedToTransaction] = wire(since=4)
    results_by_topic_v3_and_below: list[AddedTopic] = wire(until=3)
