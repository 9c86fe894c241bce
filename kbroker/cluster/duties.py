"""What the elected controller does: it reacts to brokers coming and going."""

from collections.abc import Set

from kbroker.config.broker import BrokerConfig
from kbroker.controller import elections
from kbroker.controller.image import Image
from kbroker.controller.internal_topics import plan_more_replicas
from kbroker.controller.partition_changes import change_all
from kbroker.controller.records import BrokerFenced, ControllerElected, Record


def gone_brokers(image: Image, ended_sessions: Set[str]) -> set[int]:
    return {node for node in image.live if image.brokers[node].session in ended_sessions}


def next_duty(config: BrokerConfig, ended_sessions: Set[str], image: Image) -> list[Record]:
    """The first broker to find the controller gone takes its place."""
    node, gone = config.node_id, gone_brokers(image, ended_sessions)
    live = image.live - gone
    if node not in live or image.controller_id in live - {node}:
        return []
    elected: list[Record] = [] if image.controller_id == node else [ControllerElected(node)]
    return elected + (fence(config, gone, image) if gone else plan_more_replicas(image, config))


def fence(config: BrokerConfig, nodes: Set[int], image: Image) -> list[Record]:
    fenced = [BrokerFenced(node) for node in sorted(nodes & image.live)]
    return [*fenced, *change_all(image, config, image.live - nodes)] if fenced else []


def restore_preferred_leaders(config: BrokerConfig, image: Image) -> list[Record]:
    if image.controller_id != config.node_id:
        return []
    return change_all(image, config, image.live, lambda _, state, __: elections.preferred(state))
