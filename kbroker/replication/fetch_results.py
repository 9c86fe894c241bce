"""Applies a leader's fetch response for one partition to the follower's log."""

from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from kbroker.log.batch_metadata import BatchMetadata, metadata_of
from kbroker.log.compaction_marks import CompactionMarks
from kbroker.log.durable_log import DurableLog
from kbroker.log.leader_epochs import UNKNOWN
from kbroker.log.segment_swap import raise_marks
from kbroker.protocol.batch import (
    CONTROL,
    HEADER_BYTES,
    LOG_OVERHEAD_BYTES,
    MAGIC,
    BatchHeader,
    checksum,
    read_header,
    split_batches,
)
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.fetch import FetchedPartition
from kbroker.replication.follower_append import append_copy, skip_to
from kbroker.replication.partition import Partition
from kbroker.replication.partition_role import Role
from kbroker.system.steps import Steps

MAX_RUN_BATCHES = 32
_IN_MEMORY = bytes, memoryview
_MAX_RUN_BYTES = 256 * 1024
_SHARED_IN_RUN = attrgetter("magic", "leader_epoch", "attributes", "producer_id", "producer_epoch")


class BadBatchError(Exception):
    """The leader sent a batch that cannot be appended. The batches before it were kept."""


class Truncation(NamedTuple):
    """The follower's log must end at `offset`. Or, with `restarts`, begin there and be empty."""

    offset: int
    restarts: bool = False
    batches: bytes | memoryview = b""  # What a log that restarts begins with.


def apply_fetched(partition: Partition, fetched: FetchedPartition) -> Steps[Truncation | None]:
    """Gives up if the replica's role or leader epoch changes during a pause."""
    log, role = partition.log, _role_of(partition)
    if fetched.error_code:  # The logs do not overlap.
        return Truncation(max(0, fetched.log_start_offset), restarts=True)
    if (diverging := fetched.diverging_epoch).epoch != UNKNOWN:
        # If this log lacks that epoch, the next fetch asks about the one before.
        _, own_end = log.epochs.end_of(diverging.epoch, log.end_offset)
        return Truncation(
            min(diverging.end_offset, log.end_offset if own_end == UNKNOWN else own_end)
        )
    is_empty_and_behind = log.start_offset == log.end_offset < fetched.high_watermark
    if is_empty_and_behind and log.producers.open_transactions:
        # The leader takes an empty log for a new one, which needs no marker that is gone.
        return Truncation(log.start_offset, restarts=True)
    records = fetched.records or b""
    assert isinstance(records, _IN_MEMORY)
    if records and (truncation := (yield from append_batches(partition, records))):
        return truncation
    if log.is_retired or _role_of(partition) != role:
        return None
    partition.set_high_watermark(max(partition.high_watermark, fetched.high_watermark))
    if fetched.log_start_offset > log.start_offset:
        partition.adopt_start_offset(fetched.log_start_offset)
    return None


def marks_for(partition: Partition, fetched: FetchedPartition) -> Steps[CompactionMarks | None]:
    """Returns the marks that the log needs before it takes these records, if they are compacted.
    A gap does not show what it held or what replaced that, only that both were committed."""
    log, records = partition.log, fetched.records
    next_offset, last_gap_end = log.end_offset, 0
    if not (records and (log.config.is_compacted or next_offset < fetched.high_watermark)):
        return None
    assert isinstance(records, _IN_MEMORY)
    for header, batch in split_batches(memoryview(records)):
        has_gap = (
            header.base_offset > next_offset or header.record_count <= header.last_offset_delta
        )
        if has_gap and checksum(batch) == header.crc:
            last_gap_end = header.last_offset + 1
        next_offset = header.last_offset + 1
        yield None
    offset = max(last_gap_end, fetched.high_watermark)
    return CompactionMarks(offset, offset) if last_gap_end else None


async def inherit_marks(storage: DurableLog, marks: CompactionMarks) -> None:
    """A failure takes the log offline."""
    async with storage.maintenance_lock:
        if storage.is_offline:
            return
        try:
            if not storage.log.segments:
                storage.log.roll()  # This makes the folder.
            await raise_marks(storage.log, marks)
        except OSError as error:
            storage.fail(error)


def append_batches(partition: Partition, records: bytes | memoryview) -> Steps[Truncation | None]:
    log, storage, role = partition.log, partition.storage, _role_of(partition)
    with suppress(ApiError):  # The log is then offline, and has said so.
        data, start = memoryview(bytearray(records)), 0
        while len(data) - start >= HEADER_BYTES:
            header = read_header(data, start)
            end = start + header.length + LOG_OVERHEAD_BYTES
            if not start + HEADER_BYTES <= end <= len(data):
                break  # A fetch may end in a part of a batch.
            if storage.is_offline or _role_of(partition) != role:
                break
            batch = data[start:end]
            if header.magic != MAGIC or checksum(batch) != header.crc:
                raise BadBatchError(f"the batch after offset {log.end_offset} fails its CRC")
            is_in_order = log.epochs.latest <= header.leader_epoch or header.leader_epoch < 0
            if header.leader_epoch > partition.leader_epoch or not is_in_order:
                raise BadBatchError(f"the batch at offset {header.base_offset} has a wrong epoch")
            if header.base_offset == log.end_offset and end < len(data):
                run, end = _run_from(data, header, end)
                append_copy(storage, data[start:end], header, run)
            elif header.base_offset >= log.end_offset:
                append_copy(storage, batch, header)
            elif not header.record_count and header.producer_id < 0:
                skip_to(storage, header.last_offset + 1)  # The leader's own filler.
            elif log.start_offset == log.end_offset:  # The leader's log starts inside a batch.
                return Truncation(header.base_offset, restarts=True, batches=records)
            else:
                raise BadBatchError(f"the batch at offset {header.base_offset} is here already")
            start = end
            yield None
    return None


def _run_from(data: memoryview, first: BatchHeader, start: int) -> tuple[list[BatchMetadata], int]:
    """Returns `first`, which ends at `start`, with the sound batches behind it that can share its
    write, and where they end. They are one producer's, with no gap and no marker."""
    run = [metadata_of(first)]
    if first.attributes & CONTROL or first.record_count != first.last_offset_delta + 1:
        return run, start
    shared, offset = _SHARED_IN_RUN(first), first.base_offset + first.record_count
    limit = min(len(data), start + _MAX_RUN_BYTES)
    while limit - start >= HEADER_BYTES and len(run) < MAX_RUN_BATCHES:
        header = read_header(data, start)
        end, count = start + header.length + LOG_OVERHEAD_BYTES, header.record_count
        if not (
            start + HEADER_BYTES <= end <= limit
            and header.base_offset == offset
            and 0 < count == header.last_offset_delta + 1
            and _SHARED_IN_RUN(header) == shared
            and checksum(data[start:end]) == header.crc
        ):
            break
        run.append(metadata_of(header))
        start, offset = end, offset + count
    return run, start


def _role_of(partition: Partition) -> tuple[Role, int]:
    return partition.role, partition.leader_epoch
