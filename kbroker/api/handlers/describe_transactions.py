"""DescribeTransactions."""

import asyncio

from kbroker.api.call import Call
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.common import by_topic
from kbroker.protocol.messages.describe_transactions import (
    DescribedTransaction,
    DescribeTransactionsRequest,
    DescribeTransactionsResponse,
)
from kbroker.replication.state_log import reply_after_all
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps


def handle(
    request: DescribeTransactionsRequest, call: Call
) -> Steps[DescribeTransactionsResponse | asyncio.Future[DescribeTransactionsResponse]]:
    states, logs = [], []
    for name in request.transactional_ids:
        yield None
        try:
            shard = call.services.transactions.shard_of(name)
        except ApiError as refusal:
            states.append(DescribedTransaction(refusal.code, name))
            continue
        logs.append(shard.log)
        if txn := shard.transactions.get(name):
            facts = txn.status.title, txn.timeout_ms, txn.started_ms, *txn.producer
            states.append(DescribedTransaction(Error.NONE, name, *facts, by_topic(txn.partitions)))
        else:
            states.append(DescribedTransaction(Error.TRANSACTIONAL_ID_NOT_FOUND, name))
    return reply_after_all(logs, DescribeTransactionsResponse(transaction_states=states))


def refuse(
    request: DescribeTransactionsRequest, refusal: ApiError, call: Call
) -> Steps[DescribeTransactionsResponse]:
    states = yield from list_in_steps(
        DescribedTransaction(refusal.code, each) for each in request.transactional_ids
    )
    return DescribeTransactionsResponse(transaction_states=states)
