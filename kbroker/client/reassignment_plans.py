"""Plans for partition reassignment, which spread replicas over brokers and racks. No I/O."""

from collections import Counter
from collections.abc import Mapping

from kbroker.rpc.errors import ClientError
from kbroker.rpc.router import TopicPartition

Assignment = dict[TopicPartition, list[int]]  # The first replica is the preferred leader.
Racks = Mapping[int, str | None]  # For each broker that may be given a replica.
_NOWHERE = -1


class _Load:
    """Replica counts. A topic's own count ranks first, since other topics may be idle."""

    def __init__(self, holders: Mapping[TopicPartition, list[int]]) -> None:
        self._of_topic = Counter((key[0], node) for key, nodes in holders.items() for node in nodes)
        self._in_all = Counter(node for nodes in holders.values() for node in nodes)

    def of(self, topic: str, node: int) -> tuple[int, int, int]:
        return self._of_topic[topic, node], self._in_all[node], node

    def evens_out(self, topic: str, source: int, target: int) -> bool:
        (own, total, _), (other, other_total, _) = self.of(topic, source), self.of(topic, target)
        return (own - other, total - other_total) > (1, 1)

    def move(self, topic: str, source: int, target: int) -> None:
        for node, change in (source, -1), (target, 1):
            self._of_topic[topic, node] += change
            self._in_all[node] += change


def drained(current: Assignment, racks: Racks, node: int) -> Assignment:
    """Each of the node's replicas goes to another broker, and nothing else moves."""
    plan, load = _copy(current), _Load(current)
    racks = {other: rack for other, rack in racks.items() if other != node}
    for (topic, index), replicas in plan.items():
        if node in replicas:
            target = _best_target(topic, replicas, node, racks, load)
            if target is None:
                raise ClientError(
                    f"{topic}-{index} has a replica on every other broker that is up; "
                    "start another broker first"
                )
            replicas[replicas.index(node)] = target
            load.move(topic, node, target)
    return plan


def widened(current: Assignment, racks: Racks, factor: int) -> Assignment:
    """Adds replicas to each partition that has fewer than `factor`."""
    if factor > len(racks):
        raise ClientError(f"{factor} replicas need as many brokers, and {len(racks)} are up")
    plan, load = _copy(current), _Load(current)
    for (topic, _), replicas in plan.items():
        while len(replicas) < factor:
            target = _best_target(topic, replicas, _NOWHERE, racks, load)
            assert target is not None
            replicas.append(target)
            load.move(topic, _NOWHERE, target)
    return plan


def balanced(current: Assignment, racks: Racks) -> Assignment:
    """Replicas on brokers that are down stay. Each step lowers the imbalance, so it ends."""
    plan, load = _copy(current), _Load(current)
    while sum(_move_one(key[0], replicas, racks, load) for key, replicas in plan.items()):
        pass
    load = _Load({key: replicas[:1] for key, replicas in plan.items()})
    while sum(_swap_leader(key[0], replicas, racks, load) for key, replicas in plan.items()):
        pass
    return plan


def _move_one(topic: str, replicas: list[int], racks: Racks, load: _Load) -> bool:
    for source in sorted(racks.keys() & replicas, key=lambda n: load.of(topic, n), reverse=True):
        target = _best_target(topic, replicas, source, racks, load)
        if target is None:
            return False
        before, after = (_neighbours(node, replicas, source, racks) for node in (source, target))
        if after < before or (after == before and load.evens_out(topic, source, target)):
            replicas[replicas.index(source)] = target
            load.move(topic, source, target)
            return True
    return False


def _swap_leader(topic: str, replicas: list[int], racks: Racks, load: _Load) -> bool:
    leader = replicas[0]
    target = min(racks.keys() & replicas, key=lambda node: load.of(topic, node), default=leader)
    if leader not in racks or not load.evens_out(topic, leader, target):
        return False
    replicas[replicas.index(target)], replicas[0] = leader, target
    load.move(topic, leader, target)
    return True


def _best_target(
    topic: str, replicas: list[int], source: int, racks: Racks, load: _Load
) -> int | None:
    return min(
        racks.keys() - set(replicas),
        key=lambda node: (_neighbours(node, replicas, source, racks), load.of(topic, node)),
        default=None,
    )


def _neighbours(node: int, replicas: list[int], source: int, racks: Racks) -> int:
    """How many of the replicas that stay are in the node's rack."""
    rack = racks[node]
    return sum(racks.get(other) == rack for other in replicas if other != source) if rack else 0


def _copy(assignment: Assignment) -> Assignment:
    return {key: replicas[:] for key, replicas in assignment.items()}
