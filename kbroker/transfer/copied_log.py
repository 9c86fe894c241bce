"""Appends a source's batches to a partition, keeping their offsets as a follower does."""

from kbroker.protocol.batch import split_batches
from kbroker.replication.follower_append import append_copy, skip_to
from kbroker.replication.partition import Partition
from kbroker.transfer.contents import TransferError


def append_batches(partition: Partition, batches: bytes, start: int) -> int:
    """Skips the batches that the log already has. Returns the bytes added."""
    log, added = partition.log, 0
    for header, batch in split_batches(memoryview(bytearray(batches))):
        if header.last_offset < log.end_offset:
            continue
        if header.base_offset < log.end_offset:
            raise TransferError(
                f"{partition.topic}-{partition.index} differs from its source at offset "
                f"{log.end_offset}; copy into an empty folder"
            )
        _begin(partition, header.base_offset, start)
        # The source's epochs are kept, or a consumer that stays would suspect a truncation.
        append_copy(partition.storage, batch, header)
        added += header.size
    return added


def set_bounds(partition: Partition, start: int, end: int) -> None:
    _begin(partition, end, start)
    skip_to(partition.storage, end)
    if start > partition.log.start_offset:
        partition.delete_before(start)


def _begin(partition: Partition, offset: int, start: int) -> None:
    if not partition.log.end_offset and (first := min(start, offset)):
        partition.log.begin_at(first)
