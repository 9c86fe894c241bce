"""OffsetDelete deletes a group's offsets in topics that no member subscribes to (KIP-496)."""

from kbroker.api.acl_rules import on_topic, split_denied
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, ResponseHook, always, code_only
from kbroker.api.offset_commits import unknown_first
from kbroker.group_coordinator.deletion import OffsetDeletion
from kbroker.protocol.classic_consumer import CONSUMER_PROTOCOL
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.common import PartitionError, TopicErrors
from kbroker.protocol.messages.offset_delete import OffsetDeleteRequest, OffsetDeleteResponse
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import CHUNK_ITEMS, WorkCounter, list_in_steps
from kbroker.system.steps import Steps


def handle(request: OffsetDeleteRequest, call: Call) -> Steps[Outcome[OffsetDeleteResponse]]:
    shard = call.groups.shard_of_named(request.group_id)
    while True:
        group = shard.existing_group(request.group_id, with_offsets=True)
        if group.members and group.protocol_type != CONSUMER_PROTOCOL:
            raise ApiError(Error.NON_EMPTY_GROUP)
        read_subscriptions = group.subscription_reader()
        in_use = yield from read_subscriptions()
        deletion, work = OffsetDeletion(shard, group.id), WorkCounter()
        topics, unused = [], set()
        for topic in request.topics:
            topics.append(answered := TopicErrors(topic.name))
            for each in topic.partitions:
                index, error = each.partition_index, Error.NONE
                if not call.image.has_partition(topic.name, index):
                    error = Error.UNKNOWN_TOPIC_OR_PARTITION
                elif in_use is None or topic.name in in_use:
                    error = Error.GROUP_SUBSCRIBED_TO_TOPIC
                else:
                    unused.add(topic.name)
                    deletion.add((topic.name, index))
                answered.partitions.append(PartitionError(index, error))
                if work.fills_chunk():
                    yield None
            if work.fills_chunk():
                yield None
        response = OffsetDeleteResponse(topics=unknown_first(topics))
        if sum(len(each.partitions) for each in topics) > CHUNK_ITEMS:
            yield None
        if not unused:
            return call.defer(shard.log.reply(response))
        # Start again if a member has subscribed to one of the topics during a pause.
        in_use = yield from read_subscriptions()
        if shard.groups.get(group.id) is group and in_use is not None and unused.isdisjoint(in_use):
            deletion.store()
            return call.defer(shard.log.reply(response))


def _authorize(
    request: OffsetDeleteRequest, call: Call
) -> Steps[ResponseHook[OffsetDeleteResponse]]:
    call.require(Operation.DELETE, Resource.GROUP, request.group_id)
    request.topics, denied = yield from split_denied(request.topics, on_topic(Operation.READ), call)

    def add_errors(response: OffsetDeleteResponse) -> Steps[None]:
        failed = []
        while denied and not response.error_code:
            topic, error = denied.popleft()
            errors = (PartitionError(each.partition_index, error.code) for each in topic.partitions)
            failed.append(TopicErrors(topic.name, (yield from list_in_steps(errors))))
            yield None
        response.topics[:0] = failed

    return add_errors


HANDLER = ApiHandler[OffsetDeleteRequest, OffsetDeleteResponse](
    handle, code_only(OffsetDeleteResponse), acl=_authorize, is_audited=always
)
