"""DescribeOpenTransactions (kbroker's own) lists the open transactions of this broker's
coordinator shards, and those of the partitions that it leads.

ListTransactions omits the ids that a user may not describe, so that their transactions would seem
to hang. Here a transaction in a topic that the user may describe is listed without its id.
"""

from collections.abc import Callable

from kbroker.api.acl_rules import checked_by_handler
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_only
from kbroker.protocol.messages.common import by_topic
from kbroker.protocol.messages.describe_open_transactions import (
    CoordinatedTransaction,
    DescribeOpenTransactionsRequest,
    DescribeOpenTransactionsResponse,
    PartitionTransaction,
    ServedShard,
)
from kbroker.replication.partition import Partition
from kbroker.security.acls import Operation, Resource
from kbroker.system.steps import Steps
from kbroker.transactions.shard import TransactionShard


def handle(
    request: DescribeOpenTransactionsRequest, call: Call
) -> Steps[DescribeOpenTransactionsResponse]:
    if request.topic is not None:
        call.require(Operation.DESCRIBE, Resource.TOPIC, request.topic)
    is_shown = call.authorizer.may_see if request.topic is None else request.topic.__eq__
    shards = call.transactions.shards
    response = DescribeOpenTransactionsResponse(shard_count=len(shards))
    for shard in shards.serving:
        served = ServedShard(shard.log.partition.index, shard.log.partition.leader_epoch)
        coordinated = yield from _coordinated(shard, is_shown, call)
        if not shard.log.is_lost:
            response.shards.append(served)
            response.coordinated += coordinated
    for partition in call.replicas:
        if not partition.error and is_shown(partition.topic):
            response.in_partitions += _open_in(partition)
        yield None
    return response


def _coordinated(
    shard: TransactionShard, is_shown: Callable[[str], bool], call: Call
) -> Steps[list[CoordinatedTransaction]]:
    found = []
    for name in list(shard.transactions):
        if (txn := shard.transactions.get(name)) and txn.status.is_open:
            topics = [each for each in by_topic(txn.partitions) if is_shown(each.topic)]
            is_named = call.authorizer.may(Operation.DESCRIBE, Resource.TRANSACTIONAL_ID, name)
            if is_named or topics:
                facts = *txn.producer, txn.status.title, txn.started_ms, txn.timeout_ms
                found.append(CoordinatedTransaction(name if is_named else None, *facts, topics))
        yield None
    return found


def _open_in(partition: Partition) -> list[PartitionTransaction]:
    producers = partition.log.producers
    return [
        PartitionTransaction(
            partition.topic,
            partition.index,
            producer_id,
            producers.by_id[producer_id].epoch,
            first_offset,
            producers.by_id[producer_id].written_ms,
            partition.last_stable_offset,
            partition.high_watermark,
        )
        for producer_id, first_offset in producers.open_transactions.items()
    ]


HANDLER = ApiHandler[DescribeOpenTransactionsRequest, DescribeOpenTransactionsResponse](
    handle, code_only(DescribeOpenTransactionsResponse), acl=checked_by_handler
)
