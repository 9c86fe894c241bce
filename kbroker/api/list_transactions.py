"""ListTransactions."""

from kbroker.api.call import Call
from kbroker.protocol.errors import RefusalError
from kbroker.protocol.messages.list_transactions import (
    ListedTransaction,
    ListTransactionsRequest,
    ListTransactionsResponse,
)
from kbroker.transactions.transaction import Status

# Kafka has two more, which no transaction is ever seen in.
_KNOWN_STATES = {status.title for status in Status} | {"PrepareEpochFence", "Dead"}


async def handle(request: ListTransactionsRequest, call: Call) -> ListTransactionsResponse:
    states, producer_ids = set(request.state_filters), set(request.producer_id_filters)
    latest_start_ms = call.services.scheduler.clock.now_ms() - request.duration_filter
    shards = call.services.transactions.shards.all_loaded()
    listed = {
        name: ListedTransaction(name, txn.producer.id, txn.status.title)
        for shard in shards
        for name, txn in shard.transactions.items()
        if (not states or txn.status.title in states)
        and (not producer_ids or txn.producer.id in producer_ids)
        and (request.duration_filter < 0 or txn.started_ms < latest_start_ms)
    }
    for shard in shards:
        await shard.log.committed()
    names = list(listed)
    if request.transactional_id_pattern:
        names = await call.services.patterns.matching(request.transactional_id_pattern, names)
    return ListTransactionsResponse(
        unknown_state_filters=sorted(states - _KNOWN_STATES),
        transaction_states=[listed[name] for name in names],
    )


def refuse(
    request: ListTransactionsRequest, refusal: RefusalError, call: Call
) -> ListTransactionsResponse:
    return ListTransactionsResponse(error_code=refusal.code)
