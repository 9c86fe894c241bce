"""Transaction markers (KIP-98): the control batch that ends a transaction in a partition."""

import struct
from typing import NamedTuple

from kbroker.protocol.batch import CONTROL, TRANSACTIONAL, BatchHeader, read_header
from kbroker.protocol.records import Record, build_batch, read_records

_VERSION = 0
_KEY = struct.Struct(">hh")  # version, and 0 for abort or 1 for commit
_VALUE = struct.Struct(">hi")  # version, coordinator epoch


class EndTransactionMarker(NamedTuple):
    producer_id: int
    producer_epoch: int
    is_commit: bool
    coordinator_epoch: int

    def to_batch(self, now_ms: int) -> memoryview:
        key, value = (
            _KEY.pack(_VERSION, self.is_commit),
            _VALUE.pack(_VERSION, self.coordinator_epoch),
        )
        return build_batch(
            [Record(key, value, now_ms)],
            attributes=CONTROL | TRANSACTIONAL,
            producer_id=self.producer_id,
            producer_epoch=self.producer_epoch,
        )


def read_marker(batch: bytes | memoryview) -> EndTransactionMarker:
    """A marker that compaction emptied reads as a commit: its transaction has no record left."""
    header = read_header(batch)
    for record in read_records(batch):
        return marker_in(header, record)
    return EndTransactionMarker(header.producer_id, header.producer_epoch, True, -1)


def marker_in(header: BatchHeader, record: Record) -> EndTransactionMarker:
    _, is_commit = _KEY.unpack_from(record.key or b"")
    _, coordinator_epoch = _VALUE.unpack_from(record.value or b"")
    return EndTransactionMarker(
        header.producer_id, header.producer_epoch, bool(is_commit), coordinator_epoch
    )
