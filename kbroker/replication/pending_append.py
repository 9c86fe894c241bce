"""The first half of a produce: validating the records. `ReplicaManager.append` is the second."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from kbroker.log.validation import is_ordinary, validate
from kbroker.observe.event_bus import APPEND
from kbroker.protocol.batch import TRANSACTIONAL, BatchHeader, read_header
from kbroker.protocol.errors import ApiError
from kbroker.replication.hooks import BatchCheck
from kbroker.replication.partition import Partition
from kbroker.security.authorizer import Authorizer
from kbroker.system.steps import Steps

_NO_SEPARATOR = bytearray()


@dataclass(slots=True)
class Writer:
    """Who produces, and how. The defaults are those of the broker itself."""

    acks: int
    authorizer: Authorizer | None = None
    transactional_id: str | None = None
    supports_zstd: bool = True
    has_epoch_per_transaction: bool = False  # KIP-890, from Produce v12.
    # Raises `ApiError` unless the partition is in the batch's transaction.
    verify_transaction: Callable[[Partition, BatchHeader], None] | None = None


class WriteDeniedError(Exception):
    """Its arguments are the type and the name of the resource. The caller audits the denial."""


@dataclass(slots=True)
class PendingAppend:
    """One producer's consecutive batches for one partition. Only the functions below make one."""

    sent: BatchHeader  # The first batch's header, before validation changed it.
    records: memoryview
    headers: list[BatchHeader]
    checks: Sequence[BatchCheck] = ()
    stamps_time: bool = False
    error: ApiError | None = None  # As in Kafka, errors of the partition's state precede it.
    log_start_offset: int = -1  # For the response. It is set once the writer is admitted.


def validate_ordinary(
    partition: Partition,
    batch: memoryview,
    first: BatchHeader,
    now_ms: int,
    following: Iterable[memoryview] = (),
) -> PendingAppend | None:
    """Returns None if the batch needs `validate_in_steps`. It adds batches from `following` for as
    long as every check of the first batch holds for them too."""
    config = partition.log.config
    if partition.batch_checks or not is_ordinary(batch, first, config, now_ms):
        return None
    headers = [first]
    # Each transactional batch is verified by itself, and each batch is an event of its own.
    if following and not (first.attributes & TRANSACTIONAL or APPEND in partition.bus.wanted):
        _, _, _, _, _, flags, _, _, _, producer, epoch, sequence, _ = first
        batches = [batch]
        for records in following:
            header = read_header(records)
            sequence += headers[-1].record_count
            if header.attributes != flags or header.producer_id != producer:
                break
            if producer >= 0 and (header.producer_epoch, header.base_sequence) != (epoch, sequence):
                break
            if not is_ordinary(records, header, config, now_ms):
                break
            batches.append(records)
            headers.append(header)
        if len(batches) > 1:
            batch = memoryview(_NO_SEPARATOR.join(batches))
    return PendingAppend(first, batch, headers)


def validate_in_steps(
    partition: Partition, batch: memoryview, sent: BatchHeader, now_ms: int
) -> Steps[PendingAppend]:
    config, checks = partition.log.config, partition.batch_checks
    body_checks = [check.check_records for check in checks]
    try:
        batch, header = yield from validate(batch, sent, config, now_ms, body_checks)
    except ApiError as error:
        # The traceback's frames hold the decompressed records.
        return PendingAppend(sent, batch, [sent], error=error.with_traceback(None))
    return PendingAppend(sent, batch, [header], checks, config.stamps_time)
