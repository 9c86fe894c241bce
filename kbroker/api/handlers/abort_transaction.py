"""AbortTransaction (kbroker's own) aborts one transaction, unless it has ended or been decided.

Kafka's means are not exact: InitProducerId aborts whichever transaction is open by then, and
WriteTxnMarkers can abort one partition of a transaction that its coordinator goes on to commit.
"""

from contextlib import suppress

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, always, code_and_message, in_task
from kbroker.controller.image import TRANSACTIONS_TOPIC
from kbroker.log.producer_state import ProducerStateEntry
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.markers import EndTransactionMarker
from kbroker.protocol.messages.abort_transaction import (
    AbortTransactionRequest,
    AbortTransactionResponse,
)
from kbroker.protocol.messages.describe_open_transactions import DescribeOpenTransactionsRequest
from kbroker.rpc.errors import ClientError
from kbroker.security.acls import Operation
from kbroker.transactions.marker_writer import write_markers
from kbroker.transactions.metadata import ProducerIdAndEpoch


@in_task
async def handle(request: AbortTransactionRequest, call: Call) -> AbortTransactionResponse:
    producer = ProducerIdAndEpoch(request.producer_id, request.producer_epoch)
    if request.transactional_id is None:
        await _abort_hanging(request, producer, call)
    else:
        await call.transactions.abort(request.transactional_id, producer, request.start_time_ms)
    return AbortTransactionResponse()


async def _abort_hanging(
    request: AbortTransactionRequest, producer: ProducerIdAndEpoch, call: Call
) -> None:
    last_sequence = _writer(request, call).last_sequence
    await _check_that_it_hangs(request, call)
    # A write since then may belong to a transaction that began after its coordinator answered.
    if (writer := _writer(request, call)).last_sequence != last_sequence:
        raise ApiError(Error.INVALID_TXN_STATE, "Its producer is still writing.")
    marker = EndTransactionMarker(*producer, False, writer.coordinator_epoch)
    key, now_ms = (request.topic, request.partition), call.scheduler.clock.now_ms()
    if code := (await write_markers(call.replicas, marker, [key], now_ms))[key]:
        raise ApiError(code, "The partition has not confirmed the abort.")


def _writer(request: AbortTransactionRequest, call: Call) -> ProducerStateEntry:
    producers = call.replicas.leading(request.topic, request.partition).log.producers
    is_open = producers.is_in_transaction(request.producer_id, request.producer_epoch)
    if not is_open or producers.open_transactions[request.producer_id] != request.first_offset:
        raise ApiError(Error.INVALID_TXN_STATE, "That transaction is no longer open.")
    return producers.by_id[request.producer_id]


async def _check_that_it_hangs(request: AbortTransactionRequest, call: Call) -> None:
    """Every shard must answer in its latest leader epoch, since any one may own the producer."""
    await call.controller.refresh()
    topic = call.image.topics.get(TRANSACTIONS_TOPIC)
    states = list(topic.partitions) if topic else []
    unheard = {(state.index, state.leader_epoch) for state in states}
    for leader in sorted({state.leader for state in states}):
        with suppress(ClientError):
            reply = await call.brokers.ask(leader, DescribeOpenTransactionsRequest(request.topic))
            unheard -= {(shard.index, shard.leader_epoch) for shard in reply.shards}
            own = (txn for txn in reply.coordinated if txn.producer_id == request.producer_id)
            if any(request.partition in each.partitions for txn in own for each in txn.topics):
                message = "It does not hang: a coordinator knows it, and may commit it."
                raise ApiError(Error.INVALID_TXN_STATE, message)
    if unheard:
        message = "A coordinator that may know it does not answer."
        raise ApiError(Error.COORDINATOR_NOT_AVAILABLE, message)


HANDLER = ApiHandler[AbortTransactionRequest, AbortTransactionResponse](
    handle,
    code_and_message(AbortTransactionResponse),
    acl=on_cluster(Operation.ALTER),
    is_audited=always,
)
