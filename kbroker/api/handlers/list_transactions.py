"""ListTransactions lists the transactional ids that this broker coordinates (KIP-664)."""

from functools import partial

from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, ResponseHook, code_only, in_task
from kbroker.protocol.messages.list_transactions import (
    ListedTransaction,
    ListTransactionsRequest,
    ListTransactionsResponse,
)
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import chunks, filter_in_steps, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, paced
from kbroker.transactions.metadata import TransactionState

_TITLES = {status: status.title for status in TransactionState}
# Kafka has two more, which no transaction is ever seen in.
_KNOWN_STATES = {*_TITLES.values(), "PrepareEpochFence", "Dead"}


@in_task
async def handle(request: ListTransactionsRequest, call: Call) -> ListTransactionsResponse:
    states, producer_ids = set(request.state_filters), set(request.producer_id_filters)
    latest_start_ms = call.scheduler.clock.now_ms() - request.duration_filter
    shards = call.transactions.shards.all_loaded()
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
        names = await call.groups.matcher.matching(pattern, list(listed))
        found = await paced(list_in_steps(map(listed.__getitem__, names)), call.threads)
    else:
        found = list(listed.values())
    return ListTransactionsResponse(
        unknown_state_filters=sorted(states - _KNOWN_STATES), transaction_states=found
    )


def _authorize(
    request: ListTransactionsRequest, call: Call
) -> ResponseHook[ListTransactionsResponse]:
    may_describe = partial(call.authorizer.may, Operation.DESCRIBE, Resource.TRANSACTIONAL_ID)

    def hide_transactions(response: ListTransactionsResponse) -> Steps[None]:
        response.transaction_states = yield from filter_in_steps(
            lambda each: may_describe(each.transactional_id), response.transaction_states
        )

    return hide_transactions


HANDLER = ApiHandler[ListTransactionsRequest, ListTransactionsResponse](
    handle, code_only(ListTransactionsResponse), acl=_authorize
)
