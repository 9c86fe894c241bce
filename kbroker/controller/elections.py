"""Leader election and ISR changes, with eligible leader replicas (KIP-966): a partition's state
goes in, and its next state comes out.

A record is committed once every replica in the ISR has it, and nothing is committed while `elr` or
`last_known_elr` has a member. So all three lists name replicas that were given every committed
record, and a leader comes only from them, unless the election is unclean.
"""

from collections.abc import Collection, Iterable, Set
from dataclasses import replace
from typing import NamedTuple

from kbroker.config.topic import TopicConfig
from kbroker.controller.records import NO_NODE, PartitionRecord

# The end offset that a replica gives if its log is offline.
UNREADABLE = -1


class ElectionPolicy(NamedTuple):
    min_isr: int = 1
    allows_unclean: bool = False
    syncs_writes: bool = True

    @classmethod
    def of(cls, config: TopicConfig) -> "ElectionPolicy":
        return cls(config.min_insync_replicas, config.unclean_leader_election, config.syncs_writes)


def is_under_min_isr(state: PartitionRecord, min_isr: int) -> bool:
    """As in Kafka, the minimum is capped at the number of replicas."""
    return len(state.isr) < min(min_isr, len(state.replicas) - len(state.adding_replicas))


def settle(state: PartitionRecord, live: Set[int], policy: ElectionPolicy) -> PartitionRecord:
    """Shrinks the ISR to the live brokers, elects a missing leader, and completes a reassignment.
    Returns the same object if nothing changes."""
    state = shrink_isr(state, set(state.isr) - live, policy)
    if state.leader == NO_NODE:
        state = _elect(state, live, policy)
    if state.adding_replicas or state.removing_replicas:
        state = _complete_reassignment(state, policy)
    if (state.elr or state.last_known_elr) and not is_under_min_isr(state, policy.min_isr):
        state = replace(state, elr=[], last_known_elr=[])
    return state


def with_leader(state: PartitionRecord, leader: int) -> PartitionRecord:
    if leader == state.leader:
        return state
    return replace(state, leader=leader, leader_epoch=state.leader_epoch + 1, log_ends=[])


def elect_preferred(state: PartitionRecord) -> PartitionRecord:
    """Makes the first replica the leader, if it is in sync."""
    return with_leader(state, state.replicas[0]) if state.replicas[0] in state.isr else state


def shrink_isr(
    state: PartitionRecord, nodes: Collection[int], policy: ElectionPolicy
) -> PartitionRecord:
    leaving = [node for node in state.isr if node in nodes]
    if not leaving:
        return state
    state = replace(state, isr=_without(state.isr, leaving))
    if is_under_min_isr(state, policy.min_isr):
        state = replace(state, elr=state.elr + leaving)
    if state.leader in leaving:
        state = with_leader(state, _first_of(state, state.isr))
    return state


def expand_isr(state: PartitionRecord, nodes: Collection[int]) -> PartitionRecord:
    joining = [node for node in state.replicas if node in nodes and node not in state.isr]
    return replace(_remove_from_elr(state, joining), isr=state.isr + joining) if joining else state


def after_unclean_shutdown(
    state: PartitionRecord, node: int, policy: ElectionPolicy
) -> PartitionRecord:
    """A replica that crashed, or whose disk failed, can remain only in the last known ELR."""
    state = shrink_isr(state, [node], policy)
    if node not in state.elr:
        return state
    return replace(_remove_from_elr(state, [node]), last_known_elr=[*state.last_known_elr, node])


def after_data_loss(state: PartitionRecord, node: int, policy: ElectionPolicy) -> PartitionRecord:
    """A replica that is known to have lost records leaves the ISR and both ELR lists."""
    return _remove_from_elr(shrink_isr(state, [node], policy), [node])


def with_log_end(state: PartitionRecord, node: int, epoch: int, end_offset: int) -> PartitionRecord:
    if state.leader != NO_NODE or [node, epoch, end_offset] in state.log_ends:
        return state
    others = [each for each in state.log_ends if each[0] != node]
    return replace(state, log_ends=[*others, [node, epoch, end_offset]])


def elect_unclean(state: PartitionRecord, live: Set[int]) -> PartitionRecord:
    """Elects the best live replica, whatever it lacks. Without one, the state is unchanged."""
    leader = _longest_log(state, live & set(state.last_known_elr))
    if leader == NO_NODE:
        leader = _longest_log(state, live)
    if leader == NO_NODE:
        return state
    return replace(_with_sole_leader(state, leader), elr=[], last_known_elr=[])


def _elect(state: PartitionRecord, live: Set[int], policy: ElectionPolicy) -> PartitionRecord:
    if (leader := _first_of(state, live & set(state.elr))) != NO_NODE:
        return _with_sole_leader(state, leader)
    reported = live & {node for node, _, _ in state.log_ends}
    readable = reported & {node for node, _, end in state.log_ends if end != UNREADABLE}
    # A log may have lost its tail unnoticed, so logs are compared. Two that were synced are
    # enough for that; without syncs, one power cut can have shortened any number.
    all_have_reported = not state.elr and reported >= set(state.last_known_elr)
    candidates = readable & set(state.last_known_elr)
    if candidates and (all_have_reported or (policy.syncs_writes and len(candidates) > 1)):
        return _with_sole_leader(state, _longest_log(state, candidates))
    has_no_choice = len(state.replicas) - len(state.adding_replicas) == 1 and not state.elr
    if has_no_choice and readable - set(state.adding_replicas):
        return elect_unclean(state, live)
    if policy.allows_unclean and reported >= live & set(state.replicas):
        return elect_unclean(state, live)
    return state


def _complete_reassignment(state: PartitionRecord, policy: ElectionPolicy) -> PartitionRecord:
    """All adding replicas must be in sync, and the remaining ISR must be large enough."""
    replicas = _without(state.replicas, state.removing_replicas)
    isr = _without(state.isr, state.removing_replicas)
    moved = replace(state, replicas=replicas, isr=isr, adding_replicas=[], removing_replicas=[])
    if not set(state.adding_replicas) <= set(isr) or is_under_min_isr(moved, policy.min_isr):
        return state
    return with_replicas(state, replicas) if state.removing_replicas else moved


def with_replicas(state: PartitionRecord, replicas: list[int]) -> PartitionRecord:
    """Ends a reassignment. The epoch rises, so that the leader forgets the removed replicas."""
    gone = _without(state.replicas, replicas)
    isr = _without(state.isr, gone)
    kept = _remove_from_elr(state, gone)
    kept = replace(kept, replicas=replicas, isr=isr, adding_replicas=[], removing_replicas=[])
    leader = state.leader if state.leader in isr else _first_of(kept, isr)
    return replace(kept, leader=leader, leader_epoch=state.leader_epoch + 1, log_ends=[])


def _with_sole_leader(state: PartitionRecord, leader: int) -> PartitionRecord:
    return with_leader(replace(_remove_from_elr(state, [leader]), isr=[leader]), leader)


def _longest_log(state: PartitionRecord, nodes: Set[int]) -> int:
    ends = [(epoch, end, n) for n, epoch, end in state.log_ends if n in nodes and end != UNREADABLE]
    return max(ends)[-1] if ends else NO_NODE


def _first_of(state: PartitionRecord, nodes: Collection[int]) -> int:
    return next((node for node in state.replicas if node in nodes), NO_NODE)


def _remove_from_elr(state: PartitionRecord, nodes: Collection[int]) -> PartitionRecord:
    elr, last_known_elr = _without(state.elr, nodes), _without(state.last_known_elr, nodes)
    return replace(state, elr=elr, last_known_elr=last_known_elr)


def _without(nodes: Iterable[int], others: Collection[int]) -> list[int]:
    return [node for node in nodes if node not in others]
