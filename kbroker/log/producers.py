"""What a partition remembers of producers: to store each batch once and in order, and to know
which transactions are open."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kbroker.log.abort_index import Aborted
from kbroker.protocol.batch import CONTROL, NO_TIMESTAMP, TRANSACTIONAL, BatchHeader
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.markers import Marker, read_marker
from kbroker.system.steps import Steps

# Clients keep at most this many batches in flight, so any resend is among them.
REMEMBERED_BATCHES = 5
SEQUENCE_MODULUS = 2**31
_MAX_TURNED_AWAY = 1000


class StoredBatch(NamedTuple):
    first_sequence: int
    last_sequence: int
    base_offset: int
    last_offset: int
    timestamp: int


@dataclass(slots=True)
class Producer:
    epoch: int
    last_timestamp: int = NO_TIMESTAMP
    coordinator_epoch: int = -1
    last_marker_offset: int = -1  # Of this run only.
    # Those of this epoch. There are none if a marker began it.
    batches: deque[StoredBatch] = field(default_factory=lambda: deque(maxlen=REMEMBERED_BATCHES))

    @property
    def last_sequence(self) -> int:
        return self.batches[-1].last_sequence if self.batches else -1


class Producers:
    def __init__(self) -> None:
        self.by_id: dict[int, Producer] = {}
        # Each open transaction's first offset, by producer id, the oldest first.
        self.open_transactions: dict[int, int] = {}
        # The marker's offset and the first offset of those whose marker is not yet committed.
        self._ending: deque[tuple[int, int]] = deque()
        # The lowest sequence that a producer unknown here was refused at, by its id and epoch.
        self._turned_away: dict[tuple[int, int], int] = {}
        self._frozen: dict[int, Producer] = {}

    @contextmanager
    def frozen(self) -> Iterator[dict[int, Producer]]:
        """`by_id` as it is now, for a reader that pauses while batches are appended."""
        assert not self._frozen
        self._frozen = self.by_id.copy()
        try:
            yield self._frozen
        finally:
            self._frozen = {}

    def is_in_transaction(self, producer_id: int, epoch: int) -> bool:
        return producer_id in self.open_transactions and self.by_id[producer_id].epoch == epoch

    def stable_offset(self, high_watermark: int) -> int:
        """Below it, the outcome of every transaction is known and committed."""
        if not self.open_transactions and not self._ending:
            return high_watermark
        self.forget_endings(high_watermark)
        oldest_open = next(iter(self.open_transactions.values()), high_watermark)
        return min(high_watermark, oldest_open, *(first for _, first in self._ending))

    def forget_endings(self, committed_below: int) -> None:
        while self._ending and self._ending[0][0] < committed_below:
            self._ending.popleft()

    def find_duplicate(self, header: BatchHeader, *, log_is_new: bool) -> StoredBatch | None:
        """Returns the original of a resent batch. Refuses one that is out of order or fenced."""
        producer = self.by_id.get(header.producer_id)
        if producer is None:
            # Any start is fine once state may have expired. In a new log none has, so a later
            # sequence means that the first batch was refused, and would be lost.
            expected = 0 if log_is_new else header.base_sequence
            if self._turned_away:
                key = header.producer_id, header.producer_epoch
                expected = min(expected, self._turned_away.get(key, expected))
        elif header.producer_epoch != producer.epoch:
            self.check_epoch(header.producer_id, header.producer_epoch)
            expected = 0
        else:
            expected = (producer.last_sequence + 1) % SEQUENCE_MODULUS
            if header.base_sequence != expected:
                sequences = header.base_sequence, _last_sequence(header)
                for batch in producer.batches:
                    if batch[:2] == sequences:
                        return batch
                if producer.epoch < 0:  # Kafka checks no order without an epoch.
                    return None
        if header.base_sequence != expected:
            raise RefusalError(
                Error.OUT_OF_ORDER_SEQUENCE_NUMBER,
                f"Producer {header.producer_id} sent sequence {header.base_sequence} "
                f"where {expected} comes next.",
            )
        if header.producer_id in self.open_transactions and not header.attributes & TRANSACTIONAL:
            message = f"Producer {header.producer_id} wrote outside its open transaction."
            raise RefusalError(Error.INVALID_TXN_STATE, message)
        return None

    def note_turned_away(self, header: BatchHeader) -> None:
        """For a batch that its coordinator or a full disk refused. It may be sent again."""
        if header.producer_id not in self.by_id:
            key, sequence = (header.producer_id, header.producer_epoch), header.base_sequence
            self._turned_away[key] = min(sequence, self._turned_away.get(key, sequence))
            if len(self._turned_away) > _MAX_TURNED_AWAY:
                del self._turned_away[next(iter(self._turned_away))]

    def check_first_in_transaction(self, header: BatchHeader, *, starts_at_zero: bool) -> None:
        """An unknown producer's batch must not overtake one of its own, which would be lost."""
        if header.producer_id in self.by_id:
            return
        key, sequence = (header.producer_id, header.producer_epoch), header.base_sequence
        first = 0 if starts_at_zero else self._turned_away.get(key, sequence)
        if sequence > first:
            message = f"Producer {header.producer_id} sent sequence {sequence} before {first}."
            raise RefusalError(Error.OUT_OF_ORDER_SEQUENCE_NUMBER, message)

    def check_epoch(self, producer_id: int, epoch: int) -> None:
        producer = self.by_id.get(producer_id)
        if producer and epoch < producer.epoch:
            message = f"Producer {producer_id} sent epoch {epoch}, and is at {producer.epoch}."
            raise RefusalError(Error.INVALID_PRODUCER_EPOCH, message)

    def check_marker(self, marker: Marker) -> None:
        self.check_epoch(marker.producer_id, marker.producer_epoch)
        producer = self.by_id.get(marker.producer_id)
        if producer and marker.coordinator_epoch < producer.coordinator_epoch:
            raise RefusalError(Error.TRANSACTION_COORDINATOR_FENCED)

    def note(self, header: BatchHeader, base_offset: int) -> None:
        producer = self.at_epoch(header.producer_id, header.producer_epoch)
        producer.last_timestamp = header.max_timestamp
        last_offset = base_offset + header.last_offset_delta
        sequences = header.base_sequence, _last_sequence(header)
        producer.batches.append(
            StoredBatch(*sequences, base_offset, last_offset, header.max_timestamp)
        )
        if header.attributes & TRANSACTIONAL:
            self.open_transactions.setdefault(header.producer_id, base_offset)
            self._turned_away.pop((header.producer_id, header.producer_epoch), None)

    def end_transaction(self, marker: Marker, offset: int, timestamp: int) -> Aborted | None:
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
        stable_offset = next(iter(self.open_transactions.values()), offset + 1)
        return Aborted(marker.producer_id, first_offset, offset, stable_offset)

    def replay(self, header: BatchHeader, read: Callable[[], bytes]) -> None:
        """For a stored batch whose abort, if it is one, is indexed. Only a marker is read."""
        if header.attributes & CONTROL:
            self.end_transaction(read_marker(read()), header.base_offset, header.max_timestamp)
            self.forget_endings(header.base_offset + 1)
        elif header.producer_id >= 0:
            self.note(header, header.base_offset)

    def at_epoch(self, producer_id: int, epoch: int) -> Producer:
        """Every change of a producer begins here."""
        producer = self.by_id.get(producer_id)
        if self._frozen and producer and self._frozen.get(producer_id) is producer:
            self._frozen[producer_id] = replace(producer, batches=producer.batches.copy())
        if producer is None:
            producer = self.by_id[producer_id] = Producer(epoch)
        elif producer.epoch != epoch:
            producer.epoch = epoch
            producer.batches.clear()
        return producer

    def expire(self, through_timestamp: int) -> Steps[None]:
        for producer_id in list(self.by_id):
            is_idle = self.by_id[producer_id].last_timestamp <= through_timestamp
            if is_idle and producer_id not in self.open_transactions:
                del self.by_id[producer_id]
            yield None


def _last_sequence(header: BatchHeader) -> int:
    return (header.base_sequence + header.last_offset_delta) % SEQUENCE_MODULUS
