"""Metadata lists brokers, topics and leaders, and may create the topics that it is asked about."""

import logging
from collections.abc import Container, Iterable, Iterator

from kbroker.api.acl_rules import checked_by_handler
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome
from kbroker.controller.image import INTERNAL_TOPICS, TopicImage
from kbroker.controller.records import NO_NODE, PartitionRecord
from kbroker.controller.topic_names import check_name
from kbroker.controller.topic_rules import TopicSpec
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.metadata import (
    MetadataBroker,
    MetadataPartition,
    MetadataRequest,
    MetadataResponse,
    MetadataTopic,
    WantedTopic,
)
from kbroker.protocol.schema import NO_UUID, OPERATIONS_OMITTED
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import distinct_in_steps, filter_in_steps, list_in_steps
from kbroker.system.steps import Steps

logger = logging.getLogger(__name__)

_IDS_SINCE = 12
_MANY_PARTITIONS = 1000
_DENIED = Error.TOPIC_AUTHORIZATION_FAILED


def handle(request: MetadataRequest, call: Call) -> Steps[Outcome[MetadataResponse]]:
    reachable = call.endpoints()
    response = MetadataResponse(
        brokers=[
            MetadataBroker(node_id, host, port, call.image.brokers[node_id].rack)
            for node_id, (host, port) in reachable.items()
        ],
        cluster_id=call.image.cluster_id,
        controller_id=call.controller_id,
    )
    response.topics = yield from _topics(request.topics, reachable, call)
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = call.authorizer.operations_on(Resource.CLUSTER)
    if request.include_topic_authorized_operations:
        for topic in response.topics:
            if topic.name is not None and topic.error_code != _DENIED:
                operations = call.authorizer.operations_on(Resource.TOPIC, topic.name)
                topic.topic_authorized_operations = operations
            yield None
    may_create = request.allow_auto_topic_creation and call.config.auto_create_topics
    if may_create and (missing := (yield from _to_create(response.topics, call))):
        specs = yield from list_in_steps(map(call.topics.default_spec, missing))
        return call.defer(_create_then_reply(specs, response, call))
    return response


def error_response(
    request: MetadataRequest, error: ApiError, call: Call
) -> Steps[MetadataResponse]:
    topics = yield from list_in_steps(
        MetadataTopic(error.code, each.name or "", each.topic_id) for each in request.topics or []
    )
    return MetadataResponse(topics=topics, error_code=error.code)


def describe_partitions(
    topic: TopicImage, states: list[PartitionRecord], reachable: Container[int], call: Call
) -> Steps[list[MetadataPartition]]:
    """`reachable` has the brokers that the reply may name as leaders."""
    own_id, local = call.config.node_id, call.replicas.of_topic(topic.id)

    def describe(state: PartitionRecord) -> MetadataPartition:
        entry = MetadataPartition(
            Error.NONE, state.index, state.leader, state.leader_epoch, state.replicas, state.isr
        )
        entry.offline_replicas = [node for node in state.replicas if node not in reachable]
        if state.index < len(local) and local[state.index].has_failed:
            entry.offline_replicas.append(own_id)
        if state.leader == NO_NODE or state.leader in entry.offline_replicas:
            entry.error_code, entry.leader_id = Error.LEADER_NOT_AVAILABLE, NO_NODE
        return entry

    return list_in_steps(map(describe, states))


def _topics(
    wanted: list[WantedTopic] | None, reachable: Container[int], call: Call
) -> Steps[list[MetadataTopic]]:
    found: Iterable[TopicImage | MetadataTopic | None]
    if wanted is None or (not wanted and call.version == 0):
        every = list(call.image.topics.values())
        found = (topic if call.authorizer.may_see(topic.name) else None for topic in every)
    elif with_id := (yield from filter_in_steps(lambda each: each.topic_id != NO_UUID, wanted)):
        if call.version < _IDS_SINCE:
            raise ApiError(Error.INVALID_REQUEST)
        # As in Kafka, the names are then ignored.
        ids = yield from distinct_in_steps(each.topic_id for each in with_id)
        found = (_by_id(topic_id, call) for topic_id in ids)
    elif (yield from filter_in_steps(lambda each: each.name is None, wanted)):
        raise ApiError(Error.INVALID_REQUEST)
    else:
        names = yield from distinct_in_steps(each.name or "" for each in wanted)
        found = (_by_name(name, call) for name in names)
    described: list[MetadataTopic] = []
    partition_count = 0
    for count, topic in enumerate(found):
        if count:
            yield None
        if isinstance(topic, TopicImage):
            partition_count += len(topic.partitions)
            if partition_count > _MANY_PARTITIONS:
                yield from call.take_large_reply_permit()
            partitions = yield from describe_partitions(topic, topic.partitions[:], reachable, call)
            described.append(
                MetadataTopic(Error.NONE, topic.name, topic.id, topic.is_internal, partitions)
            )
        elif topic:
            described.append(topic)
    return described


def _by_id(topic_id: bytes, call: Call) -> TopicImage | MetadataTopic:
    """Returns the topic, or its error entry."""
    topic = call.image.topics_by_id.get(topic_id)
    if topic and call.authorizer.may_see(topic.name):
        return topic
    return MetadataTopic(_DENIED if topic else Error.UNKNOWN_TOPIC_ID, None, topic_id)


def _by_name(name: str, call: Call) -> TopicImage | MetadataTopic:
    if not call.authorizer.may_see(name):
        return MetadataTopic(
            call.authorizer.denial(Operation.DESCRIBE, Resource.TOPIC, name).code, name
        )
    return call.image.topics.get(name) or describe_missing(name)


def _to_create(topics: list[MetadataTopic], call: Call) -> Steps[list[str]]:
    """The missing topics that the client may create. The others get an authorization error."""
    names, may = [], call.authorizer.may
    missing = yield from filter_in_steps(
        lambda topic: topic.error_code == Error.UNKNOWN_TOPIC_OR_PARTITION, topics
    )
    for topic in missing:
        name = topic.name or ""
        if may(Operation.CREATE, Resource.CLUSTER) or may(Operation.CREATE, Resource.TOPIC, name):
            names.append(name)
        else:
            topic.error_code = call.authorizer.denial(Operation.CREATE, Resource.TOPIC, name).code
            topic.topic_authorized_operations = OPERATIONS_OMITTED
        yield None
    return names


def describe_missing(name: str) -> MetadataTopic:
    try:
        check_name(name)
    except ApiError as error:
        return MetadataTopic(error.code, name)
    return MetadataTopic(Error.UNKNOWN_TOPIC_OR_PARTITION, name, NO_UUID, name in INTERNAL_TOPICS)


async def _create_then_reply(
    specs: list[TopicSpec], response: MetadataResponse, call: Call
) -> MetadataResponse:
    """As under KRaft, this reply says that the topics are unknown, and the next one has them."""
    try:
        await call.topics.ensure(specs)
    except ApiError as error:
        logger.warning("cannot create a topic on demand: %s", error)
    return response


def _auto_created_topics(request: MetadataRequest) -> Iterator[str]:
    topics = request.topics if request.allow_auto_topic_creation else None
    return (topic.name or "" for topic in topics or ())


HANDLER = ApiHandler[MetadataRequest, MetadataResponse](
    handle, error_response, acl=checked_by_handler, auto_created_topics=_auto_created_topics
)
