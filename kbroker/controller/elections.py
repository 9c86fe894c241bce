"""How a partition's leader and in-sync replicas change: its state in, its next state out.

A record is committed once every replica in the ISR has it, and nothing is committed while
`eligible` or `doubtful` has a member. So all three lists name replicas that were given every
committed record, and a leader comes only from them, unless the election is unclean.
"""

from collections.abc import Collection, Iterable, Set
from dataclasses import replace
from typing import NamedTuple

from kbroker.config.topic import TopicConfig
from kbroker.controller.records import NO_NODE, PartitionSet

# The end offset that a replica gives if its log is offline.
UNREADABLE = -1


class ElectionPolicy(NamedTuple):
    min_isr: int = 1
    allows_unclean: bool = False
    syncs_writes: bool = True

    @classmethod
    def of(cls, config: TopicConfig) -> "ElectionPolicy":
        return cls(config.min_insync_replicas, config.unclean_leader_election, config.syncs_writes)


def lacks_replicas(state: PartitionSet, min_isr: int) -> bool:
    """As in Kafka, the minimum is capped at the number of replicas."""
    return len(state.isr) < min(min_isr, len(state.replicas) - len(state.adding))


def settled(state: PartitionSet, live: Set[int], policy: ElectionPolicy) -> PartitionSet:
    """Takes every step that follows by itself. Returns the same object if there is none."""
    state = out_of_sync(state, set(state.isr) - live, policy)
    if state.leader == NO_NODE:
        state = _elected(state, live, policy)
    if state.adding or state.removing:
        state = _reassigned(state, policy)
    if (state.eligible or state.doubtful) and not lacks_replicas(state, policy.min_isr):
        state = replace(state, eligible=[], doubtful=[])
    return state


def led_by(state: PartitionSet, leader: int) -> PartitionSet:
    if leader == state.leader:
        return state
    return replace(state, leader=leader, leader_epoch=state.leader_epoch + 1, log_ends=[])


def preferred(state: PartitionSet) -> PartitionSet:
    """Led by its first replica, if that is in sync."""
    return led_by(state, state.replicas[0]) if state.replicas[0] in state.isr else state


def out_of_sync(
    state: PartitionSet, nodes: Collection[int], policy: ElectionPolicy
) -> PartitionSet:
    leaving = [node for node in state.isr if node in nodes]
    if not leaving:
        return state
    state = replace(state, isr=_without(state.isr, leaving))
    if lacks_replicas(state, policy.min_isr):
        state = replace(state, eligible=state.eligible + leaving)
    if state.leader in leaving:
        state = led_by(state, _first_of(state, state.isr))
    return state


def in_sync(state: PartitionSet, nodes: Collection[int]) -> PartitionSet:
    joining = [node for node in state.replicas if node in nodes and node not in state.isr]
    return replace(_unlisted(state, joining), isr=state.isr + joining) if joining else state


def doubted(state: PartitionSet, node: int, policy: ElectionPolicy) -> PartitionSet:
    """For a replica that crashed or whose disk failed."""
    state = out_of_sync(state, [node], policy)
    if node not in state.eligible:
        return state
    return replace(_unlisted(state, [node]), doubtful=[*state.doubtful, node])


def distrusted(state: PartitionSet, node: int, policy: ElectionPolicy) -> PartitionSet:
    """For a replica that is known to have lost records."""
    return _unlisted(out_of_sync(state, [node], policy), [node])


def with_log_end(state: PartitionSet, node: int, epoch: int, end_offset: int) -> PartitionSet:
    if state.leader != NO_NODE or [node, epoch, end_offset] in state.log_ends:
        return state
    others = [each for each in state.log_ends if each[0] != node]
    return replace(state, log_ends=[*others, [node, epoch, end_offset]])


def unclean(state: PartitionSet, live: Set[int]) -> PartitionSet:
    """The best replica that is up leads, whatever it lacks. The state stays if there is none."""
    leader = _longest(state, live & set(state.doubtful))
    if leader == NO_NODE:
        leader = _longest(state, live)
    if leader == NO_NODE:
        return state
    return replace(_sole_leader(state, leader), eligible=[], doubtful=[])


def _elected(state: PartitionSet, live: Set[int], policy: ElectionPolicy) -> PartitionSet:
    if (leader := _first_of(state, live & set(state.eligible))) != NO_NODE:
        return _sole_leader(state, leader)
    heard = live & {node for node, _, _ in state.log_ends}
    readable = heard & {node for node, _, end in state.log_ends if end != UNREADABLE}
    # One disk may have been cut short unseen, so logs are compared. Two that were synced are
    # enough for that; without syncs, one power cut can have shortened any number.
    all_are_heard = not state.eligible and heard >= set(state.doubtful)
    candidates = readable & set(state.doubtful)
    if candidates and (all_are_heard or (policy.syncs_writes and len(candidates) > 1)):
        return _sole_leader(state, _longest(state, candidates))
    has_no_choice = len(state.replicas) - len(state.adding) == 1 and not state.eligible
    if has_no_choice and readable - set(state.adding):
        return unclean(state, live)
    if policy.allows_unclean and heard >= live & set(state.replicas):
        return unclean(state, live)
    return state


def _reassigned(state: PartitionSet, policy: ElectionPolicy) -> PartitionSet:
    """It ends once the new replicas are in sync, and enough of those that stay."""
    replicas, isr = _without(state.replicas, state.removing), _without(state.isr, state.removing)
    moved = replace(state, replicas=replicas, isr=isr, adding=[], removing=[])
    if not set(state.adding) <= set(isr) or lacks_replicas(moved, policy.min_isr):
        return state
    return with_replicas(state, replicas) if state.removing else moved


def with_replicas(state: PartitionSet, replicas: list[int]) -> PartitionSet:
    """Ends a reassignment. The epoch rises, so that the leader forgets what the others had."""
    gone = _without(state.replicas, replicas)
    isr = _without(state.isr, gone)
    kept = replace(_unlisted(state, gone), replicas=replicas, isr=isr, adding=[], removing=[])
    leader = state.leader if state.leader in isr else _first_of(kept, isr)
    return replace(kept, leader=leader, leader_epoch=state.leader_epoch + 1, log_ends=[])


def _sole_leader(state: PartitionSet, leader: int) -> PartitionSet:
    return led_by(replace(_unlisted(state, [leader]), isr=[leader]), leader)


def _longest(state: PartitionSet, nodes: Set[int]) -> int:
    ends = [(epoch, end, n) for n, epoch, end in state.log_ends if n in nodes and end != UNREADABLE]
    return max(ends)[-1] if ends else NO_NODE


def _first_of(state: PartitionSet, nodes: Collection[int]) -> int:
    return next((node for node in state.replicas if node in nodes), NO_NODE)


def _unlisted(state: PartitionSet, nodes: Collection[int]) -> PartitionSet:
    eligible, doubtful = _without(state.eligible, nodes), _without(state.doubtful, nodes)
    return replace(state, eligible=eligible, doubtful=doubtful)


def _without(nodes: Iterable[int], others: Collection[int]) -> list[int]:
    return [node for node in nodes if node not in others]
