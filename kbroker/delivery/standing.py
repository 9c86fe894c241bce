"""How this broker's queues and delays stand, as far as a user may know."""

from kbroker.delivery.parts import Delivery
from kbroker.delivery.queues.ledger import Status
from kbroker.protocol.messages.describe_queues import DescribedDelay, DescribedQueue
from kbroker.security.access import Access
from kbroker.security.acls import Operation, Resource

_HIDDEN_PROBLEM = "the cause may concern a topic that you may not describe"


def queues_of(parts: Delivery, access: Access) -> list[DescribedQueue]:
    return [
        DescribedQueue(
            each.group_id,
            each.partition.topic,
            each.partition.index,
            each.ledger.counts[Status.LOCKED],
            each.ledger.counts[Status.WAITING],
            len(each.ledger.dying),
            _told(each.problem, each.config.dead_letter_topic, access),
        )
        for each in parts.queues
        if access.may(Operation.DESCRIBE, Resource.GROUP, each.group_id)
        and access.may_see(each.partition.topic)
    ]


def delays_of(parts: Delivery, access: Access) -> list[DescribedDelay]:
    return [
        DescribedDelay(
            partition.topic,
            partition.index,
            target if access.may_see(target := each.log.config.delay_target) else "",
            len(each.timetable) + len(each.in_flight),
            next(filter(None, [*each.in_flight[:1], each.timetable.first]), (-1, -1))[0],
            _told(each.problem, target, access),
        )
        for partition, each in parts.delays.deliverers.items()
        if access.may_see(partition.topic)
    ]


def _told(problem: str | None, target: str, access: Access) -> str | None:
    """A problem names the topic that the records go to, and says what state it is in."""
    return _HIDDEN_PROBLEM if problem and not access.may_see(target) else problem
