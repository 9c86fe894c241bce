"""The causes of a group's lag, in words."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from typing import Any, NamedTuple

from kbroker.client import groups, offsets
from kbroker.client.groups import GroupDescription
from kbroker.client.lag import Lag, lags
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.router import TopicPartition
from kbroker.views import group_status

WATCH_S = 6  # Stock consumers commit every five seconds.
_MAX_NAMED = 5
_LOPSIDED_SHARE = 0.8


class LagReason(NamedTuple):
    cause: str
    text: str


async def explain(cluster: ClusterClient, name: str, watch_s: float = WATCH_S) -> dict[str, Any]:
    """If members are consuming a lagging partition, it samples again after `watch_s`."""
    status, began_s = await group_status.find(cluster, name), time.monotonic()
    group, rows, reasons = status.group, status.partitions, list[LagReason]()
    if any(each.lag for each in rows) and not status.has_hidden_members:
        reasons += _membership_reasons(group, rows)
    reasons += [each async for each in _log_reasons(cluster, rows)]
    if is_share := group is not None and group.protocol == groups.SHARE:
        reasons += [each async for each in _queue_reasons(cluster, name)]
    if watch_s and any(each.lag and each.member for each in rows):
        await asyncio.sleep(watch_s)
        earlier, rows = rows, await lags(cluster, name, group)
        reasons += progress_reasons(earlier, rows, time.monotonic() - began_s, is_share)
    reasons += _skew_reasons(rows)
    if status.has_hidden_topics:
        text = "It also reads topics that you may not see, so its whole lag is unknown."
        reasons.append(LagReason("hidden_topics", text))
    lag = status._replace(partitions=rows).lag_fields()
    return {"group": name, **lag, "reasons": [each._asdict() for each in reasons]}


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
    before = {_key(each): each for each in earlier if each.end is not None}
    watched = (row for row in rows if row.member and row.end is not None and _key(row) in before)
    pairs = [(before[_key(row)], row) for row in watched]
    stuck = [new for old, new in pairs if old.lag and not _has_moved(old, new, is_share)]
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
    if any(_read(old, new, is_share) for old, new in pairs):
        yield from _pace_reasons(pairs, rows, span_s, is_share)


def _pace_reasons(
    pairs: list[tuple[Lag, Lag]], rows: list[Lag], span_s: float, is_share: bool
) -> Iterator[LagReason]:
    """A member reads its partitions in turn, so its pace counts against the lag of them all. The
    group has caught up when its slowest member has. A share group's members work as one."""
    by_member = defaultdict[str, list[tuple[Lag, Lag]]](list)
    for old, new in pairs:
        by_member["" if is_share or not new.member else new.member.id].append((old, new))
    blocked = [each for each in rows if each.end is None or (each.lag and not each.member)]
    all_read, all_written, longest_s = 0, 0, 0.0
    for own in by_member.values():
        read = sum(_read(old, new, is_share) for old, new in own)
        written = sum((new.end or 0) - (old.end or 0) for old, new in own)
        left = sum(new.lag for _, new in own)
        all_read, all_written = all_read + read, all_written + written
        if read > written:
            longest_s = max(longest_s, span_s * left / (read - written))
        elif left > read:  # Less than that is what a member has between two commits.
            blocked += [new for _, new in own if new.lag]
    if not any(new.lag for _, new in pairs):
        return
    rates = f"It reads {all_read / span_s:,.0f} records a second"
    rates += f", and {all_written / span_s:,.0f} are written"
    if all_read <= all_written:
        text = f"{rates}. Speed its members up, or add members and partitions."
        yield LagReason("too_slow", text)
    elif blocked:
        text = f"{rates}. When it catches up is unknown: it gains nothing in {_named(blocked)}."
        yield LagReason("partly_catching_up", text)
    else:
        yield LagReason("catching_up", f"{rates}: it will have caught up in {longest_s:,.0f} s.")


def _has_moved(old: Lag, new: Lag, is_share: bool) -> bool:
    """A share group may settle records while its start offset stays."""
    return new.committed != old.committed or (is_share and _passed(new) > _passed(old))


def _read(old: Lag, new: Lag, is_share: bool) -> int:
    """A first commit says nothing of the pace, since nobody knows where the reading began."""
    is_measured = old.committed is not None and _has_moved(old, new, is_share)
    return max(0, _passed(new) - _passed(old)) if is_measured else 0


def _passed(row: Lag) -> int:
    return (row.end or 0) - row.lag


def _skew_reasons(rows: list[Lag]) -> Iterator[LagReason]:
    worst = max(rows, key=lambda each: each.lag, default=None)
    if worst and worst.lag and sum(each.topic == worst.topic for each in rows) > 1:
        share = worst.lag / sum(each.lag for each in rows)
        if share >= _LOPSIDED_SHARE:
            hint = "one key may be much busier than the rest"
            if worst.committed is None:
                hint = "the group has no commit there"
            text = f"{_named([worst])} has {share:.0%} of the lag; {hint}."
            yield LagReason("one_partition", text)


def _key(row: Lag) -> TopicPartition:
    return row.topic, row.partition


def _named(rows: list[Lag]) -> str:
    more = f" and {len(rows) - _MAX_NAMED} more" * (len(rows) > _MAX_NAMED)
    return ", ".join(f"{each.topic}-{each.partition}" for each in rows[:_MAX_NAMED]) + more
