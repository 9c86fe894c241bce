"""Broker registration: the records with which a broker joins, or rejoins with a new session."""

from collections.abc import Callable, Set
from dataclasses import replace

from kbroker.cluster.active_controller import gone_brokers
from kbroker.cluster.isr_manager import with_own_log_end
from kbroker.cluster.replica_checkpoint import LogIntegrity
from kbroker.config.broker import BrokerConfig
from kbroker.controller import elections
from kbroker.controller.elections import ElectionPolicy
from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.partition_changes import change_all
from kbroker.controller.records import (
    FenceBrokerRecord,
    MetadataRecord,
    PartitionRecord,
    RegisterBrokerRecord,
)
from kbroker.errors import StartupError
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.steps import Steps


class NodeIdInUseError(StartupError):
    """Another process is registered under this broker's id."""


def register(
    registration: RegisterBrokerRecord,
    ended_sessions: Set[str],
    replicas: ReplicaManager,
    integrity_of: Callable[[Partition], LogIntegrity],
    config: BrokerConfig,
    is_first: bool,
    image: MetadataImage,
) -> Steps[list[MetadataRecord]]:
    node, before = registration.node_id, image.brokers.get(registration.node_id)
    if (before.session == registration.session) if before else not is_first:
        return []
    is_new_run = before is None or before.incarnation != registration.incarnation
    gone = gone_brokers(image, ended_sessions)
    if is_new_run and (node in image.live - gone or (before and not is_first)):
        raise node_id_in_use(image, node)
    # Brokers that went down together leave together, so that each may lead on its return.
    leaving = gone | {node} if is_new_run else gone - {node}

    def change(
        topic: TopicImage, state: PartitionRecord, policy: ElectionPolicy
    ) -> PartitionRecord:
        state = elections.shrink_isr(state, leaving, policy)
        if node not in state.replicas:
            return state
        partition = replicas.of_topic(topic.id)[state.index]
        integrity = integrity_of(partition) if is_new_run else LogIntegrity.WHOLE
        if integrity is LogIntegrity.LOST:
            state = elections.after_data_loss(state, node, policy)
        elif integrity is LogIntegrity.UNSURE:
            state = elections.after_unclean_shutdown(state, node, policy)
        return with_own_log_end(state, partition, node)

    return [
        *map(FenceBrokerRecord, sorted(gone - {node})),
        replace(registration, epoch=image.position),
        *(yield from change_all(image, config, image.live - gone | {node}, change)),
    ]


def node_id_in_use(image: MetadataImage, node: int) -> NodeIdInUseError:
    places = ", ".join(f"{host}:{port}" for host, port in image.brokers[node].endpoints.values())
    return NodeIdInUseError(
        f"node id {node} is in use by the broker at {places}; stop that one, or give this one "
        "another --node-id and its own data directory"
    )
