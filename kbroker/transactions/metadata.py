"""Transaction metadata: the state of one transactional id."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

TopicPartition = tuple[str, int]


class TransactionState(IntEnum):
    """Kafka's codes. A transaction's outcome is final once it is prepared."""

    EMPTY = 0
    ONGOING = 1
    PREPARE_COMMIT = 2
    PREPARE_ABORT = 3
    COMPLETE_COMMIT = 4
    COMPLETE_ABORT = 5

    @property
    def title(self) -> str:
        return self.name.title().replace("_", "")

    @property
    def is_prepared(self) -> bool:
        return self in (TransactionState.PREPARE_COMMIT, TransactionState.PREPARE_ABORT)

    @property
    def is_open(self) -> bool:
        return self is TransactionState.ONGOING or self.is_prepared


class ProducerIdAndEpoch(NamedTuple):
    id: int
    epoch: int


@dataclass(frozen=True, slots=True)
class TransactionMetadata:
    producer: ProducerIdAndEpoch
    timeout_ms: int
    updated_ms: int
    status: TransactionState = TransactionState.EMPTY
    partitions: frozenset[TopicPartition] = frozenset()
    started_ms: int = -1
    # These identify the retry of a request whose response was lost.
    last_epoch: int = -1
    previous_id: int = -1
    # While prepared: the next producer id, if the current one has exhausted its epochs.
    next_id: int = -1
