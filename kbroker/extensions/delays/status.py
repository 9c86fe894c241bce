"""Reports this broker's delay partitions, in DescribeQueues and in the metrics."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler
from kbroker.api.handlers import describe_queues
from kbroker.extensions.delays.manager import DelayManager
from kbroker.extensions.delays.settings import TARGET
from kbroker.observe.metrics import MetricFamily
from kbroker.protocol.messages.describe_queues import DescribedDelay, DescribeQueuesResponse
from kbroker.security.authorizer import Authorizer
from kbroker.share.queue_status import visible_problem
from kbroker.system.clock import Clock


def describe_queues_handler(delays: DelayManager) -> ApiHandler[Any, Any]:
    """Extends the core's handler, which leaves the response's `delays` empty."""

    def handle(request: Any, call: Call) -> DescribeQueuesResponse:
        response = describe_queues.handle(request, call)
        return replace(response, delays=_describe(delays, call.authorizer))

    return replace(describe_queues.HANDLER, handle=handle)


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
