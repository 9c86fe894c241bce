"""What a fetch has found in one partition."""

from dataclasses import dataclass

from kbroker.log.segment import SegmentSlice
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.fetch import FetchedPartition, FetchPartition
from kbroker.replication.partition import Partition

TopicKey = str | bytes  # A topic's name or its id, as the request gave it.


@dataclass(slots=True)
class PartitionRead:
    topic: TopicKey
    position: FetchPartition
    # It may lack its records until `load` is called. Other fetches may share one without an error.
    entry: FetchedPartition
    partition: Partition | None = None
    batches: SegmentSlice | None = None
    is_at_end: bool = False
    is_urgent: bool = False  # It has no records, and yet must not wait.

    def load(self) -> None:
        if self.partition and self.batches and not self.entry.records:
            try:
                self.entry.records = self.batches.for_sending()
            except OSError as error:
                code = self.partition.storage.fail_read(error).code
                self.entry = error_entry(self.entry.partition_index, code)


def error_entry(index: int, code: Error) -> FetchedPartition:
    # Null records would make librdkafka fail the whole response.
    return FetchedPartition(index, code, high_watermark=-1, records=b"")
