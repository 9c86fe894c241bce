"""How this broker's queues and delays stand, as far as a user may know."""

from kbroker.extensions.parts import Delivery
from kbroker.protocol.messages.describe_queues import DescribedDelay, DescribedQueue
from kbroker.security.acls import Operation, Resource
from kbroker.security.authorizer import Authorizer
from kbroker.share.in_flight_records import RecordState

_HIDDEN_PROBLEM = "the cause may concern a topic that you may not describe"


def queues_of(parts: Delivery, authorizer: Authorizer) -> list[DescribedQueue]:
    return [
        DescribedQueue(
            each.group_id,
            each.partition.topic,
            each.partition.index,
            each.in_flight.counts[RecordState.ACQUIRED],
            each.in_flight.counts[RecordState.WAITING],
            len(each.in_flight.archiving),
            _told(each.problem, each.config.dead_letter_topic, authorizer),
        )
        for each in parts.queues
        if authorizer.may(Operation.DESCRIBE, Resource.GROUP, each.group_id)
        and authorizer.may_see(each.partition.topic)
    ]


def delays_of(parts: Delivery, authorizer: Authorizer) -> list[DescribedDelay]:
    return [
        DescribedDelay(
            partition.topic,
            partition.index,
            target if authorizer.may_see(target := each.log.config.delay_target) else "",
            len(each.timetable) + len(each.in_flight),
            next(filter(None, [*each.in_flight[:1], each.timetable.first]), (-1, -1))[0],
            _told(each.problem, target, authorizer),
        )
        for partition, each in parts.delays.deliverers.items()
        if authorizer.may_see(partition.topic)
    ]


def _told(problem: str | None, target: str, authorizer: Authorizer) -> str | None:
    """A problem names the topic that the records go to, and says what state it is in."""
    return _HIDDEN_PROBLEM if problem and not authorizer.may_see(target) else problem
