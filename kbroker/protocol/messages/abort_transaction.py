"""AbortTransaction, kbroker's own: aborts exactly the transaction that an operator has seen."""

from kbroker.protocol.schema import Int16, Int32, Int64, struct


@struct
class AbortTransactionRequest:
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    # To a coordinator, for a transaction that it knows.
    transactional_id: str | None = None
    start_time_ms: Int64 = -1
    # Without an id, to a partition's leader, for a hanging transaction.
    topic: str = ""
    partition: Int32 = -1
    first_offset: Int64 = -1


@struct
class AbortTransactionResponse:
    error_code: Int16 = 0
    error_message: str | None = None
