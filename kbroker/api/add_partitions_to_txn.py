"""AddPartitionsToTxn."""

from collections.abc import Mapping

from kbroker.api.call import Call
from kbroker.api.transaction_errors import fenced_as
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.add_partitions_to_txn import (
    AddedPartition,
    AddedTopic,
    AddedToTransaction,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
    TxnPartitions,
)
from kbroker.protocol.messages.common import by_topic
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import chunks
from kbroker.system.scheduler import Pacer
from kbroker.transactions import transitions
from kbroker.transactions.transaction import ProducerId, TopicPartition

_FENCED_SINCE = 2
BATCHED_SINCE = 4


async def handle(request: AddPartitionsToTxnRequest, call: Call) -> AddPartitionsToTxnResponse:
    results, pacer = [], Pacer()
    for wanted in _transactions(request, call):
        try:
            results.append(await _add(wanted, call, pacer))
        except RefusalError as refusal:
            results.append(_all_refused(wanted, refusal, call))
        await pacer.breathe()
    return _respond(results, call)


def refuse(
    request: AddPartitionsToTxnRequest, refusal: RefusalError, call: Call
) -> AddPartitionsToTxnResponse:
    if call.version >= BATCHED_SINCE:
        return AddPartitionsToTxnResponse(error_code=refusal.code)
    (wanted,) = _transactions(request, call)
    return _respond([_all_refused(wanted, refusal, call)], call)


async def _add(wanted: TxnPartitions, call: Call, pacer: Pacer) -> AddedToTransaction:
    """All are added, or none."""
    keys, coordinator = _keys(wanted), call.services.transactions
    faults: dict[TopicPartition, Error] = {}
    for chunk in chunks(list(keys)):
        faults |= {key: fault for key in chunk if (fault := _fault_in(key, call))}
        await pacer.breathe()
    if faults:
        return _result(wanted, dict.fromkeys(keys, Error.OPERATION_NOT_ATTEMPTED) | faults)
    producer = ProducerId(wanted.producer_id, wanted.producer_epoch)
    if not wanted.verify_only:
        await coordinator.add_partitions(wanted.transactional_id, producer, keys)
        await pacer.breathe()
        return _same_for_all(wanted, Error.NONE)
    shard = coordinator.shard_of(wanted.transactional_id)
    txn = transitions.writable(shard.transactions.get(wanted.transactional_id), producer)
    await shard.settled(wanted.transactional_id)
    errors = {k: Error.NONE if k in txn.partitions else Error.TRANSACTION_ABORTABLE for k in keys}
    return _result(wanted, errors)


def _fault_in(key: TopicPartition, call: Call) -> Error | None:
    if call.version < BATCHED_SINCE and not call.access.may(
        Operation.WRITE, Resource.TOPIC, key[0]
    ):
        return call.access.denial(Operation.WRITE, Resource.TOPIC, key[0]).code
    return None if call.services.image.has_partition(*key) else Error.UNKNOWN_TOPIC_OR_PARTITION


def _transactions(request: AddPartitionsToTxnRequest, call: Call) -> list[TxnPartitions]:
    if call.version >= BATCHED_SINCE:
        return request.transactions
    only = TxnPartitions(
        request.v3_and_below_transactional_id,
        request.v3_and_below_producer_id,
        request.v3_and_below_producer_epoch,
        topics=request.v3_and_below_topics,
    )
    return [only]


def _keys(wanted: TxnPartitions) -> set[TopicPartition]:
    return {(topic.name, index) for topic in wanted.topics for index in topic.partitions}


def _all_refused(wanted: TxnPartitions, refusal: RefusalError, call: Call) -> AddedToTransaction:
    return _same_for_all(wanted, fenced_as(refusal, knows_fenced=call.version >= _FENCED_SINCE))


def _same_for_all(wanted: TxnPartitions, code: Error) -> AddedToTransaction:
    """In the request's shape, repeats included."""
    topics = [
        AddedTopic(topic.name, [AddedPartition(index, code) for index in topic.partitions])
        for topic in wanted.topics
    ]
    return AddedToTransaction(wanted.transactional_id, topics)


def _result(wanted: TxnPartitions, errors: Mapping[TopicPartition, Error]) -> AddedToTransaction:
    topics = [
        AddedTopic(each.topic, [AddedPartition(i, errors[each.topic, i]) for i in each.partitions])
        for each in by_topic(errors)
    ]
    return AddedToTransaction(wanted.transactional_id, topics)


def _respond(results: list[AddedToTransaction], call: Call) -> AddPartitionsToTxnResponse:
    if call.version >= BATCHED_SINCE:
        return AddPartitionsToTxnResponse(results_by_transaction=results)
    return AddPartitionsToTxnResponse(results_by_topic_v3_and_below=results[0].topic_results)
