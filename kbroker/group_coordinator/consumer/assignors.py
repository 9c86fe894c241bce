"""The broker's assignors for KIP-848 groups."""

from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from heapq import heapify, heapreplace
from typing import NamedTuple

from kbroker.group_coordinator.consumer.member_assignment import PartitionId
from kbroker.system.bulk import WorkCounter
from kbroker.system.steps import Steps

# Subscriptions that overlap in a chain need a round per link. Past this, the next change goes on.
_MAX_BALANCING_ROUNDS = 10


class MemberSubscription(NamedTuple):
    topic_ids: Collection[bytes]  # Members with the same topics should share one object.
    current: Set[PartitionId]


# Takes the members in a stable order, and each topic's partition count. Returns each one's share.
Assignor = Callable[
    [Sequence[MemberSubscription], Mapping[bytes, int]], Steps[list[set[PartitionId]]]
]


def assign_ranges(
    members: Sequence[MemberSubscription], counts: Mapping[bytes, int]
) -> Steps[list[set[PartitionId]]]:
    """Topics with as many partitions are split alike, so that they can be joined."""
    shares: list[set[PartitionId]] = [set() for _ in members]
    for readers, topic_ids in (yield from _topics_by_readers(members)):
        for topic_id in topic_ids:
            size, larger = divmod(counts[topic_id], len(readers))
            start = 0
            for rank, reader in enumerate(readers[: counts[topic_id]]):
                end = start + size + (rank < larger)
                shares[reader].update((topic_id, index) for index in range(start, end))
                start = end
                yield None
    return shares


def assign_uniformly(
    members: Sequence[MemberSubscription], counts: Mapping[bytes, int]
) -> Steps[list[set[PartitionId]]]:
    """Evens out the members' loads. Among members with the same topics, no assignment as even
    moves fewer partitions."""
    loads = [0] * len(members)
    # Those with the fewest readers first, as they leave the least choice.
    by_readers = deque(
        sorted((yield from _topics_by_readers(members)), key=lambda entry: len(entry[0]))
    )
    holders: dict[PartitionId, int] = {}
    for number, member in enumerate(members):
        holders |= dict.fromkeys(member.current, number)
        yield None
    pools, work = [], WorkCounter()
    while by_readers:
        readers, topic_ids = by_readers.popleft()
        pools.append(pool := _Pool(readers, loads))
        for topic_id in topic_ids:
            for index in range(counts[topic_id]):
                holder = holders.get((topic_id, index))
                if holder is not None and topic_id in members[holder].topic_ids:
                    pool.give(holder, (topic_id, index))
                else:
                    pool.free.append((topic_id, index))
                if work.fills_chunk():
                    yield None
    for pool in pools:
        yield from pool.hand_out_free()
    for _ in range(_MAX_BALANCING_ROUNDS):
        moves = 0
        for pool in pools:
            moves += yield from pool.balance()
        if not moves:
            break
    shares: list[set[PartitionId]] = [set() for _ in members]
    while pools:  # Freeing them all in one step would be slow too.
        for holder, partitions in pools.pop().held.items():
            shares[holder].update(partitions)
            yield None
    return shares


ASSIGNORS: dict[str, Assignor] = {"uniform": assign_uniformly, "range": assign_ranges}


class _Pool:
    """The partitions that the same members may read. Members are numbers, and `loads` is shared."""

    def __init__(self, readers: tuple[int, ...], loads: list[int]) -> None:
        self.free: list[PartitionId] = []
        self.held: defaultdict[int, list[PartitionId]] = defaultdict(list)
        self._readers = readers
        self._loads = loads

    def give(self, member: int, partition: PartitionId) -> None:
        self.held[member].append(partition)
        self._loads[member] += 1

    def hand_out_free(self) -> Steps[None]:
        lightest = self._lightest_first() if self.free else []
        for partition in self.free:
            self._give_to_lightest(lightest, partition)
            yield None

    def balance(self) -> Steps[int]:
        """Moves partitions from the busiest holder to the idlest reader. Returns how many."""
        yield None
        loads = self._loads
        busiest = [(-loads[member], member) for member, held in self.held.items() if held]
        heapify(busiest)
        if not busiest or -busiest[0][0] - min(map(loads.__getitem__, self._readers)) < 2:
            return 0
        lightest, moves = self._lightest_first(), 0
        while -busiest[0][0] - lightest[0][0] > 1:
            donor = busiest[0][1]
            loads[donor] -= 1
            # The newest first: one that was free a moment ago has not really moved.
            self._give_to_lightest(lightest, self.held[donor].pop())
            heapreplace(busiest, (-loads[donor] if self.held[donor] else 0, donor))
            moves += 1
            yield None
        return moves

    def _lightest_first(self) -> list[tuple[int, int]]:
        heap = list(zip(map(self._loads.__getitem__, self._readers), self._readers, strict=True))
        heapify(heap)
        return heap

    def _give_to_lightest(self, heap: list[tuple[int, int]], partition: PartitionId) -> None:
        member = heap[0][1]
        self.give(member, partition)
        heapreplace(heap, (self._loads[member], member))


def _topics_by_readers(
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
    found = []
    while topics_by_kinds:
        kinds, alike_topics = topics_by_kinds.popitem()
        readers = tuple(sorted([number for kind in array("I", kinds) for number in numbers[kind]]))
        found.append((readers, alike_topics))
        yield None
    return found[::-1]
