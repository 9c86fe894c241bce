"""Which records of a topic are read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from kbroker.client import offsets
from kbroker.config.times import epoch_ms, moment
from kbroker.errors import ConfigError
from kbroker.rpc.cluster_client import ClusterClient

Time = datetime | str | None
OffsetBound = int | Mapping[int, int] | None

_LIMIT = 2**63  # Of offsets and of times.


@dataclass(frozen=True)
class Selection:
    topic: str
    partitions: list[int] | None = None
    times: range = range(-_LIMIT, _LIMIT)  # In milliseconds.
    from_offset: OffsetBound = None
    to_offset: OffsetBound = None
    last_per_key: bool = False

    async def offset_ranges(self, cluster: ClusterClient) -> dict[int, range]:
        """For each partition, the offsets that may hold its selected records at this moment."""
        existing = [index for _, index in await cluster.partitions([self.topic])]
        named = [*(self.partitions or ()), *_named(self.from_offset), *_named(self.to_offset)]
        if absent := sorted(set(named) - set(existing)):
            raise ConfigError(f"topic {self.topic!r} has no partition {absent[0]}")
        chosen = existing if self.partitions is None else self.partitions
        keys = [(self.topic, index) for index in chosen]
        ends = await offsets.ends(cluster, keys, committed=True)
        # Times need not rise with offsets, so `times` says where to start but not where to stop.
        if self.times.start > 0:
            starts = await offsets.at_time(cluster, keys, self.times.start)
        else:
            starts = await offsets.starts(cluster, keys)
        return {
            key[1]: range(
                max(starts[key], _bound(self.from_offset, key[1], 0)),
                min(ends[key], _bound(self.to_offset, key[1], _LIMIT)),
            )
            for key in keys
        }

    def has_last_offset(self, partition: int) -> bool:
        return _bound(self.to_offset, partition, _LIMIT) != _LIMIT


def select(
    topic: str,
    partitions: Iterable[int] | None,
    times: tuple[Time, Time],
    offset_bounds: tuple[OffsetBound, OffsetBound],
    last_per_key: bool,
) -> Selection:
    """Checks what a user gave."""
    if not isinstance(topic, str):
        raise ConfigError(f"the topic must be one name, not {topic!r}")
    chosen = None if partitions is None else list(partitions)
    numbers = list(chosen or ())
    for bound in offset_bounds:
        if isinstance(bound, Mapping):
            numbers += [*bound, *bound.values()]
        elif bound is not None:
            numbers.append(bound)
    for number in numbers:
        if not isinstance(number, int) or not 0 <= number < _LIMIT:
            raise ConfigError(f"partitions and offsets are whole numbers from 0 up, not {number!r}")
    for index in -1, *_named(offset_bounds[0]), *_named(offset_bounds[1]):
        if _bound(offset_bounds[0], index, 0) > _bound(offset_bounds[1], index, _LIMIT):
            raise ConfigError("the range of offsets ends before it starts")
    # A record without a time has -1, and lies in no range of times.
    earliest = -_LIMIT if times == (None, None) else 0
    span = range(_epoch_ms(times[0], earliest), _epoch_ms(times[1], _LIMIT))
    if span.start > span.stop:
        raise ConfigError("the range of times ends before it starts")
    return Selection(topic, chosen and sorted(set(chosen)), span, *offset_bounds, last_per_key)


def _named(bound: OffsetBound) -> Iterable[int]:
    return bound if isinstance(bound, Mapping) else ()


def _bound(bound: OffsetBound, partition: int, default: int) -> int:
    if isinstance(bound, Mapping):
        return bound.get(partition, default)
    return default if bound is None else bound


def _epoch_ms(time: Time, default: int) -> int:
    if time is None:
        return default
    try:
        exact = moment(time) if isinstance(time, str) else time
    except ValueError as error:
        raise ConfigError(str(error)) from None
    if not isinstance(exact, datetime):
        raise ConfigError(f"a time is a datetime, or text such as '2h', not {time!r}")
    exact = exact if exact.tzinfo else exact.astimezone()
    return max(0, epoch_ms(exact) + bool(exact.microsecond % 1000))
