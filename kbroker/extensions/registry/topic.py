"""The `_schemas` topic: how it is made, what makes it unfit, and how its leader is read.

It is an ordinary topic, which another registry may own. So only a node that serves the registry has
rules for it, or changes it.
"""

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import MetadataImage
from kbroker.controller.topic_rules import TopicSpec, most_replicas
from kbroker.extensions.registry.settings import SCHEMAS_TOPIC, SCHEMAS_TOPIC_RULES
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.read_schema_log import ReadSchemaLogRequest, ReadSchemaLogResponse
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.steps import Steps

_READ_BYTES = 1024 * 1024


def new_topic(image: MetadataImage, config: BrokerConfig) -> TopicSpec:
    factor = min(SCHEMAS_TOPIC_RULES.replication_factor(config), most_replicas(image))
    return TopicSpec(SCHEMAS_TOPIC, 1, factor, SCHEMAS_TOPIC_RULES.default_configs)


def led_partition(replicas: ReplicaManager, topic_id: bytes) -> Partition:
    """Raises `ApiError` unless the topic is fit, and this node leads it."""
    partition = replicas.leading(topic_id, 0)
    if partition.topic != SCHEMAS_TOPIC:
        raise ApiError(Error.INVALID_REQUEST, f"That is not the id of {SCHEMAS_TOPIC}.")
    if (count := len(replicas.of_topic(topic_id))) > 1:
        message = f"it has {count} partitions, and a schema registry needs a topic with one"
        raise ApiError(Error.INVALID_PARTITIONS, message)
    if "delete" in partition.log.config.cleanup_policy:
        message = "its cleanup.policy would delete schemas; set cleanup.policy=compact on it"
        raise ApiError(Error.INVALID_CONFIG, message)
    return partition


def committed_end(partition: Partition) -> int:
    """A new leader's high watermark may be below what its predecessor has confirmed (KIP-207)."""
    if partition.followers and partition.high_watermark < partition.followers.epoch_start:
        raise ApiError(Error.OFFSET_NOT_AVAILABLE, "its new leader is waiting for the followers")
    return partition.high_watermark


def read_log(
    replicas: ReplicaManager, request: ReadSchemaLogRequest
) -> Steps[ReadSchemaLogResponse]:
    partition = led_partition(replicas, request.topic_id)
    return (yield from partition.reading(_read(partition, request)))


def _read(partition: Partition, request: ReadSchemaLogRequest) -> Steps[ReadSchemaLogResponse]:
    if request.leader_epoch > partition.leader_epoch:
        raise ApiError(Error.UNKNOWN_LEADER_EPOCH)
    log, end = partition.log, committed_end(partition)
    response = ReadSchemaLogResponse(leader_epoch=partition.leader_epoch, high_watermark=end)
    if request.offset and request.leader_epoch != partition.leader_epoch:
        epoch, epoch_end = log.epochs.end_of(request.last_epoch, log.end_offset)
        response.is_diverged = epoch != request.last_epoch or epoch_end < request.offset
    response.is_diverged |= request.offset > log.end_offset
    if request.offset < end and not response.is_diverged:
        offset = yield from log.indexed_from(request.offset)
        if found := log.read(offset, end, _READ_BYTES):
            response.batches = bytes(found.read())
    response.removed_below = log.marks.removed_below
    return response
