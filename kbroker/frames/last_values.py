"""Finds the last record of each key, with the records and their keys on disk.

Within a partition, the highest offset is the last. A key lies in several partitions if their number
or the partitioner has changed. Offsets say nothing across partitions, so there the latest time
decides between the partitions' last records, and then the highest partition.
"""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.frames.spool import Spool

IDENTITY = "identity"
MAX_INDEX_BYTES = 8 * 1024 * 1024  # Grouping takes several times as much.
_BUCKET_BITS = 4
_MAX_SPLITS = 8


def last_values(
    chunks: Iterable[pa.RecordBatch], folder: str | None
) -> Generator[pa.RecordBatch, None, None]:
    """Takes and gives raw records, in the order of partitions and offsets. Their further column
    `IDENTITY` tells which keys are the same. A key whose last record is a tombstone is left out.
    Records without a key are all kept."""
    with Spool(folder) as records, Spool(folder) as index:
        count = 0
        for chunk in chunks:
            last = _last_rows(chunk, [IDENTITY, "partition"])
            keyless = pc.indices_nonzero(chunk[IDENTITY].is_null()).cast(pa.int64())
            chunk = chunk.take(pc.unique(pa.concat_arrays([last, keyless])).sort())
            entries = {
                "key": chunk[IDENTITY],
                "partition": chunk["partition"],
                "time": chunk["timestamp"].cast(pa.int64()).fill_null(-1),
                "has_value": chunk["value"].is_valid(),
                "row": pa.arange(count, count + len(chunk)),
            }
            records.append(chunk)
            index.append(pa.record_batch(entries).filter(chunk[IDENTITY].is_valid()))
            count += len(chunk)
        bits = bytearray(count // 8 + 1)
        for rows in _current_rows(index, folder, 0):
            for row in rows.to_pylist():
                bits[row >> 3] |= 1 << (row & 7)
        is_current = pa.Array.from_buffers(pa.bool_(), count, [None, pa.py_buffer(bits)])
        for chunk in records:
            kept = chunk.filter(pc.or_(is_current[: len(chunk)], chunk[IDENTITY].is_null()))
            is_current = is_current[len(chunk) :]
            if len(kept):
                yield kept


def _current_rows(index: Spool, folder: str | None, splits: int) -> Iterator[pa.Array]:
    """An index that is too large for memory is split by its keys' hashes."""
    if not index.size:
        return
    if index.size <= MAX_INDEX_BYTES or splits == _MAX_SPLITS:
        entries = pa.concat_batches(list(index))
        entries = entries.take(_last_rows(entries, ["key", "partition"]))
        entries = entries.sort_by([("time", "ascending"), ("partition", "ascending")])
        entries = entries.take(_last_rows(entries, ["key"]))
        yield entries["row"].filter(entries["has_value"])
        return
    with ExitStack() as stack:
        buckets = [stack.enter_context(Spool(folder)) for _ in range(1 << _BUCKET_BITS)]
        for entries in _joined(index):
            hashes = pa.array(map(hash, entries["key"].to_pylist()), pa.int64())
            numbers = pc.bit_wise_and(
                pc.shift_right(hashes, splits * _BUCKET_BITS), len(buckets) - 1
            )
            for number, bucket in enumerate(buckets):
                bucket.append(entries.filter(pc.equal(numbers, number)))
        for bucket in buckets:
            yield from _current_rows(bucket, folder, splits + 1)


def _joined(index: Spool) -> Iterator[pa.RecordBatch]:
    """Without this, each split would leave more and smaller batches."""
    batches, size = [], 0
    for batch in index:
        batches.append(batch)
        if (size := size + batch.nbytes) >= MAX_INDEX_BYTES:
            yield pa.concat_batches(batches)
            batches, size = [], 0
    if batches:
        yield pa.concat_batches(batches)


def _last_rows(batch: pa.RecordBatch, keys: list[str]) -> pa.Array:
    numbered = pa.table(batch.select(keys)).append_column("n", pa.arange(0, len(batch)))
    groups = numbered.group_by(keys, use_threads=False).aggregate([("n", "max")])
    return groups["n_max"].combine_chunks()
