"""Turns fetched batches into Arrow record batches of `RAW_SCHEMA`."""

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.client.consumer import FetchedBatch
from kbroker.columns.raw import RAW_SCHEMA
from kbroker.frames.record_buffers import NO_TIMESTAMP_US, Integers, Pairs, RecordBuffers
from kbroker.protocol.batch import HEADER_BYTES
from kbroker.protocol.compression import decompress
from kbroker.protocol.errors import ApiError
from kbroker.protocol.records import scanner_of


class RawRecords:
    """Collects the records of one topic whose times, in milliseconds, lie in `times`."""

    def __init__(self, topic: str, times: range) -> None:
        self._topic, self._times = topic, times
        self._buffers = RecordBuffers(times.start, times.stop - 1)
        self._ends: dict[int, int] = {}  # For each partition, the row behind its last.

    def __len__(self) -> int:
        return self._buffers.records.count

    @property
    def size(self) -> int:
        return self._buffers.size

    def add(self, batch: FetchedBatch) -> None:
        """A partition's batches must follow each other."""
        header, wanted = batch.header, batch.wanted
        try:
            scanner = scanner_of(header, decompress(header.codec, batch.data[HEADER_BYTES:]))
            self._buffers.add(scanner, header.base_offset, wanted.start, wanted.stop)
        except ApiError as error:
            raise batch.unreadable(error) from None
        self._ends[batch.key[1]] = len(self)

    def take(self) -> pa.RecordBatch:
        """Returns all that was added, and starts afresh."""
        count, buffers, ends = len(self), self._buffers, self._ends
        self._buffers, self._ends = RecordBuffers(self._times.start, self._times.stop - 1), {}
        bodies = pa.py_buffer(b"".join(buffers.bodies))
        names, header_values = _keys_and_values(buffers.headers, bodies)
        headers_type = RAW_SCHEMA.field("headers").type
        headers = pa.StructArray.from_arrays(
            [_as_text(names), header_values], fields=list(headers_type.value_type)
        )
        header_bounds = _array(buffers.header_bounds, pa.int32(), count + 1)
        times = _array(buffers.timestamps_us, pa.int64(), count)
        starts = [0, *ends.values()]
        partitions = [
            pa.repeat(pa.scalar(index, pa.int32()), end - start)
            for (index, end), start in zip(ends.items(), starts, strict=False)
        ]
        columns = [
            pa.repeat(self._topic, count),
            pa.concat_arrays(partitions),
            _array(buffers.offsets, pa.int64(), count),
            pc.if_else(pc.equal(times, NO_TIMESTAMP_US), None, times),
            *_keys_and_values(buffers.records, bodies),
            pa.ListArray.from_arrays(header_bounds, headers, headers_type),
        ]
        return pa.record_batch(columns, schema=RAW_SCHEMA)


def _array(integers: Integers, kind: pa.DataType, count: int) -> pa.Array:
    return pa.Array.from_buffers(kind, count, [None, pa.py_buffer(integers.data)])


def _keys_and_values(pairs: Pairs, bodies: pa.Buffer) -> tuple[pa.Array, pa.Array]:
    pairs.finish()
    buffers = [pa.py_buffer(pairs.validity.data), pa.py_buffer(pairs.bounds.data), bodies]
    pieces = pa.Array.from_buffers(pa.binary(), 4 * pairs.count, buffers)
    return pieces.take(pa.arange(1, len(pieces), 4)), pieces.take(pa.arange(3, len(pieces), 4))


def _as_text(names: pa.Array) -> pa.Array:
    try:
        return names.cast(pa.string())
    except pa.ArrowInvalid:  # Java's client reads such a name in the same way.
        return pa.array([each.decode(errors="replace") for each in names.to_pylist()], pa.string())
