"""The first half of a produce: validating the records. `ReplicaManager.append` is the second."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from kbroker.log.batch_metadata import BatchMetadata, metadata_of
from kbroker.log.batch_run import BatchRun
from kbroker.log.validation import validate
from kbroker.observe.event_bus import APPEND
from kbroker.protocol.batch import BatchHeader
from kbroker.protocol.errors import ApiError
from kbroker.replication.hooks import BatchCheck
from kbroker.replication.partition import Partition
from kbroker.security.authorizer import Authorizer
from kbroker.system.steps import Steps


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
    """One producer's consecutive batches for one partition, from a `BatchRun` or `validate`."""

    sent: BatchHeader  # The first batch's header, before validation changed it.
    records: memoryview
    header: BatchHeader  # The same header, as it is to be stored.
    run: list[BatchMetadata]
    checks: Sequence[BatchCheck] = ()
    stamps_time: bool = False
    error: ApiError | None = None  # As in Kafka, errors of the partition's state precede it.
    log_start_offset: int = -1  # For the response. It is set once the writer is admitted.


def validate_ordinary(
    partition: Partition,
    batch: bytes | memoryview,
    now_ms: int,
    following: Iterable[memoryview] = (),
) -> PendingAppend | None:
    """Returns None if the batch needs `validate_in_steps`. It adds batches from `following` for as
    long as every check of the first batch holds for them too."""
    run = BatchRun(partition.log.config, False, partition.quick_check)
    if (partition.batch_checks and not partition.quick_check) or not run.add(batch, now_ms):
        return None
    if following and APPEND not in partition.bus.wanted:  # Each batch is an event of its own.
        for records in following:
            if not run.add(records, now_ms):
                break
    return PendingAppend(run.header, run.joined(), run.header, run.metadata)


def validate_in_steps(
    partition: Partition, batch: memoryview, sent: BatchHeader, now_ms: int
) -> Steps[PendingAppend]:
    config, checks = partition.log.config, partition.batch_checks
    body_checks = [check.check_records for check in checks]
    try:
        batch, header = yield from validate(batch, sent, config, now_ms, body_checks)
    except ApiError as error:
        # The traceback's frames hold the decompressed records.
        error = error.with_traceback(None)
        return PendingAppend(sent, batch, sent, [metadata_of(sent)], error=error)
    return PendingAppend(sent, batch, header, [metadata_of(header)], checks, config.stamps_time)
