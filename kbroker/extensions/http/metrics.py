"""This node's measures in Prometheus's text form."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain
from operator import attrgetter
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from kbroker.client import offsets
from kbroker.extensions.http.request_context import RequestContext
from kbroker.extensions.queue_status import delays_of, queues_of
from kbroker.group_coordinator.share.partition_states import lag_of
from kbroker.observe.metrics import BOUNDS_S, DurationHistogram
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error
from kbroker.protocol.resources import DELAY_PREFIX
from kbroker.rpc.errors import ClientError
from kbroker.security.acls import Operation, Resource
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, paced

_STALL_LOOK_S = 0.1
_LAG_TIMEOUT_S = 3
SAMPLES_PER_PART = 64
_Series = Mapping[Any, float]  # By label values.
# A large family comes in several parts. None allows a pause.
_Families = Iterator[Metric | None]


async def watch_for_stalls(stalls: DurationHistogram) -> None:
    while True:
        due_s = time.perf_counter() + _STALL_LOOK_S
        await asyncio.sleep(_STALL_LOOK_S)
        stalls.add(max(0, time.perf_counter() - due_s))


class _Collected(list[Metric]):
    def collect(self) -> Iterable[Metric]:
        return self


async def metrics(context: RequestContext) -> web.Response:
    context.authorizer.require(Operation.DESCRIBE, Resource.CLUSTER)
    lag = _gauge(
        "group_lag",
        "Offsets behind, for the groups that this node coordinates.",
        await _lags(context),
        "group",
        "topic",
    )
    depth = _gauge(
        "queue_depth",
        "Records not yet settled, for the share groups that this node coordinates.",
        await _depths(context),
        "group",
        "topic",
    )
    families = chain(
        _of_topics(context),
        lag,
        depth,
        _of_queues(context),
        _of_channels(context),
        _of_the_node(context),
        ProcessCollector(registry=CollectorRegistry()).collect(),
    )
    return web.Response(
        body=await paced(_rendered(families), context.services.threads),
        headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"},
    )


def _rendered(families: Iterable[Metric | None]) -> Steps[bytes]:
    texts, name = [], ""
    for family in families:
        if family:
            collected: Any = _Collected([family])
            text = generate_latest(collected)
            # Only a family's first part keeps its HELP and TYPE lines.
            texts.append(text.split(b"\n", 2)[2] if family.name == name else text)
            name = family.name
        yield None
    return b"".join(texts)


def _of_topics(context: RequestContext) -> _Families:
    replicas, may_see = context.services.replicas, context.authorizer.may_see
    traffic = {}
    for name, each in replicas.traffic.copy().items():
        if may_see(name):
            traffic[name,] = each
        yield None
    for field, meaning in [
        ("records_in", "Records that this node appended as a leader."),
        ("bytes_in", "Bytes that this node appended as a leader."),
        ("bytes_out", "Bytes fetched from this node, by consumers and followers."),
    ]:
        counts = dict(zip(traffic, map(attrgetter(field), traffic.values()), strict=True))
        yield from _counter(f"topic_{field}", meaning, counts, "topic")
    sizes = Counter[tuple[str]]()
    for partition in replicas:
        if partition.is_hosted and may_see(partition.topic):
            sizes[partition.topic,] += partition.log.size_bytes
        yield None
    yield from _gauge("topic_size_bytes", "Of the replicas on this node.", sizes, "topic")


def _of_queues(context: RequestContext) -> _Families:
    parts, authorizer = context.services.delivery, context.authorizer
    queues = queues_of(parts, authorizer)
    for field, meaning in [
        ("in_flight", "Records that members have locked."),
        ("retrying", "Records that wait out their back-off."),
        ("dying", "Records on their way to the dead-letter topic."),
    ]:
        counts = Counter[tuple[str, str]]()
        for queue in queues:
            counts[queue.group_id, queue.topic] += getattr(queue, field)
            yield None
        yield from _gauge(f"queue_{field}", meaning, counts, "group", "topic")
    buried = {}
    for (group, topic), count in parts.queues.dead_letters.counts.copy().items():
        if authorizer.may(Operation.DESCRIBE, Resource.GROUP, group) and authorizer.may_see(topic):
            buried[group, topic] = count
        yield None
    meaning = "Records that went to a dead-letter topic."
    yield from _counter("queue_dead_letters", meaning, buried, "group", "topic")
    waiting, overdue = Counter[tuple[str]](), dict[tuple[str], float]()
    for delay in delays_of(parts, authorizer):
        waiting[delay.topic,] += delay.waiting
        late_ms = parts.scheduler.clock.now_ms() - delay.next_due_ms if delay.waiting else 0
        overdue[delay.topic,] = max(overdue.get((delay.topic,), 0), late_ms / 1000)
        yield None
    yield from _gauge("delay_waiting_records", "Not delivered yet.", waiting, "topic")
    yield from _gauge("delay_overdue_seconds", "How late the next record is.", overdue, "topic")


def _of_channels(context: RequestContext) -> _Families:
    if (service := context.services.delivery.channels.service) is None:
        return
    if ledger := service.reader.ledger:
        count = len(ledger.warm) + len(ledger.cold)
        yield from _gauge("channels", "That have a position.", {(): count})
        yield from _gauge("channel_history_bytes", "Of all channels.", {(): ledger.history_bytes})
    yield from _gauge(
        "channel_connections", "That this node pushes to.", {(): len(context.broadcaster.outlets)}
    )
    for name, meaning, count in [
        ("deliveries", "Events pushed live.", context.broadcaster.delivered),
        ("dropped_clients", "Disconnected for being slow.", context.broadcaster.dropped),
        ("skipped_records", "That did not decode.", service.reader.skipped),
    ]:
        yield CounterMetricFamily(f"kbroker_channel_{name}", meaning, count)


def _of_the_node(context: RequestContext) -> _Families:
    services, measures = context.services, context.services.metrics
    assert measures
    short = leaderless = failed = 0
    for topic in list(services.image.topics.values()):
        for state in topic.partitions[:]:
            is_own = state.leader == services.config.node_id
            short += is_own and len(state.isr) < len(state.replicas)
            leaderless += state.leader < 0
            yield None
    for partition in services.replicas:
        failed += partition.has_failed
        yield None
    yield from _gauge("under_replicated_partitions", "Of those that this node leads.", {(): short})
    yield from _gauge("offline_partitions", "Without a leader, in the cluster.", {(): leaderless})
    yield from _gauge("failed_logs", "Offline on this node.", {(): failed})
    with suppress(OSError):
        total, usable = services.directory.space()
        yield from _gauge("disk_free_bytes", "Of the data directory's disk.", {(): usable})
        yield from _gauge("disk_size_bytes", "Of the data directory's disk.", {(): total})
    requests = {
        (api.title,): measures.requests[api.key] for api in Api if api.key in measures.requests
    }
    yield _histogram("request", "Until the reply is ready, with any wait.", requests, "api")
    errors = {(api, Error(code).name): count for (api, code), count in measures.errors.items()}
    yield from _counter("request_errors", "Replies with this error.", errors, "api", "error")
    yield _histogram("sync", "Syncs of a log.", {(): services.replicas.logs.syncs.durations})
    yield _histogram("loop_stall", "How late the loop ran a timer.", {(): measures.stalls})
    yield CounterMetricFamily(
        "kbroker_dropped_events", "Lost by slow subscribers.", services.bus.dropped
    )


async def _lags(context: RequestContext) -> _Series:
    """Left out where a leader does not answer, so that the rest still arrives."""
    lags, pacer = Counter[tuple[str, str]](), Pacer()
    commits = await paced(_commits(context), context.services.threads)
    with suppress(ClientError, TimeoutError):
        async with asyncio.timeout(_LAG_TIMEOUT_S):
            keys = await context.cluster.partitions({topic for topic, _ in commits})
            starts, ends = await offsets.extents(context.cluster, keys)
        while commits:
            key, by_group = commits.popitem()
            for group, offset in by_group.items() if key in ends else ():
                lags[group, key[0]] += max(0, ends[key] - max(offset, starts[key]))
                await pacer.breathe()
    return lags


def _commits(context: RequestContext) -> Steps[dict[tuple[str, int], dict[str, int]]]:
    """The committed offsets that the client may see, by partition and group."""
    authorizer, image = context.authorizer, context.services.image
    commits: dict[tuple[str, int], dict[str, int]] = {}
    for shard in context.services.groups.shards.serving:
        for group in set(shard.offsets.group_ids()):
            is_visible = authorizer.may(Operation.DESCRIBE, Resource.GROUP, group)
            if is_visible and not group.startswith(DELAY_PREFIX):
                for key, stored in dict(shard.offsets.of(group)).items():
                    if authorizer.may_see(key[0]) and image.has_partition(*key):
                        commits.setdefault(key, {})[group] = stored.offset
                    yield None
            yield None
    return commits


async def _depths(context: RequestContext) -> _Series:
    authorizer, image, depths = (
        context.authorizer,
        context.services.image,
        Counter[tuple[str, str]](),
    )
    heads, keys, pacer = [], set(), Pacer()
    for shard in context.services.groups.shards.serving:
        for group in list(shard.share_groups.values()):
            is_visible = authorizer.may(Operation.DESCRIBE, Resource.GROUP, group.id)
            for key, head in group.heads.copy().items() if is_visible else ():
                topic = image.topics_by_id.get(key[0])
                if head.end_offset >= 0 and topic and authorizer.may_see(topic.name):
                    heads.append((group.id, topic.name, key, head))
                    keys.add(key)
                await pacer.breathe()
            await pacer.breathe()
    with suppress(TimeoutError):
        async with asyncio.timeout(_LAG_TIMEOUT_S):
            ends = await context.services.delivery.brokers.high_watermarks(keys)
        for group_id, name, key, head in heads:
            if key in ends:
                depths[group_id, name] += lag_of(head, ends[key])
            await pacer.breathe()
    return depths


def _gauge(name: str, meaning: str, series: _Series, *labels: str) -> _Families:
    return _in_parts(partial(GaugeMetricFamily, f"kbroker_{name}", meaning, labels=labels), series)


def _counter(name: str, meaning: str, series: _Series, *labels: str) -> _Families:
    make = partial(CounterMetricFamily, f"kbroker_{name}", meaning, labels=labels)
    return _in_parts(make, series)


def _in_parts(
    make: Callable[[], GaugeMetricFamily | CounterMetricFamily], series: _Series
) -> _Families:
    family = make()
    for labels, value in series.items():
        if len(family.samples) == SAMPLES_PER_PART:
            yield family
            family = make()
        family.add_metric(labels, value)
    yield family


def _histogram(
    name: str, meaning: str, series: Mapping[Any, DurationHistogram], *labels: str
) -> Metric:
    family = HistogramMetricFamily(f"kbroker_{name}_seconds", meaning, labels=labels)
    bounds = [*map(str, BOUNDS_S), "+Inf"]
    for values, each in series.items():
        each.settle()
        family.add_metric(
            values, list(zip(bounds, accumulate(each.counts), strict=True)), each.total_s
        )
    return family
