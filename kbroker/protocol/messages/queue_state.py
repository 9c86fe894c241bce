"""QueueState, kbroker's own: a leader claims or stores a share group's state in its partition."""

from kbroker.protocol.schema import NO_UUID, Int16, Int32, Int64, Uuid, struct, wire


@struct
class QueueHead:
    token: Int64 = 0  # Of the last claim. Only its holder may write.
    sequence: Int64 = 0  # Of that holder's last write.
    leader_epoch: Int32 = 0  # Of the last claim.
    log_epoch: Int32 = -1  # The leader epoch in which the offsets were stored, if a leader did.
    start_offset: Int64 = -1  # Every record below it is settled. -1 leaves it to the first fetch.
    end_offset: Int64 = -1  # No record from it on has been delivered.
    unsettled: Int32 = 0  # Between the two.


@struct
class QueueBlock:
    number: Int64 = 0
    runs: bytes = b""  # Its unsettled records, as `share.state_blocks` packs them.


@struct
class QueueStateRequest:
    """Without a token, it is a claim. Blocks that it does not name stay as they are."""

    group_id: str = ""
    topic_id: Uuid = NO_UUID
    partition: Int32 = 0
    head: QueueHead = wire(QueueHead)
    blocks: list[QueueBlock] = wire()


@struct
class QueueStateResponse:
    """Only a claim is answered with the state."""

    error_code: Int16 = 0
    error_message: str | None = None
    head: QueueHead = wire(QueueHead)
    blocks: list[QueueBlock] = wire()
