"""DescribeTransactions (KIP-664): the state and partitions of transactional ids."""

from kbroker.protocol.messages.common import NamedPartitions
from kbroker.protocol.schema import Int16, Int32, Int64, struct, wire


@struct
class DescribeTransactionsRequest:
    transactional_ids: list[str] = wire()


@struct
class DescribedTransaction:
    error_code: Int16 = 0
    transactional_id: str = ""
    transaction_state: str = ""
    transaction_timeout_ms: Int32 = 0
    transaction_start_time_ms: Int64 = 0
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    topics: list[NamedPartitions] = wire()


@struct
class DescribeTransactionsResponse:
    throttle_time_ms: Int32 = 0
    transaction_states: list[DescribedTransaction] = wire()
