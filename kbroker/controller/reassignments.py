"""Starting and cancelling a partition's move. `elections.settled` ends it."""

from dataclasses import replace

from kbroker.controller.elections import ElectionPolicy, with_replicas
from kbroker.controller.records import PartitionSet
from kbroker.protocol.errors import ApiError, Error


def retargeted(state: PartitionSet, target: list[int]) -> PartitionSet:
    """It takes the place of any move that is under way."""
    adding = [node for node in target if node not in state.replicas or node in state.adding]
    removing = [node for node in state.replicas if node not in target]
    replicas = target + sorted(removing)
    return replace(state, replicas=replicas, adding=sorted(adding), removing=sorted(removing))


def cancelled(state: PartitionSet, policy: ElectionPolicy) -> PartitionSet:
    if not (state.adding or state.removing):
        raise ApiError(Error.NO_REASSIGNMENT_IN_PROGRESS, "No reassignment is in progress.")
    replicas = [node for node in state.replicas if node not in state.adding]
    complete = state.isr or state.eligible + state.doubtful
    if set(complete).isdisjoint(replicas) and complete and not policy.allows_unclean:
        message = "Only the new replicas are in sync, so records would be lost."
        raise ApiError(Error.INVALID_REPLICA_ASSIGNMENT, message)
    return with_replicas(state, replicas)
