"""Metadata, which also creates the topics that it is asked about."""

import logging
from collections.abc import Awaitable

from kbroker.api.call import Call
from kbroker.controller.image import INTERNAL_TOPICS, Topic
from kbroker.controller.records import NO_NODE
from kbroker.controller.topic_names import check_name
from kbroker.protocol.errors import Error, RefusalError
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

logger = logging.getLogger(__name__)

_IDS_SINCE = 12
_DENIED = Error.TOPIC_AUTHORIZATION_FAILED


def handle(request: MetadataRequest, call: Call) -> MetadataResponse | Awaitable[MetadataResponse]:
    services = call.services
    response = MetadataResponse(
        brokers=[
            MetadataBroker(node_id, host, port, services.image.brokers[node_id].rack)
            for node_id, (host, port) in call.endpoints().items()
        ],
        cluster_id=services.image.cluster_id,
        controller_id=call.controller_id,
        topics=_topics(request.topics, call),
    )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = call.access.operations_on(Resource.CLUSTER)
    if request.include_topic_authorized_operations:
        for topic in response.topics:
            if topic.name is not None and topic.error_code != _DENIED:
                rights = call.access.operations_on(Resource.TOPIC, topic.name)
                topic.topic_authorized_operations = rights
    may_create = request.allow_auto_topic_creation and services.config.auto_create_topics
    if may_create and (missing := _to_create(response.topics, call)):
        return _create_then_reply(missing, response, call)
    return response


def refuse(request: MetadataRequest, refusal: RefusalError, call: Call) -> MetadataResponse:
    topics = [MetadataTopic(refusal.code, t.name or "", t.topic_id) for t in request.topics or []]
    return MetadataResponse(topics=topics, error_code=refusal.code)


def describe_partitions(topic: Topic, call: Call) -> list[MetadataPartition]:
    described, reachable = [], call.endpoints()
    own_id, local = call.services.config.node_id, call.services.replicas.of_topic(topic.id)
    for state in topic.partitions:
        entry = MetadataPartition(
            Error.NONE, state.index, state.leader, state.leader_epoch, state.replicas, state.isr
        )
        entry.offline_replicas = [node for node in state.replicas if node not in reachable]
        if state.index < len(local) and local[state.index].has_failed:
            entry.offline_replicas.append(own_id)
        if state.leader == NO_NODE or state.leader in entry.offline_replicas:
            entry.error_code, entry.leader_id = Error.LEADER_NOT_AVAILABLE, NO_NODE
        described.append(entry)
    return described


def _topics(wanted: list[WantedTopic] | None, call: Call) -> list[MetadataTopic]:
    image = call.services.image
    if wanted is None or (not wanted and call.version == 0):
        return [
            _describe(topic, call)
            for name, topic in image.topics.items()
            if call.access.may_see(name)
        ]
    ids = dict.fromkeys(each.topic_id for each in wanted if each.topic_id != NO_UUID)
    if (ids and call.version < _IDS_SINCE) or (not ids and any(t.name is None for t in wanted)):
        raise RefusalError(Error.INVALID_REQUEST)
    if ids:  # Like Kafka, then ignore the names.
        return [_by_id(topic_id, call) for topic_id in ids]
    return [_by_name(name, call) for name in dict.fromkeys(each.name or "" for each in wanted)]


def _by_id(topic_id: bytes, call: Call) -> MetadataTopic:
    topic = call.services.image.topics_by_id.get(topic_id)
    if topic and call.access.may_see(topic.name):
        return _describe(topic, call)
    return MetadataTopic(_DENIED if topic else Error.UNKNOWN_TOPIC_ID, None, topic_id)


def _by_name(name: str, call: Call) -> MetadataTopic:
    if not call.access.may_see(name):
        return MetadataTopic(
            call.access.denial(Operation.DESCRIBE, Resource.TOPIC, name).code, name
        )
    topic = call.services.image.topics.get(name)
    return _describe(topic, call) if topic else describe_missing(name)


def _to_create(topics: list[MetadataTopic], call: Call) -> list[str]:
    """Those that the client may not create are marked as refused."""
    names, may = [], call.access.may
    for topic in (each for each in topics if each.error_code == Error.UNKNOWN_TOPIC_OR_PARTITION):
        name = topic.name or ""
        if may(Operation.CREATE, Resource.CLUSTER) or may(Operation.CREATE, Resource.TOPIC, name):
            names.append(name)
        else:
            topic.error_code = call.access.denial(Operation.CREATE, Resource.TOPIC, name).code
            topic.topic_authorized_operations = OPERATIONS_OMITTED
    return names


def _describe(topic: Topic, call: Call) -> MetadataTopic:
    partitions = describe_partitions(topic, call)
    return MetadataTopic(Error.NONE, topic.name, topic.id, topic.is_internal, partitions)


def describe_missing(name: str) -> MetadataTopic:
    try:
        check_name(name)
    except RefusalError as refusal:
        return MetadataTopic(refusal.code, name)
    return MetadataTopic(Error.UNKNOWN_TOPIC_OR_PARTITION, name, NO_UUID, name in INTERNAL_TOPICS)


async def _create_then_reply(
    names: list[str], response: MetadataResponse, call: Call
) -> MetadataResponse:
    """As under KRaft, this reply says that the topics are unknown, and the next one has them."""
    topics = call.services.topics
    try:
        await topics.ensure([topics.default_spec(name) for name in names])
    except RefusalError as refusal:
        logger.warning("cannot create a topic on demand: %s", refusal)
    return response
