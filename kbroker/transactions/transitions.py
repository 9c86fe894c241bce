"""The transaction state machine, as pure functions from the old metadata to the new.

    Empty or Complete -> Ongoing -> PrepareCommit or PrepareAbort -> Complete

A function returns the same object when there is nothing to store.
"""

from collections.abc import Set
from dataclasses import replace

from kbroker.protocol.errors import ApiError, Error
from kbroker.transactions.metadata import (
    ProducerIdAndEpoch,
    TopicPartition,
    TransactionMetadata,
    TransactionState,
)

# The last epoch that a producer is given. One more is reserved for fencing.
LAST_EPOCH = 2**15 - 2


class NeedsNewIdError(Exception):
    """The transition must be called again with a new producer id."""


def initialise(
    txn: TransactionMetadata | None,
    timeout_ms: int,
    expected: ProducerIdAndEpoch | None,
    new_id: int | None,
    now_ms: int,
) -> TransactionMetadata:
    """InitProducerId. `expected` is a running producer's id and epoch (KIP-360). An ongoing
    transaction is prepared to abort, and the producer must then retry."""
    if txn is None:
        return TransactionMetadata(ProducerIdAndEpoch(_require(new_id), 0), timeout_ms, now_ms)
    current = txn.producer
    was_replaced = expected and expected.id == txn.previous_id and expected.epoch >= LAST_EPOCH
    if expected and expected.id != current.id and not was_replaced:
        raise ApiError(Error.PRODUCER_FENCED)
    if txn.status.is_prepared:
        raise ApiError(Error.CONCURRENT_TRANSACTIONS)
    if txn.status is TransactionState.ONGOING:
        return fence(txn, now_ms)
    is_retry = expected and expected.epoch != current.epoch
    if expected and is_retry and expected.epoch != txn.last_epoch:
        raise ApiError(Error.PRODUCER_FENCED)
    last_epoch = expected.epoch if expected else -1
    fresh = TransactionMetadata(
        current, timeout_ms, now_ms, last_epoch=last_epoch, previous_id=txn.previous_id
    )
    epoch = current.epoch if is_retry else current.epoch + 1
    if epoch > LAST_EPOCH:
        return replace(
            fresh, producer=ProducerIdAndEpoch(_require(new_id), 0), previous_id=current.id
        )
    return replace(fresh, producer=ProducerIdAndEpoch(current.id, epoch))


def add_partitions(
    txn: TransactionMetadata | None,
    producer: ProducerIdAndEpoch,
    partitions: Set[TopicPartition],
    now_ms: int,
) -> TransactionMetadata:
    txn = writable(txn, producer)
    if txn.status is not TransactionState.ONGOING:
        txn = replace(txn, status=TransactionState.ONGOING, started_ms=now_ms)
    elif partitions <= txn.partitions:
        return txn
    return replace(txn, partitions=txn.partitions | partitions, updated_ms=now_ms)


def writable(txn: TransactionMetadata | None, producer: ProducerIdAndEpoch) -> TransactionMetadata:
    txn = _owned(txn, producer.id)
    if producer.epoch != txn.producer.epoch or producer.epoch > LAST_EPOCH:
        raise ApiError(Error.PRODUCER_FENCED)
    if txn.status.is_prepared:
        raise ApiError(Error.CONCURRENT_TRANSACTIONS)
    return txn


def end(
    txn: TransactionMetadata | None, producer: ProducerIdAndEpoch, is_commit: bool, now_ms: int
) -> TransactionMetadata:
    """EndTxn before KIP-890: a producer keeps its epoch from one transaction to the next."""
    txn = _owned(txn, producer.id)
    if producer.epoch != txn.producer.epoch:
        raise ApiError(Error.PRODUCER_FENCED)
    if txn.status is TransactionState.ONGOING:
        return replace(txn, status=_prepared(is_commit), updated_ms=now_ms)
    return _repeated(txn, is_commit)


def end_with_new_epoch(
    txn: TransactionMetadata | None,
    producer: ProducerIdAndEpoch,
    is_commit: bool,
    new_id: int | None,
    now_ms: int,
) -> TransactionMetadata:
    """EndTxn under KIP-890: each transaction has its own epoch, which fences late writes."""
    was_replaced = txn and producer == (txn.previous_id, LAST_EPOCH) and txn.producer.epoch == 0
    if txn and was_replaced and txn.status is not TransactionState.ONGOING:
        return _repeated(txn, is_commit, is_epoch_bumped=True)
    txn = _owned(txn, producer.id)
    if producer.epoch + 1 == txn.producer.epoch:
        return _repeated(txn, is_commit, is_epoch_bumped=True)
    if (
        producer.epoch != txn.producer.epoch
        or txn.status.is_prepared
        or producer.epoch > LAST_EPOCH
    ):
        raise ApiError(Error.PRODUCER_FENCED)
    if txn.status is not TransactionState.ONGOING:
        # A producer may abort without knowing whether any of its writes arrived.
        if is_commit:
            raise ApiError(Error.INVALID_TXN_STATE)
        txn = replace(txn, started_ms=now_ms)
    next_id = _require(new_id) if producer.epoch == LAST_EPOCH else -1
    return replace(fence(txn, now_ms), status=_prepared(is_commit), next_id=next_id)


def abort_by_operator(
    txn: TransactionMetadata | None, producer: ProducerIdAndEpoch, started_ms: int, now_ms: int
) -> TransactionMetadata:
    """Before KIP-890, only the start time tells one transaction of a producer from its next."""
    is_same = txn is not None and (txn.producer, txn.started_ms) == (producer, started_ms)
    if txn is None or not is_same or txn.status is not TransactionState.ONGOING:
        raise ApiError(Error.INVALID_TXN_STATE, "That transaction is no longer ongoing.")
    return fence(txn, now_ms)


def fence(txn: TransactionMetadata, now_ms: int) -> TransactionMetadata:
    """Aborts under a new epoch, which the markers carry to every partition."""
    producer_id, epoch = txn.producer
    return replace(
        txn,
        producer=ProducerIdAndEpoch(producer_id, epoch + 1),
        last_epoch=epoch,
        status=TransactionState.PREPARE_ABORT,
        updated_ms=now_ms,
    )


def complete(txn: TransactionMetadata, now_ms: int) -> TransactionMetadata:
    """Completes a prepared transaction, once every marker is committed."""
    if txn.next_id >= 0:
        successor = ProducerIdAndEpoch(txn.next_id, 0)
        txn = replace(txn, producer=successor, previous_id=txn.producer.id, next_id=-1)
    is_commit = txn.status is TransactionState.PREPARE_COMMIT
    return replace(txn, status=_completed(is_commit), partitions=frozenset(), updated_ms=now_ms)


def _repeated(
    txn: TransactionMetadata, is_commit: bool, *, is_epoch_bumped: bool = False
) -> TransactionMetadata:
    """EndTxn for a transaction that has ended succeeds if it asks for the same outcome."""
    if txn.status is _completed(is_commit):
        return txn
    if txn.status is _prepared(is_commit):
        raise ApiError(Error.CONCURRENT_TRANSACTIONS)
    if is_epoch_bumped and txn.status in (TransactionState.EMPTY, TransactionState.ONGOING):
        raise ApiError(Error.PRODUCER_FENCED)
    raise ApiError(Error.INVALID_TXN_STATE)


def _owned(txn: TransactionMetadata | None, producer_id: int) -> TransactionMetadata:
    if txn is None or txn.producer.id != producer_id:
        raise ApiError(Error.INVALID_PRODUCER_ID_MAPPING)
    return txn


def _require(new_id: int | None) -> int:
    if new_id is None:
        raise NeedsNewIdError
    return new_id


def _prepared(is_commit: bool) -> TransactionState:
    return TransactionState.PREPARE_COMMIT if is_commit else TransactionState.PREPARE_ABORT


def _completed(is_commit: bool) -> TransactionState:
    return TransactionState.COMPLETE_COMMIT if is_commit else TransactionState.COMPLETE_ABORT
