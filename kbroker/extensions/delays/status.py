"""Reports this broker's delay partitions, in DescribeQueues and in the metrics."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kbroker.api.call import CallContext
from kbroker.api.handler import ApiHandler
from kbroker.api.handlers.describe_queues import HANDLER
from kbroker.extensions.delays.manager import DelayManager
from kbroker.extensions.delays.settings import TARGET
from kbroker.observe.metrics import MetricFamily
from kbroker.protocol.messages.describe_queues import DescribedDelay, DescribeQueuesResponse
from kbroker.security.authorizer import Authorizer
from kbroker.share.queue_status import describe_queues, visible_problem
from kbroker.share.share_partition_manager import SharePartitionManager
from kbroker.system.clock import Clock


def describe_queues_handler(
    delays: DelayManager, shares: SharePartitionManager
) -> ApiHandler[Any, Any]:
    """Replaces the core's handler, which leaves the response's `delays` empty."""

    def handle(_: object, call: CallContext) -> DescribeQueuesResponse:
        queues = describe_queues(shares, call.authorizer)
        return DescribeQueuesResponse(0, queues, _describe(delays, call.authorizer))

    return replace(HANDLER, handle=handle)


def metrics(
    delays: DelayManager, authorizer: Authorizer, clock: Clock
) -> Iterator[MetricFamily | None]:
    waiting, overdue = Counter[tuple[str]](), dict[tuple[str], float]()
    for delay in _describe(delays, authorizer):
        waiting[delay.topic,] += delay.waiting
        late_ms = clock.now_ms() - delay.next_due_ms if delay.waiting else 0
        overdue[delay.topic,] = max(overdue.get((delay.topic,), 0), late_ms / 1000)
        yield None
    yield MetricFamily("delay_waiting_records", "Not delivered yet.", waiting, ("topic",))
    yield MetricFamily("delay_overdue_seconds", "How late the next record is.", overdue, ("topic",))


def _describe(delays: DelayManager, authorizer: Authorizer) -> list[DescribedDelay]:
    return [
        DescribedDelay(
            partition.topic,
            partition.index,
            target if authorizer.may_see(target := each.log.config[TARGET]) else "",
            len(each.due_index) + len(each.in_flight),
            next(filter(None, [*each.in_flight[:1], each.due_index.first]), (-1, -1))[0],
            visible_problem(each.problem, target, authorizer),
        )
        for partition, each in delays.partitions.items()
        if authorizer.may_see(partition.topic)
    ]
