"""Lets the readers at a log's end share one read of its newest batches."""

from kbroker.log.segment import MIN_SENDFILE_BYTES, Segment, SegmentSlice
from kbroker.protocol.messages.fetch import FetchedPartition
from kbroker.replication.partition_read import PartitionRead, TopicKey

MAX_SHARED_READS = 128  # Each has less than `MIN_SENDFILE_BYTES`, so all have at most 4 MiB.
MAX_IDLE_READS = 1024

# The log's last segment; the offsets that the read lies between; the three offsets that its entry
# reports; whether it reads committed; and whether it is a consumer's.
ReadKey = tuple[Segment, int, int, tuple[int, int, int], bool, bool]
# The topic; the partition, offset and two epochs that were asked for; whether it reads committed.
IdleKey = tuple[TopicKey, tuple[int, int, int, int], bool]


class SharedReads:
    """A segment's bytes never change: truncation and compaction make new `Segment` objects. So a
    read that is out of date has a key that nobody asks for, and needs no invalidation."""

    def __init__(self) -> None:
        self._reads: dict[ReadKey, tuple[FetchedPartition, SegmentSlice]] = {}
        self.get = self._reads.get
        # Reads that found nothing. One holds while its entry is in `Partition.empty_entries`.
        self.idle: dict[IdleKey, PartitionRead] = {}

    def clear(self) -> None:
        """Frees what a partition that is no longer hosted has left here."""
        self._reads.clear()
        self.idle.clear()

    def offer_idle(self, key: IdleKey, read: PartitionRead) -> None:
        """Only a leader's read is shared, since not every client may read from a follower."""
        if read.partition and not read.partition.error:
            if len(self.idle) >= MAX_IDLE_READS:
                self.idle.clear()
            self.idle[key] = read

    def offer(self, key: ReadKey, entry: FetchedPartition, batches: SegmentSlice) -> None:
        """A read that a limit cut short suits only its reader, and a send uses up a file region."""
        is_whole = batches.segment is key[0] and not batches.is_cut_short
        if is_whole and batches.size < MIN_SENDFILE_BYTES:
            if len(self._reads) >= MAX_SHARED_READS:
                self._reads.clear()
            self._reads[key] = entry, batches
