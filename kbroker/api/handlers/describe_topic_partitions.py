"""DescribeTopicPartitions gives topics' partitions, one page at a time (KIP-966)."""

from kbroker.api.acl_rules import checked_by_handler
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler
from kbroker.api.handlers.metadata import describe_missing, describe_partitions
from kbroker.controller.image import TopicImage
from kbroker.controller.records import PartitionRecord
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.describe_topic_partitions import (
    Cursor,
    DescribedPartition,
    DescribedTopic,
    DescribeTopicPartitionsRequest,
    DescribeTopicPartitionsResponse,
)
from kbroker.protocol.messages.metadata import MetadataPartition
from kbroker.security.acls import Resource
from kbroker.system.bulk import distinct_in_steps, filter_in_steps, list_in_steps, sort_in_steps
from kbroker.system.steps import Steps


def handle(
    request: DescribeTopicPartitionsRequest, call: Call
) -> Steps[DescribeTopicPartitionsResponse]:
    known = call.image.topics
    names = yield from distinct_in_steps(topic.name for topic in request.topics)
    cursor = request.cursor or Cursor()
    due = yield from filter_in_steps(lambda name: name >= cursor.topic_name, names or list(known))
    due = yield from sort_in_steps(due)
    is_cursor_unasked = request.cursor and names and due[:1] != [cursor.topic_name]
    if cursor.partition_index < 0 or is_cursor_unasked:
        raise ApiError(Error.INVALID_REQUEST)
    remaining = max(1, min(request.response_partition_limit, call.config.max_page_partitions))
    response, denied = DescribeTopicPartitionsResponse(), []
    for name in due:
        yield None
        topic = known.get(name)
        if not call.authorizer.may_see(name):
            if names:
                denied.append(DescribedTopic(Error.TOPIC_AUTHORIZATION_FAILED, name))
        elif response.next_cursor:
            if not names:
                break
        elif not remaining:
            response.next_cursor = Cursor(name, 0)
        elif topic:
            first = cursor.partition_index if name == cursor.topic_name else 0
            if first + remaining < len(topic.partitions):
                response.next_cursor = Cursor(name, first + remaining)
            states = topic.partitions[first : first + remaining]
            response.topics.append((yield from _describe(topic, states, call)))
            remaining -= len(states)
        elif names:  # Otherwise the topic was deleted in a pause.
            response.topics.append(DescribedTopic(describe_missing(name).error_code, name))
    for described in response.topics:
        operations = call.authorizer.operations_on(Resource.TOPIC, described.name or "")
        described.topic_authorized_operations = operations
        yield None
    response.topics += denied
    return response


def error_response(
    request: DescribeTopicPartitionsRequest, error: ApiError, call: Call
) -> Steps[DescribeTopicPartitionsResponse]:
    topics = yield from list_in_steps(DescribedTopic(error.code, t.name) for t in request.topics)
    return DescribeTopicPartitionsResponse(topics=topics)


def _describe(
    topic: TopicImage, states: list[PartitionRecord], call: Call
) -> Steps[DescribedTopic]:
    def convert(pair: tuple[PartitionRecord, MetadataPartition]) -> DescribedPartition:
        state, entry = pair
        return DescribedPartition(
            Error.NONE,
            entry.partition_index,
            entry.leader_id,
            entry.leader_epoch,
            entry.replica_nodes,
            entry.isr_nodes,
            eligible_leader_replicas=state.elr,
            last_known_elr=state.last_known_elr,
            offline_replicas=entry.offline_replicas,
        )

    entries = yield from describe_partitions(topic, states, call.endpoints(), call)
    partitions = yield from list_in_steps(map(convert, zip(states, entries, strict=True)))
    return DescribedTopic(Error.NONE, topic.name, topic.id, topic.is_internal, partitions)


HANDLER = ApiHandler[DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse](
    handle, error_response, acl=checked_by_handler
)
