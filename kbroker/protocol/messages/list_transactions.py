"""ListTransactions (KIP-664): the transactional ids that one broker coordinates."""

from kbroker.protocol.schema import Int16, Int32, Int64, struct, wire


@struct
class ListTransactionsRequest:
    state_filters: list[str] = wire()
    producer_id_filters: list[Int64] = wire()
    duration_filter: Int64 = wire(-1, since=1)
    transactional_id_pattern: str | None = wire(None, since=2)


@struct
class ListedTransaction:
    transactional_id: str = ""
    producer_id: Int64 = 0
    transaction_state: str = ""


@struct
class ListTransactionsResponse:
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    unknown_state_filters: list[str] = wire()
    transaction_states: list[ListedTransaction] = wire()
