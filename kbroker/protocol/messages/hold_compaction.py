"""HoldCompaction, kbroker's own: keeps a broker from compacting topics while they are copied."""

from kbroker.protocol.schema import NO_UUID, Int16, Int32, Int64, Uuid, struct, wire


@struct
class HoldCompactionRequest:
    hold_id: Uuid = NO_UUID  # Without an id, the request asks for a new hold on `topics`.
    lease_ms: Int32 = 0  # It counts from now, so 0 ends the hold.
    topics: list[str] = wire()
    checked_topic: str = ""  # The partition that `held_below` is about, if any.
    checked_partition: Int32 = 0


@struct
class HoldCompactionResponse:
    error_code: Int16 = 0
    error_message: str | None = None
    hold_id: Uuid = NO_UUID  # There is no id if the hold has ended.
    held_below: Int64 = 0  # What the replica lacks below this offset, it lacked before the hold.
    compacted_below: Int64 = 0  # A record below this offset may have replaced an earlier one.
