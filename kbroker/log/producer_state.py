"""Producer state (KIP-98): stores each batch once and in order, and tracks open transactions."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kbroker.log.batch_metadata import SEQUENCE_MODULUS, BatchMetadata, metadata_of
from kbroker.log.transaction_index import AbortedTransaction
from kbroker.protocol.batch import CONTROL, NO_TIMESTAMP, TRANSACTIONAL, BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.markers import EndTransactionMarker, read_marker
from kbroker.system.clock import Clock
from kbroker.system.steps import Steps

# Clients keep at most this many batches in flight, so any resend is among them.
REMEMBERED_BATCHES = 5
_MAX_REFUSED_SEQUENCES = 1000
# After this long, no batch that was in flight with a producer's last one is still on its way.
_IN_FLIGHT_MS = 300_000


class _RefusedSequence(NamedTuple):
    epoch: int
    sequence: int
    refused_ms: int


@dataclass(slots=True)
class ProducerStateEntry:
    epoch: int
    written_ms: int = 0  # When this replica stored its last batch, by the broker's clock.
    last_timestamp: int = NO_TIMESTAMP  # That batch's own time, which the client chose.
    may_lack_batches: bool = False  # Whether compaction may have removed later ones than `batches`.
    coordinator_epoch: int = -1
    last_marker_offset: int = -1  # Of this run only.
    # This epoch's last batches. There are none if a marker began the epoch.
    batches: deque[BatchMetadata] = field(default_factory=lambda: deque(maxlen=REMEMBERED_BATCHES))

    @property
    def last_sequence(self) -> int:
        return self.batches[-1].last_sequence if self.batches else -1


class ProducerStateManager:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.by_id: dict[int, ProducerStateEntry] = {}
        # Each open transaction's first offset, by producer id, the oldest first.
        self.open_transactions: dict[int, int] = {}
        # The marker's offset and the first offset of transactions whose marker is uncommitted.
        self._ending: deque[tuple[int, int]] = deque()
        # The lowest sequence that a producer unknown here was refused at, by its id.
        self._refused_sequences: dict[int, _RefusedSequence] = {}
        self._frozen: dict[int, ProducerStateEntry] = {}

    @contextmanager
    def frozen(self) -> Iterator[dict[int, ProducerStateEntry]]:
        """Gives `by_id` as it is now, for a reader that pauses while batches are appended."""
        assert not self._frozen
        self._frozen = self.by_id.copy()
        try:
            yield self._frozen
        finally:
            self._frozen = {}

    def is_in_transaction(self, producer_id: int, epoch: int) -> bool:
        return producer_id in self.open_transactions and self.by_id[producer_id].epoch == epoch

    def last_stable_offset(self, high_watermark: int) -> int:
        """Returns the offset below which every transaction's outcome is known and committed."""
        if not self.open_transactions and not self._ending:
            return high_watermark
        self.forget_endings(high_watermark)
        oldest_open = next(iter(self.open_transactions.values()), high_watermark)
        return min(high_watermark, oldest_open, *(first for _, first in self._ending))

    def forget_endings(self, committed_below: int) -> None:
        while self._ending and self._ending[0][0] < committed_below:
            self._ending.popleft()

    def knows_sequence_of(self, producer_id: int) -> bool:
        producer = self.by_id.get(producer_id)
        return producer is not None and not producer.may_lack_batches

    def find_duplicate(self, header: BatchHeader) -> BatchMetadata | None:
        """Returns the original of a resent batch. Refuses one that is out of order or fenced."""
        producer = self.by_id.get(header.producer_id)
        if producer is None:
            self.check_first(header)
            return None
        if header.producer_epoch != producer.epoch:
            self.check_epoch(header.producer_id, header.producer_epoch)
            expected = 0
        else:
            expected = (producer.last_sequence + 1) % SEQUENCE_MODULUS
            if header.base_sequence != expected:
                sequences = header.base_sequence, _last_sequence(header)
                for batch in producer.batches:
                    if (batch.first_sequence, batch.last_sequence) == sequences:
                        return batch
                if producer.epoch < 0:  # Kafka checks no order without an epoch.
                    return None
                if producer.may_lack_batches and is_later(header.base_sequence, expected):
                    return None
        if header.base_sequence != expected:
            raise _out_of_order(header, expected)
        if header.producer_id in self.open_transactions and not header.attributes & TRANSACTIONAL:
            message = f"Producer {header.producer_id} wrote outside its open transaction."
            raise ApiError(Error.INVALID_TXN_STATE, message)
        return None

    def note_refused(self, header: BatchHeader) -> None:
        """Notes a batch that its coordinator or a full disk refused, and that may be sent again."""
        producer_id, epoch = header.producer_id, header.producer_epoch
        earlier = self._refused_sequences.get(producer_id)
        if producer_id in self.by_id or (earlier and earlier.epoch > epoch):
            return
        sequence = self._first_sequence(header)
        self._refused_sequences[producer_id] = _RefusedSequence(
            epoch, sequence, self.clock.now_ms()
        )
        if len(self._refused_sequences) > _MAX_REFUSED_SEQUENCES:
            del self._refused_sequences[next(iter(self._refused_sequences))]

    def check_first(self, header: BatchHeader, *, starts_at_zero: bool = False) -> None:
        """An unknown producer's batch must not overtake one of its own, which would be lost."""
        if header.producer_id in self.by_id:
            return
        first = 0 if starts_at_zero else self._first_sequence(header)
        if header.base_sequence != first:
            raise _out_of_order(header, first)

    def _first_sequence(self, header: BatchHeader) -> int:
        """Returns the batch's own sequence, unless an earlier batch of its epoch was refused."""
        earlier, sequence = self._refused_sequences.get(header.producer_id), header.base_sequence
        if earlier is None or earlier.epoch != header.producer_epoch:
            return sequence
        return earlier.sequence if is_later(sequence, earlier.sequence) else sequence

    def check_epoch(self, producer_id: int, epoch: int) -> None:
        producer = self.by_id.get(producer_id)
        if producer and epoch < producer.epoch:
            message = f"Producer {producer_id} sent epoch {epoch}, and is at {producer.epoch}."
            raise ApiError(Error.INVALID_PRODUCER_EPOCH, message)

    def check_marker(self, marker: EndTransactionMarker) -> None:
        self.check_epoch(marker.producer_id, marker.producer_epoch)
        producer = self.by_id.get(marker.producer_id)
        if producer and marker.coordinator_epoch < producer.coordinator_epoch:
            raise ApiError(Error.TRANSACTION_COORDINATOR_FENCED)

    def note(self, header: BatchHeader, base_offset: int) -> None:
        self.note_run(header, (metadata_of(header, base_offset),), base_offset)

    def note_run(self, first: BatchHeader, run: Iterable[BatchMetadata], offset: int) -> None:
        """Notes one producer's consecutive batches, which are stored from `offset` on."""
        producer = self.at_epoch(first.producer_id, first.producer_epoch)
        if first.attributes & TRANSACTIONAL:
            self.open_transactions.setdefault(first.producer_id, offset)
        producer.batches.extend(run)
        producer.last_timestamp = producer.batches[-1].timestamp

    def end_transaction(
        self, marker: EndTransactionMarker, offset: int, timestamp: int
    ) -> AbortedTransaction | None:
        """Returns the entry for the abort index, if the marker hides any records."""
        producer = self.at_epoch(marker.producer_id, marker.producer_epoch)
        producer.last_timestamp, producer.coordinator_epoch = timestamp, marker.coordinator_epoch
        producer.last_marker_offset = offset
        first_offset = self.open_transactions.pop(marker.producer_id, None)
        if first_offset is None:
            return None
        self._ending.append((offset, first_offset))
        if marker.is_commit:
            return None
        last_stable_offset = next(iter(self.open_transactions.values()), offset + 1)
        return AbortedTransaction(marker.producer_id, first_offset, offset, last_stable_offset)

    def replay(self, header: BatchHeader, read: Callable[[], bytes]) -> None:
        """Applies a stored batch, without indexing an abort. Only a marker's bytes are read."""
        if header.attributes & CONTROL:
            self.end_transaction(read_marker(read()), header.base_offset, header.max_timestamp)
            self.forget_endings(header.base_offset + 1)
        elif header.producer_id >= 0:
            self.note(header, header.base_offset)

    def at_epoch(self, producer_id: int, epoch: int) -> ProducerStateEntry:
        """Every change of a producer begins here."""
        producer = self.by_id.get(producer_id)
        if self._frozen and producer and self._frozen.get(producer_id) is producer:
            self._frozen[producer_id] = replace(producer, batches=producer.batches.copy())
        if producer is None:
            producer = self.by_id[producer_id] = ProducerStateEntry(epoch)
            self._refused_sequences.pop(producer_id, None)
        elif producer.epoch != epoch:
            producer.epoch = epoch
            producer.batches.clear()
        producer.written_ms, producer.may_lack_batches = self.clock.now_ms(), False
        return producer

    def expire(self, through_ms: int, *, is_compacted: bool = False) -> Steps[None]:
        """Forgets the producers that have neither written nor been refused since that time."""
        self._refused_sequences = {
            key: each
            for key, each in self._refused_sequences.items()
            if each.refused_ms > through_ms
        }
        settled_ms = self.clock.now_ms() - _IN_FLIGHT_MS
        for producer_id in list(self.by_id):
            producer = self.by_id[producer_id]
            if producer_id in self.open_transactions:
                pass
            elif producer.written_ms <= through_ms:
                del self.by_id[producer_id]
            elif is_compacted and producer.written_ms <= settled_ms:
                # This replica may have copied the log after its leader forgot the producer and
                # compacted its last batch away. The producer's next sequence is then unknown.
                producer.may_lack_batches = producer.last_timestamp <= through_ms
            yield None


def is_later(sequence: int, other: int) -> bool:
    """Sequences wrap around."""
    return 0 < (sequence - other) % SEQUENCE_MODULUS < SEQUENCE_MODULUS // 2


def _out_of_order(header: BatchHeader, expected: int) -> ApiError:
    return ApiError(
        Error.OUT_OF_ORDER_SEQUENCE_NUMBER,
        f"Producer {header.producer_id} sent sequence {header.base_sequence} "
        f"where {expected} comes next.",
    )


def _last_sequence(header: BatchHeader) -> int:
    return (header.base_sequence + header.last_offset_delta) % SEQUENCE_MODULUS
