"""DescribeTransactions shows the state and partitions of transactional ids (KIP-664)."""

from kbroker.api.acl_rules import all_of, on_name, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, ResponseHook
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.common import by_topic
from kbroker.protocol.messages.describe_transactions import (
    DescribedTransaction,
    DescribeTransactionsRequest,
    DescribeTransactionsResponse,
)
from kbroker.replication.state_log import reply_after_all
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import filter_in_steps, list_in_steps
from kbroker.system.steps import Steps


def handle(
    request: DescribeTransactionsRequest, call: Call
) -> Steps[Outcome[DescribeTransactionsResponse]]:
    states, logs = [], []
    for name in request.transactional_ids:
        yield None
        try:
            shard = call.transactions.shard_of(name)
        except ApiError as error:
            states.append(DescribedTransaction(error.code, name))
            continue
        logs.append(shard.log)
        if txn := shard.transactions.get(name):
            facts = txn.status.title, txn.timeout_ms, txn.started_ms, *txn.producer
            states.append(DescribedTransaction(Error.NONE, name, *facts, by_topic(txn.partitions)))
        else:
            states.append(DescribedTransaction(Error.TRANSACTIONAL_ID_NOT_FOUND, name))
    return call.defer(
        reply_after_all(logs, DescribeTransactionsResponse(transaction_states=states))
    )


def error_response(
    request: DescribeTransactionsRequest, error: ApiError, call: Call
) -> Steps[DescribeTransactionsResponse]:
    states = yield from list_in_steps(
        DescribedTransaction(error.code, each) for each in request.transactional_ids
    )
    return DescribeTransactionsResponse(transaction_states=states)


def _hide_unauthorized_topics(
    request: DescribeTransactionsRequest, call: Call
) -> ResponseHook[DescribeTransactionsResponse]:
    def hide_topics(response: DescribeTransactionsResponse) -> Steps[None]:
        for state in response.transaction_states:
            state.topics = yield from filter_in_steps(
                lambda each: call.authorizer.may_see(each.topic), state.topics
            )
            yield None

    return hide_topics


HANDLER = ApiHandler[DescribeTransactionsRequest, DescribeTransactionsResponse](
    handle,
    error_response,
    acl=all_of(
        _hide_unauthorized_topics,
        per_item(
            error_response,
            lambda r: r.transactional_ids,
            lambda r: r.transaction_states,
            on_name(Operation.DESCRIBE, Resource.TRANSACTIONAL_ID),
        ),
    ),
    duplicate_keys=lambda r: r.transactional_ids,
)
