"""Appends another log's batches at their own offsets, for a follower or an import."""

from kbroker.log.batch_metadata import BatchMetadata
from kbroker.log.durable_log import DurableLog
from kbroker.log.segment import MAX_RELATIVE_OFFSET
from kbroker.protocol.batch import BatchHeader, read_header, seal


def append_copy(
    storage: DurableLog,
    batch: memoryview,
    header: BatchHeader,
    run: list[BatchMetadata] | None = None,
) -> None:
    """The batch must not begin before the log's end. It keeps its epoch, and any gap before it.
    One without a gap may begin a `run`, as in `Log.append`."""
    log = storage.log
    # A gap belongs to the epoch of what follows it. In the epoch before, it would let a follower
    # keep records that it had there and that the cluster has dropped.
    if 0 <= header.leader_epoch != log.epochs.latest:
        log.epochs.begin(header.leader_epoch, log.end_offset)
    if header.base_offset == log.end_offset:
        storage.append(batch, header, run)
    else:
        storage.append_after_gap(batch, header)


def skip_to(storage: DurableLog, offset: int) -> None:
    """Moves the log's end to `offset` with an empty batch, since a log must end with a batch."""
    if (count := min(offset - storage.log.end_offset, MAX_RELATIVE_OFFSET)) > 0:
        filler = seal(BatchHeader(offset - count, last_offset_delta=count - 1), b"")
        append_copy(storage, filler, read_header(filler))
