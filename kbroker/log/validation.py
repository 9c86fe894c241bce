"""Kafka's LogValidator: checks a producer's batch, and makes the changes that the topic asks for.

Only Produce comes here. Recovery, followers and copies go by a batch's framing and CRC alone,
because a log may hold malformed batches that were acknowledged with less checking.
"""

import io
from collections.abc import Callable, Sequence

from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import LONG_MAX
from kbroker.log.batch_bodies import body_of, compressed
from kbroker.protocol import batch as batches
from kbroker.protocol import record_scanner, varint
from kbroker.protocol.batch import (
    CODEC_MASK,
    CONTROL,
    DELETE_HORIZON,
    HEADER_BYTES,
    LOG_APPEND_TIME,
    LOG_OVERHEAD_BYTES,
    MAGIC,
    NO_TIMESTAMP,
    BatchHeader,
    read_header,
    seal,
)
from kbroker.protocol.compression import Codec, check_lz4_frame
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.record_scanner import RecordScanner
from kbroker.system.steps import Steps

# A further check of the decompressed records, for a topic that needs one.
BodyCheck = Callable[[TopicConfig, BatchHeader, bytes], Steps[None]]

MAX_REPORTED_RECORDS = 1000
_COPIED_BYTES_PER_STEP = 1024 * 1024
_WORK_PER_RECORD = 16
_LONG_MIN = -LONG_MAX - 1
_SMALLEST_LENGTH = 14  # Of any magic.
_STORED_CODECS = {codec.name.lower(): codec for codec in Codec} | {"uncompressed": Codec.NONE}


class RecordValidationError(ApiError):
    """Names the records at fault, by their index in the batch."""

    def __init__(self, code: Error, faults: list[tuple[int, str]]) -> None:
        super().__init__(code, f"Records were rejected. The first: {faults[0][1]}")
        self.faults = faults


def only_batch(data: bytes | memoryview | None) -> tuple[memoryview, BatchHeader]:
    """Returns the one magic-2 batch that a partition's records must be, as a writable view."""
    if data is None or len(data) < HEADER_BYTES:
        raise _explain_framing(data or b"")
    header = read_header(data)
    size = header.length + LOG_OVERHEAD_BYTES
    if size != len(data) or header.magic != MAGIC:
        # Like Kafka, drop a fragment behind a whole batch.
        if header.magic != MAGIC or not HEADER_BYTES <= size <= len(data):
            raise _explain_framing(data)
        if next(batches.split_batches(data[size:]), None):
            raise _invalid("A partition's records must be exactly one batch.")
        if (error := _explain_framing(data[size:])).code == Error.CORRUPT_MESSAGE:
            raise error
        data = data[:size]
    if isinstance(data, bytes) or data.readonly:
        data = memoryview(bytearray(data))
    return data, header


def validate(
    batch: memoryview,
    header: BatchHeader,
    config: TopicConfig,
    now_ms: int,
    body_checks: Sequence[BodyCheck] = (),
) -> Steps[tuple[memoryview, BatchHeader]]:
    """Returns the given batch, unless its maximum timestamp, attributes, offsets or codec must
    change. Follow with `stamp_append_time` where the topic asks for that."""
    _check_header(batch, header, config)
    wanted = header
    if header.attributes & LOG_APPEND_TIME and not config.stamps_time:
        # Kafka drops the mark, and goes by the records' own timestamps.
        attributes = header.attributes & ~LOG_APPEND_TIME
        wanted = header._replace(attributes=attributes, max_timestamp=NO_TIMESTAMP)
    codec = _STORED_CODECS.get(config.compression_type, header.codec)
    needs_records = (
        config.needs_records
        or bool(body_checks)
        or _needs_record_timestamps(wanted, config, now_ms)
    )
    must_open = needs_records or codec != header.codec
    body, is_renumbered = None, False
    if must_open or config.checks_records or not header.codec:
        try:
            body = yield from body_of(header, batch)
        except ApiError as error:
            if must_open or error.code != Error.UNSUPPORTED_COMPRESSION_TYPE:
                raise
    if body is not None:
        scanner = RecordScanner(body, header.record_count, header.base_timestamp, False)
        if config.checks_records or needs_records:
            if header.codec == Codec.LZ4:
                yield from check_lz4_frame(batch[HEADER_BYTES:])
            is_renumbered = yield from _check_records(scanner, header, codec, config, now_ms)
            if scanner.max_timestamp != wanted.max_timestamp and not config.stamps_time:
                wanted = wanted._replace(max_timestamp=scanner.max_timestamp)
        elif not (header.codec and codec):
            yield from _check_lengths(scanner)
    if wanted.attributes & LOG_APPEND_TIME:
        indexes = range(min(header.record_count, MAX_REPORTED_RECORDS))
        faults = [(index, "Only the broker may set LogAppendTime.") for index in indexes]
        raise RecordValidationError(Error.INVALID_TIMESTAMP, faults)
    for check in body_checks:
        assert body is not None
        yield from check(config, wanted, body)
    stored: bytes | memoryview = batch[HEADER_BYTES:]
    if codec != header.codec and body is not None:
        if is_renumbered:
            body = yield from _renumbered(header, body)
        wanted = wanted._replace(attributes=wanted.attributes & ~CODEC_MASK | codec)
        level = config.compression_level(config.compression_type)
        stored = yield from compressed(codec, body, level)
    if wanted is header:
        return batch, header
    if (size := HEADER_BYTES + len(stored)) > config.max_message_bytes:
        raise _too_large(size, config)
    return (batch := seal(wanted, stored)), read_header(batch)


def stamp_append_time(
    batch: memoryview, header: BatchHeader, now_ms: int
) -> tuple[memoryview, BatchHeader]:
    """Call it just before the append, so that these times rise with the offsets."""
    stamped = header._replace(attributes=header.attributes | LOG_APPEND_TIME, max_timestamp=now_ms)
    return (batch := seal(stamped, batch[HEADER_BYTES:])), read_header(batch)


def _check_header(batch: memoryview, header: BatchHeader, config: TopicConfig) -> None:
    if header.base_offset:
        raise _invalid(f"A batch must have base offset 0, not {header.base_offset}.")
    if len(batch) > config.max_message_bytes:
        raise _too_large(len(batch), config)
    if batches.checksum(batch) != header.crc:
        raise ApiError(Error.CORRUPT_MESSAGE, "The batch's CRC does not match its bytes.")
    if header.record_count <= 0 or header.record_count != header.last_offset_delta + 1:
        raise _invalid("The batch's record count must be positive and match its offset range.")
    if header.attributes & CONTROL:
        raise _invalid("Clients may not write control records.")
    if header.attributes & DELETE_HORIZON or header.attributes & CODEC_MASK > Codec.ZSTD:
        raise _invalid("The batch's attributes are not those of a producer.")
    if header.producer_id >= 0 and header.base_sequence < 0:
        raise _invalid(f"Producer {header.producer_id} sent a negative sequence.")
    if len(batch) > config.segment_bytes:
        message = f"The batch has {len(batch)} bytes, and segment.bytes is {config.segment_bytes}."
        raise ApiError(Error.RECORD_LIST_TOO_LARGE, message)


def _needs_record_timestamps(header: BatchHeader, config: TopicConfig, now_ms: int) -> bool:
    """Whether the header alone cannot show that all timestamps are in order."""
    return not config.stamps_time and (
        header.max_timestamp == NO_TIMESTAMP
        or header.max_timestamp < header.base_timestamp
        or header.max_timestamp - now_ms > config.timestamp_after_max_ms
        or config.timestamp_before_max_ms != LONG_MAX
    )


def _check_records(
    scanner: RecordScanner, header: BatchHeader, codec: int, config: TopicConfig, now_ms: int
) -> Steps[bool]:
    """Returns whether the offset deltas must be put right. Kafka does that where it changes the
    batch's codec."""
    may_renumber, must_renumber = codec != header.codec, False
    earliest, latest = _LONG_MIN, LONG_MAX
    if not config.stamps_time:
        earliest = now_ms - config.timestamp_before_max_ms
        latest = min(now_ms + config.timestamp_after_max_ms, LONG_MAX)
    max_size = config.max_decompressed_bytes if header.codec else LONG_MAX
    faults: list[tuple[int, str]] = []
    code = Error.INVALID_RECORD
    while len(faults) < MAX_REPORTED_RECORDS:
        fault = scanner.seek_fault(config.is_compacted, earliest, latest, max_size)
        if scanner.is_done:
            break
        index = scanner.scanned - 1
        if fault == record_scanner.TOO_LARGE:
            limit = f"max.decompressed.message.bytes is {max_size}"
            raise _invalid(f"A record has {scanner.size} bytes; {limit}.")
        if fault == record_scanner.NO_KEY:
            faults.append((index, "A record of a compacted topic needs a key."))
        elif fault == record_scanner.TIMESTAMP_OUT_OF_RANGE:
            code, bounds = Error.INVALID_TIMESTAMP, f"it must be in [{earliest}, {latest}]"
            faults.append((index, f"Timestamp {scanner.timestamp} is out of range: {bounds}."))
        elif fault == record_scanner.WRONG_OFFSET and may_renumber:
            must_renumber = True
            scanner.spend(_WORK_PER_RECORD)
        elif fault == record_scanner.WRONG_OFFSET:
            delta = scanner.offset_delta
            faults.append((index, f"Record {index} of the batch has offset delta {delta}."))
        else:
            yield None
    if faults:
        raise RecordValidationError(code, faults)
    if scanner.has_oversized_varint:
        raise _invalid("A record has a varint that is too long for its field.")
    return must_renumber


def _renumbered(header: BatchHeader, body: bytes) -> Steps[bytes]:
    scanner, out = RecordScanner(body, header.record_count, 0, False), io.BytesIO()
    while not scanner.is_done:
        if scanner.next_record():
            numbers = scanner.timestamp, scanner.scanned - 1, scanner.key_size
            front, end = b"\0" + b"".join(map(varint.signed, numbers)), scanner.end
            out.write(varint.signed(len(front) + end - scanner.key_start) + front)
            for start in range(scanner.key_start, end, _COPIED_BYTES_PER_STEP):
                out.write(body[start : min(start + _COPIED_BYTES_PER_STEP, end)])
                yield None
        else:
            yield None
    return out.getvalue()


def _check_lengths(scanner: RecordScanner) -> Steps[None]:
    scanner.check_lengths()
    while not scanner.is_done:
        yield None
        scanner.check_lengths()


def _explain_framing(data: bytes | memoryview) -> ApiError:
    if len(data) > batches.MAGIC_POSITION:
        length = int.from_bytes(data[8:LOG_OVERHEAD_BYTES], signed=True)
        magic = data[batches.MAGIC_POSITION]
        is_whole = LOG_OVERHEAD_BYTES + length <= len(data)
        if length < _SMALLEST_LENGTH or magic > MAGIC or (is_whole and magic == MAGIC):
            return ApiError(Error.CORRUPT_MESSAGE, "The batch's length or magic is impossible.")
    return _invalid("A partition's records must be one whole batch with magic 2.")


def _too_large(size: int, config: TopicConfig) -> ApiError:
    message = f"The batch has {size} bytes; max.message.bytes is {config.max_message_bytes}."
    return ApiError(Error.MESSAGE_TOO_LARGE, message)


def _invalid(message: str) -> ApiError:
    return ApiError(Error.INVALID_RECORD, message)
