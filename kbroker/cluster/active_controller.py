"""The active controller's decisions: fence brokers whose sessions ended, and elect leaders."""

from collections.abc import Set

from kbroker.config.broker import BrokerConfig
from kbroker.controller import elections
from kbroker.controller.image import MetadataImage
from kbroker.controller.internal_topics import plan_more_replicas
from kbroker.controller.partition_changes import change_all
from kbroker.controller.records import ActiveControllerRecord, FenceBrokerRecord, MetadataRecord
from kbroker.system.steps import Steps


def gone_brokers(image: MetadataImage, ended_sessions: Set[str]) -> set[int]:
    return {node for node in image.live if image.brokers[node].session in ended_sessions}


def has_work(config: BrokerConfig, ended_sessions: Set[str], image: MetadataImage) -> bool:
    """Whether `plan_changes` would return records. It does not visit every partition."""
    gone = gone_brokers(image, ended_sessions)
    if not _is_active_controller(config.node_id, gone, image):
        return False
    return bool(image.controller_id != config.node_id or gone or plan_more_replicas(image, config))


def plan_changes(
    config: BrokerConfig, ended_sessions: Set[str], image: MetadataImage
) -> Steps[list[MetadataRecord]]:
    node, gone = config.node_id, gone_brokers(image, ended_sessions)
    if not _is_active_controller(node, gone, image):
        return []
    elected = [] if image.controller_id == node else [ActiveControllerRecord(node)]
    changes = (yield from fence(config, gone, image)) if gone else plan_more_replicas(image, config)
    return [*elected, *changes]


def fence(
    config: BrokerConfig, nodes: Set[int], image: MetadataImage
) -> Steps[list[MetadataRecord]]:
    fenced = [FenceBrokerRecord(node) for node in sorted(nodes & image.live)]
    return [*fenced, *(yield from change_all(image, config, image.live - nodes))] if fenced else []


def restore_preferred_leaders(
    config: BrokerConfig, image: MetadataImage
) -> Steps[list[MetadataRecord]]:
    if image.controller_id != config.node_id:
        return []
    steps = change_all(
        image, config, image.live, lambda _, state, __: elections.elect_preferred(state)
    )
    return (yield from steps)


def _is_active_controller(node: int, gone: Set[int], image: MetadataImage) -> bool:
    """The first broker to find the active controller gone takes its place."""
    live = image.live - gone
    return node in live and image.controller_id not in live - {node}
