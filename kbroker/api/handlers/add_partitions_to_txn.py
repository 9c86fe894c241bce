"""AddPartitionsToTxn adds partitions to a transaction, or verifies that it has them (KIP-890)."""

from collections.abc import Callable, Iterable

from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task
from kbroker.api.partition_sets import sorted_partitions
from kbroker.api.transaction_errors import fenced_as
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.add_partitions_to_txn import (
    AddedPartition,
    AddedTopic,
    AddedToTransaction,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
    TxnPartitions,
)
from kbroker.protocol.messages.common import NamedPartitions
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import CHUNK_ITEMS, WorkCounter, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, paced
from kbroker.transactions import transitions
from kbroker.transactions.metadata import ProducerIdAndEpoch, TopicPartition

_FENCED_SINCE = 2
BATCHED_SINCE = 4


@in_task
async def handle(request: AddPartitionsToTxnRequest, call: Call) -> AddPartitionsToTxnResponse:
    results, pacer = [], Pacer()
    for wanted in _transactions(request, call):
        try:
            results.append(await _add(wanted, call, pacer))
        except ApiError as error:
            results.append(await paced(_all_failed(wanted, error, call), pacer=pacer))
        await pacer.breathe()
    return _respond(results, call)


def error_response(
    request: AddPartitionsToTxnRequest, error: ApiError, call: Call
) -> Steps[AddPartitionsToTxnResponse]:
    if call.version >= BATCHED_SINCE:
        return AddPartitionsToTxnResponse(error_code=error.code)
    (wanted,) = _transactions(request, call)
    return _respond([(yield from _all_failed(wanted, error, call))], call)


async def _add(wanted: TxnPartitions, call: Call, pacer: Pacer) -> AddedToTransaction:
    """Adds all partitions or none."""
    coordinator = call.transactions
    topics = await paced(
        sorted_partitions((each.name, each.partitions) for each in wanted.topics), pacer=pacer
    )
    keys, faults = await paced(_until_first_fault(topics, call), pacer=pacer)
    if faults:
        return await paced(_with_faults(wanted, topics, faults, call), pacer=pacer)
    producer = ProducerIdAndEpoch(wanted.producer_id, wanted.producer_epoch)
    if not wanted.verify_only:
        await coordinator.add_partitions(wanted.transactional_id, producer, keys)
        await pacer.breathe()
        return await paced(_same_for_all(wanted, Error.NONE), pacer=pacer)
    shard = coordinator.shard_of(wanted.transactional_id)
    txn = transitions.writable(shard.transactions.get(wanted.transactional_id), producer)
    await shard.settled(wanted.transactional_id)
    verified = _result(
        wanted,
        topics,
        lambda key: Error.NONE if key in txn.partitions else Error.TRANSACTION_ABORTABLE,
    )
    return await paced(verified, pacer=pacer)


def _until_first_fault(
    topics: list[NamedPartitions], call: Call
) -> Steps[tuple[set[TopicPartition], dict[TopicPartition, Error]]]:
    """Every key in the set exists, so the set is no larger than the cluster."""
    keys: set[TopicPartition] = set()
    for key in ((each.topic, index) for each in topics for index in each.partitions):
        if fault := _fault_in(key, call):
            return keys, {key: fault}
        keys.add(key)
        if not len(keys) % CHUNK_ITEMS:
            yield None
    return keys, {}


def _with_faults(
    wanted: TxnPartitions,
    topics: list[NamedPartitions],
    seen: dict[TopicPartition, Error],
    call: Call,
) -> Steps[AddedToTransaction]:
    """A fault that was `seen` is reported even if its cause goes away in a pause."""

    def error_of(key: TopicPartition) -> Error:
        return seen.get(key) or _fault_in(key, call) or Error.OPERATION_NOT_ATTEMPTED

    return _result(wanted, topics, error_of)


def _fault_in(key: TopicPartition, call: Call) -> Error | None:
    if call.version < BATCHED_SINCE and not call.authorizer.may(
        Operation.WRITE, Resource.TOPIC, key[0]
    ):
        return call.authorizer.denial(Operation.WRITE, Resource.TOPIC, key[0]).code
    return None if call.image.has_partition(*key) else Error.UNKNOWN_TOPIC_OR_PARTITION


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


def _all_failed(wanted: TxnPartitions, error: ApiError, call: Call) -> Steps[AddedToTransaction]:
    return _same_for_all(wanted, fenced_as(error, knows_fenced=call.version >= _FENCED_SINCE))


def _same_for_all(wanted: TxnPartitions, code: Error) -> Steps[AddedToTransaction]:
    """In the request's shape, repeats included."""
    topics = (NamedPartitions(each.name, each.partitions) for each in wanted.topics)
    return _result(wanted, topics, lambda _: code)


def _result(
    wanted: TxnPartitions,
    topics: Iterable[NamedPartitions],
    error_of: Callable[[TopicPartition], Error],
) -> Steps[AddedToTransaction]:
    results, work = [], WorkCounter()
    for each in topics:
        partitions = yield from list_in_steps(
            AddedPartition(index, error_of((each.topic, index))) for index in each.partitions
        )
        results.append(AddedTopic(each.topic, partitions))
        if work.fills_chunk(1 + len(partitions)):
            yield None
    return AddedToTransaction(wanted.transactional_id, results)


def _respond(results: list[AddedToTransaction], call: Call) -> AddPartitionsToTxnResponse:
    if call.version >= BATCHED_SINCE:
        return AddPartitionsToTxnResponse(results_by_transaction=results)
    return AddPartitionsToTxnResponse(results_by_topic_v3_and_below=results[0].topic_results)


def _authorize(request: AddPartitionsToTxnRequest, call: Call) -> None:
    """The handler checks the topics. The batched versions come only from brokers."""
    if call.version >= BATCHED_SINCE:
        call.require(Operation.CLUSTER_ACTION, Resource.CLUSTER)
    else:
        name = request.v3_and_below_transactional_id
        call.require(Operation.WRITE, Resource.TRANSACTIONAL_ID, name)


HANDLER = ApiHandler[AddPartitionsToTxnRequest, AddPartitionsToTxnResponse](
    handle, error_response, acl=_authorize
)
