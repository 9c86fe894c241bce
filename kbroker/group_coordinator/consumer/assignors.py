"""Server-side assignors (KIP-848): range and uniform."""

from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from heapq import heapify, heapreplace
from typing import NamedTuple

from kbroker.group_coordinator.consumer.member_assignment import PartitionId
from kbroker.system.bulk import WorkCounter
from kbroker.system.steps import Steps

# Subscriptions that overlap in a chain need a round per link. The next assignment does the rest.
_MAX_BALANCING_ROUNDS = 10


class MemberSubscription(NamedTuple):
    topic_ids: Collection[bytes]  # Members with the same topics should share one object.
    current: Set[PartitionId]


# Takes the members in a stable order, and each topic's partition count. Returns each target.
Assignor = Callable[
    [Sequence[MemberSubscription], Mapping[bytes, int]], Steps[list[set[PartitionId]]]
]


def assign_ranges(
    members: Sequence[MemberSubscription], counts: Mapping[bytes, int]
) -> Steps[list[set[PartitionId]]]:
    """Topics with equal partition counts are split alike, which keeps them co-partitioned."""
    assignments: list[set[PartitionId]] = [set() for _ in members]
    for subscribers, topic_ids in (yield from _topics_by_subscribers(members)):
        for topic_id in topic_ids:
            size, larger = divmod(counts[topic_id], len(subscribers))
            start = 0
            for rank, subscriber in enumerate(subscribers[: counts[topic_id]]):
                end = start + size + (rank < larger)
                assignments[subscriber].update((topic_id, index) for index in range(start, end))
                start = end
                yield None
    return assignments


def assign_uniformly(
    members: Sequence[MemberSubscription], counts: Mapping[bytes, int]
) -> Steps[list[set[PartitionId]]]:
    """Evens out the members' loads. Among members with the same topics, no assignment as even
    moves fewer partitions."""
    loads = [0] * len(members)
    # Topics with the fewest subscribers first, as they leave the least choice.
    by_subscribers = deque(
        sorted((yield from _topics_by_subscribers(members)), key=lambda entry: len(entry[0]))
    )
    owners: dict[PartitionId, int] = {}
    for number, member in enumerate(members):
        owners |= dict.fromkeys(member.current, number)
        yield None
    pools, work = [], WorkCounter()
    while by_subscribers:
        subscribers, topic_ids = by_subscribers.popleft()
        pools.append(pool := _Pool(subscribers, loads))
        for topic_id in topic_ids:
            for index in range(counts[topic_id]):
                owner = owners.get((topic_id, index))
                if owner is not None and topic_id in members[owner].topic_ids:
                    pool.give(owner, (topic_id, index))
                else:
                    pool.free.append((topic_id, index))
                if work.fills_chunk():
                    yield None
    for pool in pools:
        yield from pool.assign_free()
    for _ in range(_MAX_BALANCING_ROUNDS):
        moves = 0
        for pool in pools:
            moves += yield from pool.balance()
        if not moves:
            break
    assignments: list[set[PartitionId]] = [set() for _ in members]
    while pools:  # Freeing them all in one step would be slow too.
        for owner, partitions in pools.pop().owned.items():
            assignments[owner].update(partitions)
            yield None
    return assignments


ASSIGNORS: dict[str, Assignor] = {"uniform": assign_uniformly, "range": assign_ranges}


class _Pool:
    """The partitions that the same members may read. Members are numbers, and `loads` is shared."""

    def __init__(self, subscribers: tuple[int, ...], loads: list[int]) -> None:
        self.free: list[PartitionId] = []
        self.owned: defaultdict[int, list[PartitionId]] = defaultdict(list)
        self._subscribers = subscribers
        self._loads = loads

    def give(self, member: int, partition: PartitionId) -> None:
        self.owned[member].append(partition)
        self._loads[member] += 1

    def assign_free(self) -> Steps[None]:
        least_loaded = self._least_loaded_first() if self.free else []
        for partition in self.free:
            self._give_to_least_loaded(least_loaded, partition)
            yield None

    def balance(self) -> Steps[int]:
        """Moves partitions from the busiest owner to the idlest subscriber. Returns how many."""
        yield None
        loads = self._loads
        busiest = [(-loads[member], member) for member, owned in self.owned.items() if owned]
        heapify(busiest)
        if not busiest or -busiest[0][0] - min(map(loads.__getitem__, self._subscribers)) < 2:
            return 0
        least_loaded, moves = self._least_loaded_first(), 0
        while -busiest[0][0] - least_loaded[0][0] > 1:
            donor = busiest[0][1]
            loads[donor] -= 1
            # The newest first: one that was free a moment ago has not really moved.
            self._give_to_least_loaded(least_loaded, self.owned[donor].pop())
            heapreplace(busiest, (-loads[donor] if self.owned[donor] else 0, donor))
            moves += 1
            yield None
        return moves

    def _least_loaded_first(self) -> list[tuple[int, int]]:
        heap = list(
            zip(map(self._loads.__getitem__, self._subscribers), self._subscribers, strict=True)
        )
        heapify(heap)
        return heap

    def _give_to_least_loaded(self, heap: list[tuple[int, int]], partition: PartitionId) -> None:
        member = heap[0][1]
        self.give(member, partition)
        heapreplace(heap, (self._loads[member], member))


def _topics_by_subscribers(
    members: Sequence[MemberSubscription],
) -> Steps[list[tuple[tuple[int, ...], list[bytes]]]]:
    """Works per distinct subscription, since most groups have only one. Its tables hold bytes and
    arrays, because the garbage collector would walk a million items of sets and lists in one go."""
    alike: defaultdict[bytes, list[int]] = defaultdict(list)
    joined: dict[int, bytes] = {}  # By the identity of a member's `topic_ids`.
    for number, member in enumerate(members):
        if id(member.topic_ids) not in joined:
            joined[id(member.topic_ids)] = b",".join(sorted(member.topic_ids))
        alike[joined[id(member.topic_ids)]].append(number)
        yield None
    numbers = list(alike.values())
    kinds_by_topic: defaultdict[bytes, array[int]] = defaultdict(lambda: array("I"))
    for kind, (first, *_) in enumerate(numbers):
        for topic_id in members[first].topic_ids:
            kinds_by_topic[topic_id].append(kind)
        yield None
    topics_by_kinds: defaultdict[bytes, list[bytes]] = defaultdict(list)
    for topic_id in sorted(kinds_by_topic):
        topics_by_kinds[kinds_by_topic.pop(topic_id).tobytes()].append(topic_id)
        yield None
    grouped = []
    while topics_by_kinds:
        kinds, alike_topics = topics_by_kinds.popitem()
        subscribers = tuple(
            sorted([number for kind in array("I", kinds) for number in numbers[kind]])
        )
        grouped.append((subscribers, alike_topics))
        yield None
    return grouped[::-1]
