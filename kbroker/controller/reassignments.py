"""Starting and cancelling a reassignment (KIP-455). `elections.settle` completes it."""

from dataclasses import replace

from kbroker.controller.elections import ElectionPolicy, with_replicas
from kbroker.controller.records import PartitionRecord
from kbroker.protocol.errors import ApiError, Error


def start_reassignment(state: PartitionRecord, target: list[int]) -> PartitionRecord:
    """Replaces any reassignment that is in progress."""
    adding = sorted(n for n in target if n not in state.replicas or n in state.adding_replicas)
    removing = sorted(n for n in state.replicas if n not in target)
    replicas = target + removing
    return replace(state, replicas=replicas, adding_replicas=adding, removing_replicas=removing)


def cancel_reassignment(state: PartitionRecord, policy: ElectionPolicy) -> PartitionRecord:
    if not (state.adding_replicas or state.removing_replicas):
        raise ApiError(Error.NO_REASSIGNMENT_IN_PROGRESS, "No reassignment is in progress.")
    replicas = [node for node in state.replicas if node not in state.adding_replicas]
    complete = state.isr or state.elr + state.last_known_elr
    if set(complete).isdisjoint(replicas) and complete and not policy.allows_unclean:
        message = "Only the new replicas are in sync, so records would be lost."
        raise ApiError(Error.INVALID_REPLICA_ASSIGNMENT, message)
    return with_replicas(state, replicas)
