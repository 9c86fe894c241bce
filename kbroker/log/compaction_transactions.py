"""Kafka's CleanedTransactionMetadata: tracks transactions while compaction walks a log."""

from collections import defaultdict, deque

from kbroker.log.aborted_transactions import aborted_between
from kbroker.log.log import Log
from kbroker.log.transaction_index import AbortedTransaction
from kbroker.protocol.batch import TRANSACTIONAL, BatchHeader

# Aborted transactions are looked up for this many offsets at a time, which bounds the memory.
WINDOW_OFFSETS = 4096


class TransactionTracker:
    """`note_batch` and `end` must be shown every batch, in offset order."""

    def __init__(self, log: Log) -> None:
        self.has_met_any = False
        self._log = log
        self._window = range(0)
        self._aborted: defaultdict[int, deque[AbortedTransaction]] = defaultdict(deque)
        self._with_batches: set[int] = set()

    def abort_of(self, header: BatchHeader) -> AbortedTransaction | None:
        """The aborted transaction that this batch or marker is part of."""
        if not header.attributes & TRANSACTIONAL:
            return None
        self.has_met_any = True
        self._move_window(header.base_offset)
        queue = self._aborted.get(header.producer_id)
        while queue and queue[0].last_offset < header.base_offset:
            queue.popleft()
        return queue[0] if queue and queue[0].first_offset <= header.base_offset else None

    def note_batch(self, header: BatchHeader) -> None:
        if header.attributes & TRANSACTIONAL:
            self._with_batches.add(header.producer_id)

    def end(self, marker: BatchHeader) -> bool:
        """Whether any batch of the marker's transaction was still there."""
        had_batches = marker.producer_id in self._with_batches
        self._with_batches.discard(marker.producer_id)
        return had_batches

    def _move_window(self, offset: int) -> None:
        if offset in self._window:
            self._window = range(offset, self._window.stop)  # `abort_of` drops what lies behind.
            return
        self._window = range(offset, offset + WINDOW_OFFSETS)
        self._aborted.clear()
        for each in aborted_between(self._log, offset, self._window.stop):
            self._aborted[each.producer_id].append(each)
