"""ChangeSchemas, kbroker's own: a node hands a schema registry command to the topic's leader."""

from kbroker.protocol.schema import NO_UUID, Int16, Int32, Int64, Uuid, struct


@struct
class ChangeSchemasRequest:
    topic_id: Uuid = NO_UUID
    leader_epoch: Int32 = -1
    command_id: Uuid = NO_UUID  # The same in every attempt.
    attempt: Int32 = 0
    # If an earlier attempt may have been written, its records are at this offset or later.
    doubt_from: Int64 = -1
    timeout_ms: Int32 = 0  # Nothing is written for the command after this long.
    command: bytes = b""  # JSON.


@struct
class ChangeSchemasResponse:
    error_code: Int16 = 0
    error_message: str | None = None
    registry_code: Int32 = 0  # Confluent's `error_code`.
    reply: bytes = b""  # JSON: the reply, or the message of `registry_code`.
