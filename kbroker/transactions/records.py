"""The records of `__transaction_state`, in Kafka's format so that its tools can read them."""

from kbroker.protocol.codec import decode, encode
from kbroker.protocol.errors import MalformedError
from kbroker.protocol.messages.common import NamedPartitions, by_topic
from kbroker.protocol.schema import Int8, Int16, Int32, Int64, struct, wire
from kbroker.replication.state_log import Entry
from kbroker.transactions.metadata import ProducerIdAndEpoch, TransactionMetadata, TransactionState

_KEY_TYPE = (0).to_bytes(2)
_VERSION = 1


@struct
class TransactionLogKey:
    transactional_id: str = ""


@struct
class TransactionLogValue:
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    timeout_ms: Int32 = 0
    status: Int8 = 0
    topics: list[NamedPartitions] | None = None
    updated_ms: Int64 = 0
    started_ms: Int64 = 0
    previous_id: Int64 = wire(-1, tag=0)
    next_id: Int64 = wire(-1, tag=1)
    # Our own tag. Kafka keeps this in memory only, and so fences a retry that follows a crash.
    last_epoch: Int16 = wire(-1, tag=10_000)


def to_entry(transactional_id: str, txn: TransactionMetadata | None) -> Entry:
    key = _KEY_TYPE + encode(TransactionLogKey(transactional_id), 0, flexible=False)
    if txn is None:
        return key, None
    value = TransactionLogValue(
        *txn.producer,
        txn.timeout_ms,
        txn.status,
        None if txn.status is TransactionState.EMPTY else by_topic(txn.partitions),
        txn.updated_ms,
        txn.started_ms,
        txn.previous_id,
        txn.next_id,
        txn.last_epoch,
    )
    return key, _VERSION.to_bytes(2) + encode(value, _VERSION, flexible=True)


def from_entry(key: bytes, stored: bytes | None) -> tuple[str, TransactionMetadata | None]:
    """Raises `MalformedError`."""
    version = int.from_bytes((stored or b"")[:2])
    if not key.startswith(_KEY_TYPE) or version > _VERSION:
        raise MalformedError("a record is of a newer release")
    transactional_id = decode(TransactionLogKey, key[2:], 0, flexible=False).transactional_id
    if stored is None:
        return transactional_id, None
    value = decode(TransactionLogValue, stored[2:], version, flexible=version > 0)
    if value.status not in list(TransactionState):
        raise MalformedError(f"transaction status {value.status} is of a newer release")
    return transactional_id, TransactionMetadata(
        ProducerIdAndEpoch(value.producer_id, value.producer_epoch),
        value.timeout_ms,
        value.updated_ms,
        TransactionState(value.status),
        frozenset((each.topic, index) for each in value.topics or [] for index in each.partitions),
        value.started_ms,
        value.last_epoch,
        value.previous_id,
        value.next_id,
    )
