"""The state of one transactional id."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

TopicPartition = tuple[str, int]


class TransactionState(IntEnum):
    """Kafka's codes. A transaction is decided from the moment that it is prepared."""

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
    # These let a request whose reply was lost be recognised when it is sent again.
    last_epoch: int = -1
    previous_id: int = -1
    # While prepared: the id that takes over afterwards, because this one's epochs are used up.
    next_id: int = -1
