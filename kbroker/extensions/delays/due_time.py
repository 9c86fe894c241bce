"""When a record of a delay topic is due, and whether a producer's batch can be delivered."""

from collections.abc import Iterator, Mapping

from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import LONG_MAX
from kbroker.log.validation import MAX_REPORTED_RECORDS, RecordValidationError
from kbroker.protocol import varint
from kbroker.protocol.batch import HEADER_BYTES
from kbroker.protocol.errors import Error
from kbroker.protocol.record_scanner import HeaderWatch, RecordScanner
from kbroker.system.steps import Steps

AT, AFTER = b"deliver-at-ms", b"deliver-after-ms"
MAX_DELAY_MS = 366 * 86_400_000
_MAX_DIGITS = 20
_WORK_PER_RECORD = 64


def delay_headers(scanner: RecordScanner) -> Iterator[Mapping[bytes, bytes | None] | None]:
    """Moves the scanner through its records, and gives each one's delay headers. The last of a
    repeated header counts, so a retry may add one. None marks the end of a step."""
    scanner.watch(watch := HeaderWatch((AT, AFTER)))
    while not scanner.is_done:
        while scanner.next_record():
            scanner.spend(_WORK_PER_RECORD)
            yield watch.found
        if not scanner.is_done:
            yield None


def due_ms(given: Mapping[bytes, bytes | None], timestamp: int) -> int:
    """Raises `ValueError`."""
    if len(given) != 1:
        raise ValueError(
            "A record of a delay topic needs one of deliver-at-ms and deliver-after-ms."
        )
    ((name, digits),) = given.items()
    if not digits or not digits.isdigit() or len(digits) > _MAX_DIGITS:
        raise ValueError(f"{name.decode()} must be milliseconds, in ASCII digits.")
    return max(0, min(int(digits) + (timestamp if name == AFTER else 0), LONG_MAX))


def max_plain_batch_bytes(target: TopicConfig) -> int:
    """The largest plain batch that is sure to fit. Snappy can grow one by a sixth."""
    is_plain = target.compression_type in ("producer", "uncompressed")
    return target.max_message_bytes if is_plain else (target.max_message_bytes - 64) * 6 // 7


def check_batch(scanner: RecordScanner, target: TopicConfig | None, now_ms: int) -> Steps[None]:
    """Rejects what the target topic would reject, while the producer can still be told."""
    errors = []
    for given in delay_headers(scanner):
        if given is None:
            yield None
            continue
        try:
            if due_ms(given, now_ms) - now_ms > MAX_DELAY_MS:
                raise ValueError("The record is due more than a year ahead.")
            if target:
                _check_fit(scanner, target)
        except ValueError as error:
            errors.append((scanner.scanned - 1, str(error)))
            if len(errors) == MAX_REPORTED_RECORDS:
                break
    if errors:
        raise RecordValidationError(Error.INVALID_RECORD, errors)


def _check_fit(scanner: RecordScanner, target: TopicConfig) -> None:
    if target.is_compacted and scanner.key_size < 0:
        raise ValueError("The target topic is compacted, so a record needs a key.")
    # Alone in a batch, the record's attributes and both deltas take a byte each.
    size = 3 + len(varint.signed(scanner.key_size)) + scanner.end - scanner.key_start
    if HEADER_BYTES + len(varint.signed(size)) + size > max_plain_batch_bytes(target):
        raise ValueError(
            "The record, uncompressed, may exceed the target topic's max.message.bytes."
        )
