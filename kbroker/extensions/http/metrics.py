"""Exports this node's metrics in Prometheus's text format."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from heapq import heappush, heappushpop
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
from kbroker.group_coordinator.coordinator import GroupCoordinator
from kbroker.group_coordinator.share.partition_states import lag_of
from kbroker.log.data_directory import DataDirectory
from kbroker.observe.metrics import BOUNDS_S, DurationHistogram, MetricFamily, RequestMetrics
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.errors import ClientError
from kbroker.rpc.internal_client import InternalClient
from kbroker.rpc.router import Offsets
from kbroker.security.acls import Operation, Resource
from kbroker.security.authorizer import Authorizer
from kbroker.share.queue_status import describe_queues
from kbroker.share.share_partition_manager import SharePartitionManager
from kbroker.system.lazy import Lazy
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, paced

_STALL_LOOK_S = 0.1
_LAG_TIMEOUT_S = 3
SAMPLES_PER_PART = 64
MAX_PARTITION_LAGS = 10_000
_Series = Mapping[Any, float]  # By label values.
_Families = Iterator[MetricFamily | Metric | None]  # None allows a pause.
_GROUP_AND_TOPIC = "group", "topic"


async def watch_for_stalls(stalls: DurationHistogram) -> None:
    while True:
        due_s = time.perf_counter() + _STALL_LOOK_S
        await asyncio.sleep(_STALL_LOOK_S)
        stalls.add(max(0, time.perf_counter() - due_s))


class _Collected(list[Metric]):
    def collect(self) -> Iterable[Metric]:
        return self


class _GroupLags:
    """The lag by topic, and in as many partitions as the bound allows: those furthest behind."""

    def __init__(self) -> None:
        self._by_topic = Counter[tuple[str, str]]()
        self._largest: list[tuple[int, str, str, int]] = []  # A heap.
        self._omitted = 0
        self._uncommitted = Counter[tuple[str, str]]()
        self._unknown = Counter[tuple[str, str]]()

    def add_unknown(self, group: str, topic: str) -> None:
        self._unknown[group, topic] += 1

    def add(self, group: str, topic: str, index: int, lag: int, *, has_commit: bool) -> None:
        self._by_topic[group, topic] += lag
        if not has_commit:
            self._uncommitted[group, topic] += lag
        if len(self._largest) < MAX_PARTITION_LAGS:
            heappush(self._largest, (lag, group, topic, index))
        else:
            heappushpop(self._largest, (lag, group, topic, index))
            self._omitted += 1

    def families(self) -> _Families:
        for key in self._unknown:  # A sum that lacks a partition would look like a recovery.
            self._by_topic.pop(key, None)
            self._uncommitted.pop(key, None)
            yield None
        meaning = "Partitions whose leader does not answer. Their topic has no group_lag."
        yield MetricFamily("group_unknown_partitions", meaning, self._unknown, _GROUP_AND_TOPIC)
        meaning = "The part of group_lag in partitions without a commit."
        yield MetricFamily("group_uncommitted_lag", meaning, self._uncommitted, _GROUP_AND_TOPIC)
        meaning = "Offsets behind, for the groups that this node coordinates."
        yield MetricFamily("group_lag", meaning, self._by_topic, _GROUP_AND_TOPIC)
        by_partition = {}
        for lag, group, topic, index in self._largest:
            by_partition[group, topic, str(index)] = lag
            yield None
        labels = *_GROUP_AND_TOPIC, "partition"
        yield MetricFamily("group_partition_lag", meaning, by_partition, labels)
        meaning = "Series that group_partition_lag leaves out, which have the least lag."
        yield MetricFamily("group_partition_lag_omitted", meaning, {(): self._omitted})


@dataclass
class MetricsExporter:
    replicas: ReplicaManager
    groups: GroupCoordinator
    shares: Lazy[SharePartitionManager]
    brokers: Lazy[InternalClient]
    directory: DataDirectory
    requests: RequestMetrics
    extension_metrics: list[Callable[[Authorizer], Iterable[MetricFamily | None]]]

    async def scrape(self, context: RequestContext) -> web.Response:
        authorizer = context.authorizer
        authorizer.require(Operation.DESCRIBE, Resource.CLUSTER)
        lags = await _lags(context, self.groups)
        depth = MetricFamily(
            "queue_depth",
            "Records not yet settled, for the share groups that this node coordinates.",
            await _depths(context, self.groups, self.brokers()),
            _GROUP_AND_TOPIC,
        )
        families = chain[MetricFamily | Metric | None](
            _of_topics(self.replicas, authorizer),
            lags.families(),
            (depth,),
            _of_queues(self.shares(), authorizer),
            *(metrics(authorizer) for metrics in self.extension_metrics),
            _of_the_node(self, context),
            ProcessCollector(registry=CollectorRegistry()).collect(),
        )
        return web.Response(
            body=await paced(_rendered(_in_parts(families)), context.threads),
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


def _of_topics(replicas: ReplicaManager, authorizer: Authorizer) -> _Families:
    may_see = authorizer.may_see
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
        yield MetricFamily(f"topic_{field}", meaning, counts, ("topic",), is_counter=True)
    sizes = Counter[tuple[str]]()
    for partition in replicas:
        if partition.is_hosted and may_see(partition.topic):
            sizes[partition.topic,] += partition.log.size_bytes
        yield None
    yield MetricFamily("topic_size_bytes", "Of the replicas on this node.", sizes, ("topic",))


def _of_queues(shares: SharePartitionManager, authorizer: Authorizer) -> _Families:
    queues = describe_queues(shares, authorizer)
    for field, meaning in [
        ("in_flight", "Records that members have locked."),
        ("retrying", "Records that wait out their back-off."),
        ("dying", "Records on their way to the dead-letter topic."),
    ]:
        counts = Counter[tuple[str, str]]()
        for queue in queues:
            counts[queue.group_id, queue.topic] += getattr(queue, field)
            yield None
        yield MetricFamily(f"queue_{field}", meaning, counts, _GROUP_AND_TOPIC)
    dead_letters = {}
    for (group, topic), count in shares.dead_letters.counts.copy().items():
        if authorizer.may(Operation.DESCRIBE, Resource.GROUP, group) and authorizer.may_see(topic):
            dead_letters[group, topic] = count
        yield None
    meaning = "Records that went to a dead-letter topic."
    yield MetricFamily(
        "queue_dead_letters", meaning, dead_letters, _GROUP_AND_TOPIC, is_counter=True
    )


def _of_the_node(exporter: MetricsExporter, context: RequestContext) -> _Families:
    replicas, request_metrics = exporter.replicas, exporter.requests
    short = leaderless = failed = 0
    for topic in list(context.image.topics.values()):
        for state in topic.partitions[:]:
            is_own = state.leader == context.node_id
            short += is_own and len(state.isr) < len(state.replicas)
            leaderless += state.leader < 0
            yield None
    for partition in replicas:
        failed += partition.has_failed
        yield None
    yield MetricFamily("under_replicated_partitions", "Of those that this node leads.", {(): short})
    yield MetricFamily("offline_partitions", "Without a leader, in the cluster.", {(): leaderless})
    yield MetricFamily("failed_logs", "Offline on this node.", {(): failed})
    with suppress(OSError):
        total, usable = exporter.directory.space()
        yield MetricFamily("disk_free_bytes", "Of the data directory's disk.", {(): usable})
        yield MetricFamily("disk_size_bytes", "Of the data directory's disk.", {(): total})
    requests = {
        (api.title,): request_metrics.requests[api.key]
        for api in Api
        if api.key in request_metrics.requests
    }
    yield _histogram("request", "Until the reply is ready, with any wait.", requests, "api")
    errors = {
        (api, Error(code).name): count for (api, code), count in request_metrics.errors.items()
    }
    yield MetricFamily(
        "request_errors", "Replies with this error.", errors, ("api", "error"), is_counter=True
    )
    yield _histogram("sync", "Syncs of a log or the journal.", {(): replicas.logs.syncs.durations})
    yield _histogram("loop_stall", "How late the loop ran a timer.", {(): request_metrics.stalls})
    yield CounterMetricFamily(
        "kbroker_dropped_events", "Lost by slow subscribers.", replicas.bus.dropped
    )


async def _lags(context: RequestContext, groups: GroupCoordinator) -> _GroupLags:
    """Leaves out the lag if a leader does not answer, so that the other metrics still arrive."""
    lags, pacer = _GroupLags(), Pacer()
    commits = await paced(_commits(context, groups), context.threads)
    starts: Offsets = {}
    ends: Offsets = {}
    with suppress(ClientError, TimeoutError):
        async with asyncio.timeout(_LAG_TIMEOUT_S):
            keys = await context.cluster.partitions({topic for _, topic in commits})
            starts, ends = await offsets.extents(context.cluster, keys)
    while commits:
        (group, name), by_index = commits.popitem()
        topic = context.image.topics.get(name)
        for index in range(len(topic.partitions) if topic else 0):
            if (key := (name, index)) in ends:
                lag = max(0, ends[key] - max(by_index.get(index, 0), starts[key]))
                lags.add(group, *key, lag, has_commit=index in by_index)
            else:
                lags.add_unknown(group, name)
            await pacer.breathe()
    return lags


def _commits(
    context: RequestContext, groups: GroupCoordinator
) -> Steps[dict[tuple[str, str], dict[int, int]]]:
    """The committed offsets that the client may see, by group and topic, and by partition."""
    authorizer, image = context.authorizer, context.image
    commits: dict[tuple[str, str], dict[int, int]] = {}
    for shard in groups.shards.serving:
        for group in set(shard.offsets.group_ids()):
            is_visible = authorizer.may(Operation.DESCRIBE, Resource.GROUP, group)
            if is_visible and not groups.reserved.keeps_offsets(group):
                for key, stored in dict(shard.offsets.of(group)).items():
                    if authorizer.may_see(key[0]) and image.has_partition(*key):
                        commits.setdefault((group, key[0]), {})[key[1]] = stored.offset
                    yield None
            yield None
    return commits


async def _depths(
    context: RequestContext, groups: GroupCoordinator, brokers: InternalClient
) -> _Series:
    authorizer, image, depths = context.authorizer, context.image, Counter[tuple[str, str]]()
    heads, keys, unknown, pacer = [], set(), set(), Pacer()
    for shard in groups.shards.serving:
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
            ends = await brokers.high_watermarks(keys)
        for group_id, name, key, head in heads:
            if key in ends:
                depths[group_id, name] += lag_of(head, ends[key])
            else:
                unknown.add((group_id, name))
            await pacer.breathe()
    for labels in unknown:
        depths.pop(labels, None)
    return depths


def _in_parts(families: _Families) -> Iterator[Metric | None]:
    """Converts families to Prometheus's classes, and splits those with many samples."""
    for family in families:
        if not isinstance(family, MetricFamily):
            yield family
            continue
        kind = CounterMetricFamily if family.is_counter else GaugeMetricFamily
        new_part = partial(kind, f"kbroker_{family.name}", family.help, labels=family.labels)
        part = new_part()
        for labels, value in family.samples.items():
            if len(part.samples) == SAMPLES_PER_PART:
                yield part
                part = new_part()
            part.add_metric(labels, value)
        yield part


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
