"""Producer state in Kafka's `.snapshot` format.

Kafka writes one entry per producer. Here there is one per remembered batch, oldest first, so
that a resend of any batch in flight is recognised after a restart. Before them comes an entry
without a batch, whose time is when the producer last wrote by the broker's clock. Kafka and
release 0.1.0 take a producer's time from its last entry, so that first one misleads neither.
"""

import struct
from operator import itemgetter

from kbroker.log.batch_metadata import SEQUENCE_MODULUS, BatchMetadata
from kbroker.log.producer_state import ProducerStateManager
from kbroker.protocol.crc import crc32c
from kbroker.system.clock import Clock
from kbroker.system.steps import Steps

_VERSION = 1
_HEADER = struct.Struct(">hI")
_COUNT = struct.Struct(">i")
# id, epoch, last sequence, last offset, offset delta, timestamp, coordinator epoch, and the
# first offset of the open transaction
_ENTRY = struct.Struct(">qhiqiqiq")
_NO_BATCH = -1, -1, 0  # As a last sequence, a last offset and an offset delta.


def encode_snapshot(producers: ProducerStateManager) -> Steps[bytes]:
    """Encodes the state as of the first step, whatever is appended during the pauses."""
    start = _HEADER.size + _COUNT.size
    content, open_transactions = bytearray(start), producers.open_transactions.copy()
    with producers.frozen() as by_id:
        for producer_id, producer in by_id.items():
            entries = [
                (each.last_sequence, each.last_offset, each.record_count - 1, each.timestamp)
                for each in producer.batches
            ]
            # The last entry has the time of whatever came last, which may be a marker.
            last = entries.pop()[:3] if entries else _NO_BATCH
            front = producer_id, producer.epoch
            back = producer.coordinator_epoch, open_transactions.get(producer_id, -1)
            content += _ENTRY.pack(*front, *_NO_BATCH, producer.written_ms, *back)
            for entry in entries:
                content += _ENTRY.pack(*front, *entry, *back)
            content += _ENTRY.pack(*front, *last, producer.last_timestamp, *back)
            yield None
    _COUNT.pack_into(content, _HEADER.size, (len(content) - start) // _ENTRY.size)
    _HEADER.pack_into(content, 0, _VERSION, crc32c(memoryview(content)[_HEADER.size :]))
    yield None
    return bytes(content)


def decode_snapshot(data: bytes, clock: Clock) -> Steps[ProducerStateManager | None]:
    """Returns None if the file is damaged. A producer without a write time counts from now."""
    body = memoryview(data)[_HEADER.size :]
    if len(body) % _ENTRY.size != _COUNT.size or not data.startswith(
        _HEADER.pack(_VERSION, crc32c(body))
    ):
        return None
    producers = ProducerStateManager(clock)
    first_offsets = {}
    written_ms = None
    for entry in _ENTRY.iter_unpack(body[_COUNT.size :]):
        producer_id, epoch, last_sequence, last_offset, delta, timestamp = entry[:6]
        is_first = producer_id not in producers.by_id
        producer = producers.at_epoch(producer_id, epoch)
        if is_first:  # If no other entry follows, this one's time is a marker's.
            written_ms = timestamp if last_offset < 0 else None
        elif written_ms is not None:  # The clock may have been set back since.
            producer.written_ms = min(written_ms, producer.written_ms)
        producer.last_timestamp = timestamp
        producer.coordinator_epoch, first_offset = entry[6:]
        if first_offset >= 0:
            first_offsets[producer_id] = first_offset
        if last_offset >= 0:
            first_sequence = (last_sequence - delta) % SEQUENCE_MODULUS
            producer.batches.append(
                BatchMetadata(first_sequence, delta + 1, timestamp, 0, last_offset - delta)
            )
        yield None
    producers.open_transactions = dict(sorted(first_offsets.items(), key=itemgetter(1)))
    return producers
