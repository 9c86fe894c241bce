"""The causes of a group's lag, in words."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any, NamedTuple

from kbroker.client import groups, offsets
from kbroker.client.groups import GroupDescription
from kbroker.client.lag import Lag, lags
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import BrokerError
from kbroker.rpc.router import TopicPartition

WATCH_S = 6  # Stock consumers commit every five seconds.
_MAX_NAMED = 5
_LOPSIDED_SHARE = 0.8


class LagReason(NamedTuple):
    cause: str
    text: str


async def explain(cluster: ClusterClient, name: str, watch_s: float = WATCH_S) -> dict[str, Any]:
    """If members are consuming a lagging partition, it samples again after `watch_s`."""
    group = await groups.describe(cluster, name)
    rows, began_s = await lags(cluster, name, group), time.monotonic()
    if group is None and not rows:
        raise BrokerError(Error.GROUP_ID_NOT_FOUND, f"describe group {name!r}")
    reasons = list(_membership_reasons(group, rows)) if any(each.lag for each in rows) else []
    reasons += [each async for each in _log_reasons(cluster, rows)]
    if is_share := group is not None and group.protocol == groups.SHARE:
        reasons += [each async for each in _queue_reasons(cluster, name)]
    if watch_s and any(each.lag and each.member for each in rows):
        await asyncio.sleep(watch_s)
        earlier, rows = rows, await lags(cluster, name, group)
        reasons += progress_reasons(earlier, rows, time.monotonic() - began_s, is_share)
    reasons += _skew_reasons(rows)
    lag = sum(each.lag for each in rows)
    return {"group": name, "lag": lag, "reasons": [each._asdict() for each in reasons]}


def _membership_reasons(group: GroupDescription | None, rows: list[Lag]) -> Iterator[LagReason]:
    if group is None or not group.members:
        yield LagReason(
            "no_members",
            "It has no members: its consumers have stopped, or read without joining it.",
        )
    elif group.state != "Stable":
        yield LagReason(
            "rebalancing",
            f"It is rebalancing ({group.state}). If that lasts, a member keeps leaving or "
            "is slow to poll.",
        )
    elif unowned := [each for each in rows if each.lag and not each.member]:
        yield LagReason(
            "unassigned", f"No member reads {_named(unowned)}; check their subscriptions."
        )


async def _log_reasons(cluster: ClusterClient, rows: list[Lag]) -> AsyncIterator[LagReason]:
    led = {_key(each): each for each in rows if each.end is not None}
    starts = await offsets.starts(cluster, led)
    stable = await offsets.ends(cluster, led, committed=True)
    if offline := [each for each in rows if each.end is None]:
        yield LagReason("no_leader", f"Nobody can read {_named(offline)}: no broker leads there.")
    positions = {key: max(row.committed or 0, starts[key]) for key, row in led.items()}
    if held := [row for key, row in led.items() if row.lag and stable[key] <= positions[key]]:
        yield LagReason(
            "open_transaction",
            f"A producer's open transaction holds back read_committed readers of {_named(held)}.",
        )
    if passed := [r for k, r in led.items() if r.committed is not None and r.committed < starts[k]]:
        yield LagReason(
            "deleted_unread",
            f"Records of {_named(passed)} were deleted before the group had read them.",
        )


async def _queue_reasons(cluster: ClusterClient, name: str) -> AsyncIterator[LagReason]:
    if not await (await cluster.any_broker()).offers(Api.DESCRIBE_QUEUES):
        return  # Kafka does not tell.
    replies = await cluster.retrying(lambda: cluster.ask_each_broker(DescribeQueuesRequest()))
    queues = [each for reply in replies for each in reply.queues if each.group_id == name]
    if count := sum(each.in_flight for each in queues):
        yield LagReason("in_flight", f"Its members hold {count:,} of the records, unacknowledged.")
    if count := sum(each.retrying for each in queues):
        yield LagReason("retrying", f"A retry back-off holds {count:,} of the records.")
    if held := next((each for each in queues if each.problem), None):
        yield LagReason("held_up", f"Records of {held.topic} are held up: {held.problem}")


def progress_reasons(
    earlier: list[Lag], rows: list[Lag], span_s: float, is_share: bool = False
) -> Iterator[LagReason]:
    def has_moved(old: Lag, new: Lag) -> bool:
        """A share group may settle records while its start offset stays."""
        has_settled = is_share and (new.end or 0) - new.lag > (old.end or 0) - old.lag
        return has_settled or new.committed != old.committed

    before = {_key(each): each for each in earlier}
    pairs = [(before[_key(row)], row) for row in rows if row.member and _key(row) in before]
    stuck = [new for old, new in pairs if old.lag and not has_moved(old, new)]
    if stuck and is_share:
        yield LagReason(
            "no_progress",
            f"Nothing was settled in {_named(stuck)} in {span_s:.0f} s. The first unsettled "
            f"record is {stuck[0].partition}:{stuck[0].committed} of {stuck[0].topic}.",
        )
    elif stuck:
        first = min(stuck, key=lambda each: each.committed is None)
        assert first.member
        yield LagReason(
            "no_progress",
            f"Nothing was committed for {_named(stuck)} in {span_s:.0f} s. Client "
            f"{first.member.client_id} at {first.member.host} may be stuck on record "
            f"{first.partition}:{first.committed or 0} of {first.topic}, or commits rarely.",
        )
    moving = [(old, new) for old, new in pairs if has_moved(old, new) and old.end and new.end]
    written = sum((new.end or 0) - (old.end or 0) for old, new in moving) / span_s
    gained = sum(old.lag - new.lag for old, new in moving) / span_s
    rates = (
        f"It reads {max(0, written + gained):,.0f} records a second, and {written:,.0f} are written"
    )
    if (left := sum(new.lag for _, new in moving)) and gained > 0:
        yield LagReason(
            "catching_up", f"{rates}: it will have caught up in {left / gained:,.0f} s."
        )
    elif left:
        yield LagReason(
            "too_slow", f"{rates}. Speed its members up, or add members and partitions."
        )


def _skew_reasons(rows: list[Lag]) -> Iterator[LagReason]:
    worst = max(rows, key=lambda each: each.lag, default=None)
    if worst and worst.lag and sum(each.topic == worst.topic for each in rows) > 1:
        share = worst.lag / sum(each.lag for each in rows)
        if share >= _LOPSIDED_SHARE:
            yield LagReason(
                "one_partition",
                f"{_named([worst])} has {share:.0%} of the lag; one key may be much busier "
                "than the rest.",
            )


def _key(row: Lag) -> TopicPartition:
    return row.topic, row.partition


def _named(rows: list[Lag]) -> str:
    more = f" and {len(rows) - _MAX_NAMED} more" * (len(rows) > _MAX_NAMED)
    return ", ".join(f"{each.topic}-{each.partition}" for each in rows[:_MAX_NAMED]) + more
