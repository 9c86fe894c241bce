"""ListTransactions."""

from kbroker.api.call import Call
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.list_transactions import (
    ListedTransaction,
    ListTransactionsRequest,
    ListTransactionsResponse,
)
from kbroker.system.bulk import chunks, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import paced
from kbroker.transactions.metadata import TransactionState

_TITLES = {status: status.title for status in TransactionState}
# Kafka has two more, which no transaction is ever seen in.
_KNOWN_STATES = {*_TITLES.values(), "PrepareEpochFence", "Dead"}


async def handle(request: ListTransactionsRequest, call: Call) -> ListTransactionsResponse:
    states, producer_ids = set(request.state_filters), set(request.producer_id_filters)
    latest_start_ms = call.services.scheduler.clock.now_ms() - request.duration_filter
    shards = call.services.transactions.shards.all_loaded()
    listed: dict[str, ListedTransaction] = {}
    pacer = Pacer()
    for shard in shards:
        for chunk in chunks(list(shard.transactions)):
            listed |= {
                name: ListedTransaction(name, txn.producer.id, _TITLES[txn.status])
                for name in chunk
                if (txn := shard.transactions.get(name))
                and (not states or _TITLES[txn.status] in states)
                and (not producer_ids or txn.producer.id in producer_ids)
                and (request.duration_filter < 0 or txn.started_ms < latest_start_ms)
            }
            await pacer.breathe()
    for shard in shards:
        await shard.log.committed()
    if pattern := request.transactional_id_pattern:
        names = await call.services.patterns.matching(pattern, list(listed))
        found = await paced(list_in_steps(map(listed.__getitem__, names)), call.services.threads)
    else:
        found = list(listed.values())
    return ListTransactionsResponse(
        unknown_state_filters=sorted(states - _KNOWN_STATES),
        transaction_states=found,
    )


def refuse(
    request: ListTransactionsRequest, refusal: ApiError, call: Call
) -> ListTransactionsResponse:
    return ListTransactionsResponse(error_code=refusal.code)
