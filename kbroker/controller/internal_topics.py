"""Replication of internal topics, which start with too few replicas and gain more as brokers
join."""

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import OFFSETS_TOPIC, TRANSACTIONS_TOPIC, MetadataImage
from kbroker.controller.placement import add_replicas
from kbroker.controller.reassignments import start_reassignment
from kbroker.controller.records import ConfigRecord, MetadataRecord
from kbroker.controller.topic_policies import RESERVED_TOPICS
from kbroker.protocol.resources import ResourceType


def internal_factors(config: BrokerConfig) -> dict[str, int]:
    return {
        OFFSETS_TOPIC: config.offsets_replication_factor,
        TRANSACTIONS_TOPIC: config.transactions_replication_factor,
        **{name: each.replication_factor(config) for name, each in RESERVED_TOPICS.items()},
    }


def replicated_settings(name: str, config: BrokerConfig) -> dict[str, str]:
    if name != TRANSACTIONS_TOPIC:
        return {}
    return {
        "min.insync.replicas": str(config.transactions_min_isr),
        "unclean.leader.election.enable": "false",
    }


def plan_more_replicas(
    image: MetadataImage, config: BrokerConfig, factors: dict[str, int] | None = None
) -> list[MetadataRecord]:
    """`factors` names other topics than the internal ones."""
    records: list[MetadataRecord] = []
    live = [] if image.workers else sorted(image.live)
    for name, factor in (factors or internal_factors(config)).items():
        if not live or (topic := image.topics.get(name)) is None:
            continue
        grown = []
        for state in topic.partitions:
            is_moving = state.adding_replicas or state.removing_replicas
            if len(state.replicas) < factor and not is_moving:
                turn = state.index % len(live)
                replicas = add_replicas(image, state.replicas, live[turn:] + live[:turn], factor)
                grown += [start_reassignment(state, replicas)] if replicas != state.replicas else []
        configs = replicated_settings(name, config) | topic.configs
        if grown and configs != topic.configs:
            records.append(ConfigRecord(ResourceType.TOPIC, name, configs))
        records += grown
    return records
