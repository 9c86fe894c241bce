"""ConsumerGroupDescribe shows consumer groups, their members and their assignments (KIP-848)."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from kbroker.api.acl_rules import all_of, on_name, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, ResponseHook
from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.group_coordinator.consumer.member_assignment import PartitionId, by_topic_id
from kbroker.group_coordinator.consumer.metadata import ConsumerMember
from kbroker.group_coordinator.consumer.target_assignment import assignor_name
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.consumer_group_describe import (
    AssignedTopic,
    ConsumerGroupDescribeRequest,
    ConsumerGroupDescribeResponse,
    DescribedAssignment,
    DescribedConsumer,
    DescribedConsumerGroup,
)
from kbroker.replication.state_log import reply_after_all
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps

_CLASSIC_MEMBER, _CONSUMER_MEMBER = 0, 1


def handle(
    request: ConsumerGroupDescribeRequest, call: Call
) -> Steps[Outcome[ConsumerGroupDescribeResponse]]:
    groups, logs = [], []
    for group_id in request.group_ids:
        yield None
        try:
            shard = call.groups.shard_of_named(group_id)
            logs.append(shard.log)
            group = shard.consumer_group(group_id, create=False)
            groups.append((yield from _describe(group, call)))
        except ApiError as error:
            groups.append(DescribedConsumerGroup(error.code, error.message, group_id))
            continue
        if request.include_authorized_operations:
            groups[-1].authorized_operations = call.authorizer.operations_on(
                Resource.GROUP, group_id
            )
    return call.defer(reply_after_all(logs, ConsumerGroupDescribeResponse(groups=groups)))


def error_response(
    request: ConsumerGroupDescribeRequest, error: ApiError, call: Call
) -> Steps[ConsumerGroupDescribeResponse]:
    groups = yield from list_in_steps(
        DescribedConsumerGroup(error.code, error.message, each) for each in request.group_ids
    )
    return ConsumerGroupDescribeResponse(groups=groups)


def _describe(group: ConsumerGroup, call: Call) -> Steps[DescribedConsumerGroup]:
    """Shows the group as it is at the first step."""
    described = DescribedConsumerGroup(
        group_id=group.id,
        group_state=group.state,
        group_epoch=group.epoch,
        assignment_epoch=group.target_epoch,
        assignor_name=assignor_name(group),
    )
    for member in [
        ConsumerMember(m.id, m.metadata, m.current, m.target) for m in group.members.values()
    ]:
        described.members.append(_describe_member(member, call))
        yield None
    return described


def _describe_member(member: ConsumerMember, call: Call) -> DescribedConsumer:
    metadata = member.metadata
    return DescribedConsumer(
        member.id,
        metadata.instance_id,
        metadata.rack_id,
        member.current.epoch,
        metadata.client_id,
        metadata.client_host,
        metadata.topic_names,
        metadata.topic_pattern,
        with_names([*member.current.assigned, *member.current.revoking], call),
        with_names(member.target, call),
        _CLASSIC_MEMBER if metadata.classic else _CONSUMER_MEMBER,
    )


def with_names(partitions: Iterable[PartitionId], call: Call) -> DescribedAssignment:
    known = call.image.topics_by_id
    return DescribedAssignment(
        [
            AssignedTopic(i, known[i].name, indexes)
            for i, indexes in by_topic_id(partitions)
            if i in known
        ]
    )


def hide_unauthorized_topics(request: object, call: Call) -> ResponseHook[Any]:
    """Also for share groups, whose members have no target assignment."""

    def is_hidden(group: Any) -> Steps[bool]:
        for member in group.members:
            target = getattr(member, "target_assignment", member.assignment)
            for assigned in chain(member.assignment.topic_partitions, target.topic_partitions):
                if not call.authorizer.may_see(assigned.topic_name):
                    return True
                yield None
            yield None
        return False

    def hide_groups(response: Any) -> Steps[None]:
        why = Error.TOPIC_AUTHORIZATION_FAILED, "The group has topics that you may not describe."
        for index, group in enumerate(response.groups):
            if (yield from is_hidden(group)):
                response.groups[index] = type(group)(*why, group.group_id)
            yield None

    return hide_groups


HANDLER = ApiHandler[ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse](
    handle,
    error_response,
    acl=all_of(
        hide_unauthorized_topics,
        per_item(
            error_response,
            lambda r: r.group_ids,
            lambda r: r.groups,
            on_name(Operation.DESCRIBE, Resource.GROUP),
        ),
    ),
    duplicate_keys=lambda r: r.group_ids,
)
