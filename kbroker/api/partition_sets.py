"""The partitions of a request whose reply names each one once, in sorted order."""

from collections.abc import Iterable

from kbroker.protocol.messages.common import NamedPartitions
from kbroker.system.bulk import (
    WorkCounter,
    chunks,
    distinct_in_steps,
    filter_in_steps,
    free_in_steps,
    group_in_steps,
    sort_in_steps,
)
from kbroker.system.steps import Steps


def sorted_partitions(topics: Iterable[tuple[str, list[int]]]) -> Steps[list[NamedPartitions]]:
    """Gives what `by_topic` gives for the set of these partitions."""
    named = yield from filter_in_steps(lambda topic: topic[1], topics)
    groups = yield from group_in_steps(named, lambda topic: topic[0])
    merged, work = [], WorkCounter()
    for same_name in groups:
        indexes: list[int] = []
        for _, listed in same_name:
            for chunk in chunks(listed):
                indexes += chunk
                if work.fills_chunk(len(chunk)):
                    yield None
        indexes = yield from distinct_in_steps(indexes)
        merged.append(NamedPartitions(same_name[0][0], (yield from sort_in_steps(indexes))))
    held: list[object] = [named, groups]
    del named, groups
    yield from free_in_steps(held)
    return (yield from sort_in_steps(merged, lambda each: each.topic))
