"""DescribeOpenTransactions, kbroker's own: what one broker knows of transactions that are open."""

from kbroker.protocol.messages.common import NamedPartitions
from kbroker.protocol.schema import Int16, Int32, Int64, struct, wire


@struct
class DescribeOpenTransactionsRequest:
    topic: str | None = None  # Asks for every transaction of this topic, or else for an error.


@struct
class ServedShard:
    index: Int32 = 0
    leader_epoch: Int32 = 0


@struct
class CoordinatedTransaction:
    transactional_id: str | None = None  # None if the user may not describe it.
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    state: str = ""
    start_time_ms: Int64 = 0
    timeout_ms: Int32 = 0
    topics: list[NamedPartitions] = wire()


@struct
class PartitionTransaction:
    topic: str = ""
    partition: Int32 = 0
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    first_offset: Int64 = 0
    last_write_ms: Int64 = 0
    last_stable_offset: Int64 = 0
    high_watermark: Int64 = 0


@struct
class DescribeOpenTransactionsResponse:
    error_code: Int16 = 0
    shard_count: Int32 = 0  # In the whole cluster.
    shards: list[ServedShard] = wire()  # Those that `coordinated` covers.
    coordinated: list[CoordinatedTransaction] = wire()
    in_partitions: list[PartitionTransaction] = wire()  # Those that this broker leads.
