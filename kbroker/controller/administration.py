"""ElectLeaders (KIP-460), AlterPartitionReassignments (KIP-455) and UnregisterBroker."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from kbroker.config.broker import BrokerConfig
from kbroker.config.setting import quote
from kbroker.controller import elections
from kbroker.controller.controller import Controller
from kbroker.controller.elections import ElectionPolicy
from kbroker.controller.image import MetadataImage
from kbroker.controller.partition_changes import ElectionPolicies
from kbroker.controller.reassignments import cancel_reassignment, start_reassignment
from kbroker.controller.records import (
    NO_NODE,
    MetadataRecord,
    PartitionRecord,
    UnregisterBrokerRecord,
)
from kbroker.controller.topic_rules import check_replicas
from kbroker.protocol.errors import ApiError, Error
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps, paced

logger = logging.getLogger(__name__)

T = TypeVar("T")
TopicPartition = tuple[str, int]
Outcomes = list[ApiError | None]


class ClusterAdministration:
    def __init__(self, controller: Controller, config: BrokerConfig) -> None:
        self._controller = controller
        self._config = config

    async def elect(self, partitions: Sequence[TopicPartition], *, unclean: bool) -> Outcomes:
        def change(
            state: PartitionRecord, _: None, image: MetadataImage, policy: ElectionPolicy
        ) -> PartitionRecord:
            if state.leader != NO_NODE if unclean else state.leader == state.replicas[0]:
                raise ApiError(Error.ELECTION_NOT_NEEDED, "It has such a leader already.")
            elected = (
                elections.elect_unclean(state, image.live)
                if unclean
                else elections.elect_preferred(state)
            )
            if elected is not state:
                return elected
            if unclean:
                raise ApiError(Error.ELIGIBLE_LEADERS_NOT_AVAILABLE, "No replica is up.")
            message = f"Broker {state.replicas[0]} is not in sync."
            raise ApiError(Error.PREFERRED_LEADER_NOT_AVAILABLE, message)

        return await self._change_each(
            await paced(list_in_steps((key, None) for key in partitions)), change
        )

    async def reassign(
        self, moves: Sequence[tuple[TopicPartition, list[int] | None]], *, keeps_factor: bool
    ) -> Outcomes:
        """None in place of the replicas cancels a reassignment."""

        def change(
            state: PartitionRecord,
            target: list[int] | None,
            image: MetadataImage,
            policy: ElectionPolicy,
        ) -> PartitionRecord:
            if target is None:
                return cancel_reassignment(state, policy)
            check_replicas(target, image)
            factor = len(state.replicas) - len(state.removing_replicas)
            if keeps_factor and len(target) != factor:
                message = f"The replication factor would change from {factor} to {len(target)}."
                raise ApiError(Error.INVALID_REPLICATION_FACTOR, message)
            return start_reassignment(state, target)

        return await self._change_each(moves, change)

    async def unregister(self, node_id: int) -> None:
        """As in Kafka, the broker's replicas stay assigned until they are reassigned."""

        def decide(image: MetadataImage) -> list[MetadataRecord]:
            if node_id not in image.brokers:
                message = f"Broker {node_id} is not registered."
                raise ApiError(Error.BROKER_ID_NOT_REGISTERED, message)
            if node_id in image.live or image.workers:
                message = f"Broker {node_id} is running; stop it first."
                raise ApiError(Error.INVALID_REQUEST, message)
            return [UnregisterBrokerRecord(node_id)]

        await self._controller.commit(decide)
        logger.info("unregistered broker %d", node_id)

    async def _change_each(
        self,
        items: Sequence[tuple[TopicPartition, T]],
        change: Callable[[PartitionRecord, T, MetadataImage, ElectionPolicy], PartitionRecord],
    ) -> Outcomes:
        outcomes: Outcomes = []

        def decide(image: MetadataImage) -> Steps[list[MetadataRecord]]:
            outcomes.clear()
            policies = ElectionPolicies(image, self._config)
            changed: dict[TopicPartition, PartitionRecord] = {}
            for key, argument in items:
                try:
                    if (state := changed.get(key) or image.state_of(*key)) is None:
                        message = f"There is no partition {key[1]} of {quote(key[0])}."
                        raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION, message)
                    policy = policies[image.topics[key[0]]]
                    state = change(state, argument, image, policy)
                    changed[key] = elections.settle(state, image.live, policy)
                    outcomes.append(None)
                except ApiError as error:
                    outcomes.append(error.with_traceback(None))
                yield None
            records: list[MetadataRecord] = []
            for key, state in changed.items():
                records += [state] if state != image.state_of(*key) else []
                yield None
            return records

        await self._controller.commit(decide)
        return outcomes
