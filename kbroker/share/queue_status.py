"""The state of this broker's share partitions, as far as a user's ACLs let them see it."""

from kbroker.protocol.messages.describe_queues import DescribedQueue
from kbroker.security.acls import Operation, Resource
from kbroker.security.authorizer import Authorizer
from kbroker.share.in_flight_records import RecordState
from kbroker.share.share_partition_manager import SharePartitionManager

_HIDDEN_PROBLEM = "the cause may concern a topic that you may not describe"


def describe_queues(shares: SharePartitionManager, authorizer: Authorizer) -> list[DescribedQueue]:
    return [
        DescribedQueue(
            each.group_id,
            each.partition.topic,
            each.partition.index,
            each.in_flight.counts[RecordState.ACQUIRED],
            each.in_flight.counts[RecordState.WAITING],
            len(each.in_flight.archiving),
            visible_problem(each.problem, each.config.dead_letter_topic, authorizer),
        )
        for each in shares
        if authorizer.may(Operation.DESCRIBE, Resource.GROUP, each.group_id)
        and authorizer.may_see(each.partition.topic)
    ]


def visible_problem(problem: str | None, target: str, authorizer: Authorizer) -> str | None:
    """A problem names the topic that the records go to, and says what state it is in."""
    return _HIDDEN_PROBLEM if problem and not authorizer.may_see(target) else problem
