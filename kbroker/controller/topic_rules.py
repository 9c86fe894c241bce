"""Validation of CreateTopics and CreatePartitions, and the records that result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from kbroker.config.broker import BrokerConfig
from kbroker.controller.config_rules import broker_layers, check_topic_configs
from kbroker.controller.image import MetadataImage
from kbroker.controller.metadata_version import check_settings
from kbroker.controller.placement import place_replicas
from kbroker.controller.records import NO_NODE, MetadataRecord, PartitionRecord, TopicRecord
from kbroker.controller.topic_names import check_name
from kbroker.controller.topic_policies import ReservedTopic, reservation_of
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.resources import ResourceType
from kbroker.system.bulk import COSTLY_ITEMS, list_in_steps
from kbroker.system.ids import id_text, new_id
from kbroker.system.steps import Steps

DEFAULT = -1
# Kafka's limit for one request. With the longest name, it also keeps a folder's name legal.
MAX_NEW_PARTITIONS = 10_000
MAX_PARTITIONS = 100_000
_NAMES_PER_STEP = 1024
_KRAFT_TOPIC = "__cluster_metadata"


class TopicSpec(NamedTuple):
    name: str
    partitions: int = DEFAULT
    replication_factor: int = DEFAULT
    configs: Mapping[str, str | None] = {}
    assignments: Sequence[tuple[int, list[int]]] = ()  # Each partition's index and replicas.


class TopicPlan(NamedTuple):
    id: bytes
    name: str
    configs: dict[str, str]
    replicas: list[list[int]]
    live: frozenset[int]
    planned_count: int  # The partitions of this plan and of the request's earlier plans.

    def records(self) -> Iterator[MetadataRecord]:
        yield TopicRecord(id_text(self.id), self.name, self.configs)
        yield from _new_partitions(self.id, 0, self.replicas, self.live)


class PartitionIncrease(NamedTuple):
    name: str
    partitions: int
    assignments: list[list[int]] | None = None  # The replicas of each new partition.


class PartitionIncreasePlan(NamedTuple):
    records: list[MetadataRecord]
    planned_count: int  # The new partitions of this plan and of the request's earlier plans.


def check_request_size(specs: Sequence[TopicSpec], config: BrokerConfig) -> Steps[None]:
    """Kafka refuses all topics of a request that asks for too many partitions in all."""
    total = 0
    for spec in specs:
        count = len(spec.assignments) or spec.partitions
        total += config.num_partitions if count == DEFAULT else max(0, count)
        yield None
    _check_count(total)


def plan_topic(
    spec: TopicSpec, image: MetadataImage, planned: Sequence[TopicPlan], config: BrokerConfig
) -> Steps[TopicPlan]:
    """`planned` are the topics that will be created together with this one."""
    check_name(spec.name)
    if spec.name == _KRAFT_TOPIC:
        raise ApiError(Error.INVALID_REQUEST, f"The name {_KRAFT_TOPIC} is reserved.")
    if spec.name in image.topics:
        raise ApiError(Error.TOPIC_ALREADY_EXISTS, f"Topic '{spec.name}' already exists.")
    yield from _check_collision(spec.name, image)
    if reserved := reservation_of(spec.name, config):
        spec = _with_defaults(spec, reserved, image, config)
    configs = check_topic_configs(
        spec.name,
        spec.configs,
        broker_layers(image, config),
        image,
        lambda: {each.name: each.configs for each in planned},
    )
    check_settings(image.metadata_version, ResourceType.TOPIC, configs)
    planned_count = planned[-1].planned_count if planned else 0
    if spec.assignments:
        replicas = yield from _assigned(spec, image)
    else:
        replicas = yield from list_in_steps(
            _placed(spec, image, config, planned_count), COSTLY_ITEMS
        )
    _check_limit(image, planned_count := planned_count + len(replicas))
    return TopicPlan(new_id(), spec.name, configs, replicas, frozenset(image.live), planned_count)


def plan_partition_increase(
    increase: PartitionIncrease,
    image: MetadataImage,
    planned: Sequence[PartitionIncreasePlan],
    config: BrokerConfig,
) -> Steps[PartitionIncreasePlan]:
    topic = image.topics.get(increase.name)
    if topic is None:
        raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION)
    current, first = len(topic.partitions), topic.partitions[0]
    factor = len(first.replicas) - len(first.removing_replicas)
    added = increase.partitions - current
    if added <= 0:
        message = f"The topic has {current} partitions, and the count can only rise."
        raise ApiError(Error.INVALID_PARTITIONS, message)
    if topic.is_internal:
        # Group and transactional ids would hash to other partitions than those with their state.
        raise ApiError(Error.INVALID_PARTITIONS, "An internal topic's partitions are fixed.")
    if reserved := reservation_of(topic.name, config):
        raise ApiError(Error.INVALID_PARTITIONS, reserved.partitions_error)
    if increase.assignments is not None and len(increase.assignments) != added:
        raise _bad_assignment(f"{added} new partitions need {added} assignments.")
    planned_count = added + (planned[-1].planned_count if planned else 0)
    _check_limit(image, planned_count)
    for replicas in increase.assignments or []:
        _check_new_replicas(replicas, image, factor)
        yield None
    if not increase.assignments:
        _check_factor(factor, image, "Start a broker.")
    indexes, turn = range(current, increase.partitions), image.partition_count
    placed = increase.assignments or place_replicas(image, topic.name, indexes, factor, turn)
    records = yield from list_in_steps(
        _new_partitions(topic.id, current, placed, image.live), COSTLY_ITEMS
    )
    return PartitionIncreasePlan(records, planned_count)


def most_replicas(image: MetadataImage) -> int:
    return 1 if image.workers else len(image.brokers)


def check_replicas(replicas: list[int], image: MetadataImage) -> None:
    if not replicas or len(set(replicas)) < len(replicas):
        raise _bad_assignment("Each partition needs at least one replica, each on its own broker.")
    if unknown := set(replicas) - set(image.brokers):
        raise _bad_assignment(f"Broker {min(unknown)} is not registered.")
    if image.workers:
        raise _bad_assignment("Workers share their partitions out by themselves.")


def _with_defaults(
    spec: TopicSpec, reserved: ReservedTopic, image: MetadataImage, config: BrokerConfig
) -> TopicSpec:
    if max(spec.partitions, len(spec.assignments)) > 1:
        raise ApiError(Error.INVALID_PARTITIONS, reserved.partitions_error)
    for name in reserved.required_configs:
        if spec.configs.get(name, wanted := reserved.default_configs[name]) != wanted:
            raise ApiError(Error.INVALID_CONFIG, f"{spec.name} must have {name}={wanted}.")
    if not spec.assignments and spec.partitions == DEFAULT:
        spec = spec._replace(partitions=1)
    if not spec.assignments and spec.replication_factor == DEFAULT:
        factor = min(reserved.replication_factor(config), most_replicas(image))
        spec = spec._replace(replication_factor=factor)
    return spec._replace(configs={**reserved.default_configs, **spec.configs})


def _check_count(new_partition_count: int) -> None:
    if new_partition_count > MAX_NEW_PARTITIONS:
        message = f"One request may create at most {MAX_NEW_PARTITIONS} partitions."
        raise ApiError(Error.POLICY_VIOLATION, message)


def _check_limit(image: MetadataImage, new_partition_count: int) -> None:
    _check_count(new_partition_count)
    if image.partition_count + new_partition_count > MAX_PARTITIONS:
        message = f"The cluster may have at most {MAX_PARTITIONS} partitions."
        raise ApiError(Error.POLICY_VIOLATION, message)


def _check_new_replicas(replicas: list[int], image: MetadataImage, replication_factor: int) -> None:
    check_replicas(replicas, image)
    if len(replicas) != replication_factor:
        raise _bad_assignment(f"Each partition must have {replication_factor} replicas.")
    if image.live.isdisjoint(replicas):
        raise _bad_assignment("Each partition needs a replica on a broker that is up.")


def _check_factor(factor: int, image: MetadataImage, advice: str) -> None:
    if factor > most_replicas(image) or not image.live:
        brokers = (
            "workers, which share a disk" if image.workers else f"{len(image.brokers)} broker(s)"
        )
        message = f"A replication factor of {factor} cannot be reached with {brokers}. {advice}"
        raise ApiError(Error.INVALID_REPLICATION_FACTOR, message)


def _new_partitions(
    topic_id: bytes, first_index: int, replicas: Iterable[list[int]], live: Set[int]
) -> Iterator[MetadataRecord]:
    text = id_text(topic_id)
    for index, nodes in enumerate(replicas, start=first_index):
        # The ISR is empty only if the sole replica is a worker that is down. It leads on return.
        isr = [node for node in nodes if node in live]
        yield PartitionRecord(text, index, nodes, isr, isr[0] if isr else NO_NODE, 0)


def _check_collision(name: str, image: MetadataImage) -> Steps[None]:
    """Kafka's metric names do not tell '.' from '_', so it refuses the second of such a pair."""
    if "." in name or "_" in name:
        unified = name.replace(".", "_")
        for number, other in enumerate(image.topics, start=1):
            if not number % _NAMES_PER_STEP:
                yield None
            if len(other) == len(name) and other.replace(".", "_") == unified:
                message = f"Topic '{name}' collides with existing topic '{other}'."
                raise ApiError(Error.INVALID_TOPIC_EXCEPTION, message)


def _assigned(spec: TopicSpec, image: MetadataImage) -> Steps[list[list[int]]]:
    if (spec.partitions, spec.replication_factor) != (DEFAULT, DEFAULT):
        message = "With an assignment, the partition count and replication factor must be -1."
        raise ApiError(Error.INVALID_REQUEST, message)
    assignments = sorted(spec.assignments)
    for _, replicas in assignments:
        _check_new_replicas(replicas, image, len(assignments[0][1]))
        yield None
    if [index for index, _ in assignments] != list(range(len(assignments))):
        raise _bad_assignment("Partitions must be numbered 0, 1, 2 and so on, each once.")
    return [replicas for _, replicas in assignments]


def _placed(
    spec: TopicSpec, image: MetadataImage, config: BrokerConfig, planned_count: int
) -> Iterator[list[int]]:
    factor, count = spec.replication_factor, spec.partitions
    if factor == 0 or factor < DEFAULT:
        message = "The replication factor must be positive, or -1 for the default."
        raise ApiError(Error.INVALID_REPLICATION_FACTOR, message)
    if count == 0 or count < DEFAULT:
        message = "The number of partitions must be positive, or -1 for the default."
        raise ApiError(Error.INVALID_PARTITIONS, message)
    factor = config.default_replication_factor if factor == DEFAULT else factor
    count = config.num_partitions if count == DEFAULT else count
    _check_limit(image, count)
    if config.cap_replication_factor:
        factor = min(factor, most_replicas(image))
    _check_factor(factor, image, "Lower it, or give the broker replication.factor.cap.enable.")
    return place_replicas(
        image, spec.name, range(count), factor, image.partition_count + planned_count
    )


def _bad_assignment(message: str) -> ApiError:
    return ApiError(Error.INVALID_REPLICA_ASSIGNMENT, message)
