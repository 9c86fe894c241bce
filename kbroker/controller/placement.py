"""Replica placement: which brokers hold each partition, spread over racks (KIP-36)."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest

from kbroker.controller.image import MetadataImage
from kbroker.controller.records import (
    NO_NODE,
    ActiveControllerRecord,
    MetadataRecord,
    PartitionRecord,
    UnregisterBrokerRecord,
    WorkersRecord,
)


def worker_of(workers: Sequence[int], topic: str, index: int) -> int:
    """Depends on the topic's name and not its id, so a re-created topic's folder keeps its
    owner."""
    return workers[(zlib.crc32(topic.encode()) + index) % len(workers)]


def assign_to_workers(image: MetadataImage, nodes: list[int]) -> list[MetadataRecord]:
    """Assigns a directory's partitions to its new workers, or to the one broker that serves it."""
    records: list[MetadataRecord] = [
        *map(UnregisterBrokerRecord, sorted(image.brokers.keys() - set(nodes))),
        WorkersRecord(nodes if len(nodes) > 1 else []),
        ActiveControllerRecord(NO_NODE),
    ]
    for topic in image.topics.values():
        for state in topic.partitions:
            owner, epoch = [worker_of(nodes, topic.name, state.index)], state.leader_epoch + 1
            records.append(
                PartitionRecord(state.topic_id, state.index, owner, owner, owner[0], epoch)
            )
    return records


def place_replicas(
    image: MetadataImage, topic: str, indexes: range, factor: int, turn: int
) -> Iterator[list[int]]:
    """Leaders take turns, starting at `turn`. A fenced broker is used only if it is needed."""
    if image.workers:
        yield from ([worker_of(image.workers, topic, index)] for index in indexes)
        return
    ring = _by_alternating_racks(image, image.live)
    fenced = _by_alternating_racks(image, image.brokers.keys() - image.live)
    for number in range(turn, turn + len(indexes)):
        lap, first = divmod(number, len(ring))
        others = ring[first + 1 :] + ring[:first]
        # Each lap has other followers, so that a broker's load falls on all when it fails.
        shift = lap % len(others) if others else 0
        replicas = add_replicas(image, [ring[first]], others[shift:] + others[:shift], factor)
        yield add_replicas(image, replicas, fenced, factor)


def add_replicas(
    image: MetadataImage, replicas: list[int], candidates: Sequence[int], factor: int
) -> list[int]:
    """Adds the first candidates of the racks that have the fewest replicas."""
    replicas, left = replicas[:], [node for node in candidates if node not in replicas]
    while left and len(replicas) < factor:
        counts = Counter(_rack_of(image, node) for node in replicas)
        replicas.append(min(left, key=lambda node: counts[_rack_of(image, node)]))
        left.remove(replicas[-1])
    return replicas


def _by_alternating_racks(image: MetadataImage, nodes: Collection[int]) -> list[int]:
    racks = defaultdict(list)
    for node in sorted(nodes):
        racks[_rack_of(image, node)].append(node)
    return [node for row in zip_longest(*racks.values()) for node in row if node is not None]


def _rack_of(image: MetadataImage, node: int) -> str | int:
    """A broker without a rack counts as a rack of its own."""
    broker = image.brokers.get(node)
    return (broker and broker.rack) or node
