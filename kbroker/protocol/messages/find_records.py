"""FindRecords, kbroker's own: the committed records of a topic with a key, or in a span of time."""

from kbroker.protocol.schema import NO_UUID, Int16, Int32, Int64, Uuid, struct, wire


@struct
class SearchedPartition:
    index: Int32 = 0
    offset: Int64 = 0
    end_offset: Int64 = 2**63 - 1


@struct
class FindRecordsRequest:
    topic: str = ""
    partitions: list[SearchedPartition] = wire()
    key: bytes | None = None  # Null is any.
    from_ms: Int64 = -(2**63)
    to_ms: Int64 = 2**63 - 1
    max_records: Int32 = 100  # This limit and the next are per partition.
    max_scanned: Int64 = 0
    tags: list[bytes] = wire(tag=0)  # Empty is any.
    # A leader may leave out records that lack these, and the client checks those that it gets.
    # Release 0.1.0 ignores them.
    header_parts: list[bytes] = wire(tag=1)  # Each is somewhere in a record's encoded headers.
    value_part: bytes = wire(b"", tag=2)
    passes_framed: bool = wire(False, tag=3)  # A value that may name a schema needs no such part.


@struct
class FoundHeader:
    name: bytes = b""
    value: bytes | None = None


@struct
class FoundRecord:
    offset: Int64 = 0
    timestamp: Int64 = -1
    key: bytes | None = None
    value: bytes | None = None
    headers: list[FoundHeader] = wire()


@struct
class FoundPartition:
    index: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    next_offset: Int64 = 0  # Where the search stopped.
    end_offset: Int64 = 0
    scanned: Int64 = 0  # Records that were read without an index.
    unreadable: Int32 = 0  # Malformed batches that were skipped.
    records: list[FoundRecord] = wire()
    topic_id: Uuid = wire(NO_UUID, tag=0)  # Of the log that was searched. Release 0.1.0 omits it.


@struct
class FindRecordsResponse:
    throttle_time_ms: Int32 = 0
    partitions: list[FoundPartition] = wire()
