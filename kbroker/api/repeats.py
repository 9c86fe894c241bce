"""Keeps a small request from drawing a huge reply by naming one thing again and again."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain
from typing import Any

from kbroker.protocol.apis import Api
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.resources import ResourceType
from kbroker.system.bulk import distinct_in_steps, free_in_steps
from kbroker.system.steps import Steps

MAX_REPEATS = 100
MAX_DESCRIBED_GROUP_CONFIGS = 1000


def _offsets(request: Any) -> Iterator[Hashable | None]:
    groups = chain([("", request.topics)], ((g.group_id, g.topics) for g in request.groups))
    for group, topics in groups:
        yield group
        for topic in topics or ():
            yield None
            for index in topic.partition_indexes:
                yield group, topic.name, topic.topic_id, index


def _producers(request: Any) -> Iterator[Hashable | None]:
    for topic in request.topics:
        yield None
        for index in topic.partition_indexes:
            yield topic.name, index


def _configs(request: Any) -> Iterator[Hashable]:
    """Any name has a group's settings, so there is no end to them even without a repeat."""
    groups = 0
    for each in request.resources:
        groups += each.resource_type == ResourceType.GROUP
        if groups > MAX_DESCRIBED_GROUP_CONFIGS:
            message = f"A request may name {MAX_DESCRIBED_GROUP_CONFIGS} groups."
            raise ApiError(Error.INVALID_REQUEST, message)
        yield each.resource_type, each.resource_name


# What a request names, where the answer about one thing can be large. None names nothing:
# it allows a pause among items that are empty.
ASKED: dict[Api, Callable[[Any], Iterable[Hashable | None]]] = {
    Api.OFFSET_FETCH: _offsets,
    Api.DESCRIBE_CONFIGS: _configs,
    Api.DESCRIBE_GROUPS: lambda request: request.groups,
    Api.CONSUMER_GROUP_DESCRIBE: lambda request: request.group_ids,
    Api.SHARE_GROUP_DESCRIBE: lambda request: request.group_ids,
    Api.DESCRIBE_SHARE_GROUP_OFFSETS: lambda request: (g.group_id for g in request.groups),
    Api.DESCRIBE_TRANSACTIONS: lambda request: request.transactional_ids,
    Api.DESCRIBE_PRODUCERS: _producers,
    Api.DELETE_ACLS: lambda request: map(repr, request.filters),
}


def check_repeats(asked: Iterable[Hashable | None]) -> Steps[None]:
    count = 0

    def counted(name: Hashable | None) -> Hashable | None:
        nonlocal count
        count += name is not None
        return name

    names = yield from distinct_in_steps(chain([None], map(counted, asked)))
    repeats = count - (len(names) - 1)
    yield from free_in_steps(names)
    if repeats > MAX_REPEATS:
        raise ApiError(Error.INVALID_REQUEST, f"It has more than {MAX_REPEATS} repeats.")
