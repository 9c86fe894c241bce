"""DescribeTopicPartitions."""

from kbroker.api.call import Call
from kbroker.api.metadata import describe_missing, describe_partitions
from kbroker.controller.image import Topic
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.describe_topic_partitions import (
    Cursor,
    DescribedPartition,
    DescribedTopic,
    DescribeTopicPartitionsRequest,
    DescribeTopicPartitionsResponse,
)
from kbroker.security.acls import Resource


def handle(request: DescribeTopicPartitionsRequest, call: Call) -> DescribeTopicPartitionsResponse:
    known = call.services.image.topics
    names = {topic.name for topic in request.topics}
    cursor = request.cursor or Cursor()
    if cursor.partition_index < 0 or (request.cursor and names and cursor.topic_name not in names):
        raise RefusalError(Error.INVALID_REQUEST)
    room = max(1, min(request.response_partition_limit, call.services.config.max_page_partitions))
    response = DescribeTopicPartitionsResponse()
    due = sorted(name for name in names or known if name >= cursor.topic_name)
    for name in filter(call.access.may_see, due):
        if not room:
            response.next_cursor = Cursor(name, 0)
            break
        if name not in known:
            error = describe_missing(name).error_code
            response.topics.append(DescribedTopic(error, name))
            continue
        first = cursor.partition_index if name == cursor.topic_name else 0
        response.topics.append(_describe(known[name], slice(first, first + room), call))
        if first + room < len(known[name].partitions):
            response.next_cursor = Cursor(name, first + room)
            break
        room -= len(response.topics[-1].partitions)
    for topic in response.topics:
        topic.topic_authorized_operations = call.access.operations_on(
            Resource.TOPIC, topic.name or ""
        )
    response.topics += [
        DescribedTopic(Error.TOPIC_AUTHORIZATION_FAILED, name)
        for name in (due if names else ())
        if not call.access.may_see(name)
    ]
    return response


def refuse(
    request: DescribeTopicPartitionsRequest, refusal: RefusalError, call: Call
) -> DescribeTopicPartitionsResponse:
    topics = [DescribedTopic(refusal.code, topic.name) for topic in request.topics]
    return DescribeTopicPartitionsResponse(topics=topics)


def _describe(topic: Topic, page: slice, call: Call) -> DescribedTopic:
    partitions = [
        DescribedPartition(
            Error.NONE,
            each.partition_index,
            each.leader_id,
            each.leader_epoch,
            each.replica_nodes,
            each.isr_nodes,
            eligible_leader_replicas=topic.partitions[each.partition_index].eligible,
            last_known_elr=topic.partitions[each.partition_index].doubtful,
            offline_replicas=each.offline_replicas,
        )
        for each in describe_partitions(topic, call)[page]
    ]
    return DescribedTopic(Error.NONE, topic.name, topic.id, topic.is_internal, partitions)
