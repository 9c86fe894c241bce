"""Where a read may stop, although compaction runs beside it.

Compaction may replace a record before the read's end with one past it, and a read that stopped
there would have neither. The replacement is in the log by the time that the gap can be seen. So a
read that meets a gap goes on to where the log then ended, and finishes in the part without gaps.
"""

from kbroker.protocol.batch import BatchHeader
from kbroker.rpc.errors import ClientError
from kbroker.rpc.router import TopicPartition

MAX_ROUNDS = 100


def gap_end(header: BatchHeader, position: int) -> int:
    """Where the missing records end that a reader at `position` passes with this batch, or 0."""
    if header.record_count <= header.last_offset_delta:
        return header.last_offset + 1
    return header.base_offset if header.base_offset > position else 0


class ReadEnd:
    def __init__(self, key: TopicPartition, offset: int) -> None:
        self.offset = offset
        self._key = key
        self._round_end = offset
        self._rounds = 0

    def note_gap(self, position: int, log_end: int) -> None:
        """`log_end` comes from the same reply as the gap."""
        if not position < self.offset < log_end:
            return
        if position >= self._round_end:
            self._rounds, self._round_end = self._rounds + 1, self.offset
        if self._rounds > MAX_ROUNDS:
            raise ClientError(
                f"{self._key[0]}-{self._key[1]} is compacted faster than it is read, so keys would "
                "be missing: raise the topic's min.compaction.lag.ms, and run again"
            )
        self.offset = log_end
