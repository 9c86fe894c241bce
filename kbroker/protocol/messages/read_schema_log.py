"""ReadSchemaLog, kbroker's own: a node reads the schema registry's topic at its leader."""

from kbroker.protocol.schema import NO_UUID, Int16, Int32, Int64, Uuid, struct


@struct
class ReadSchemaLogRequest:
    topic_id: Uuid = NO_UUID
    offset: Int64 = 0
    last_epoch: Int32 = -1  # Of the last batch that the node has read.
    leader_epoch: Int32 = -1  # Of the last response.


@struct
class ReadSchemaLogResponse:
    error_code: Int16 = 0
    error_message: str | None = None
    leader_epoch: Int32 = -1
    high_watermark: Int64 = -1
    removed_below: Int64 = 0  # Compaction may have removed a tombstone below it.
    is_diverged: bool = False  # The log no longer holds what the node has read.
    batches: bytes = b""
