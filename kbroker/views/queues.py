"""The status of share groups and delay topics, as JSON."""

import time
from collections import defaultdict
from contextlib import suppress
from typing import Any

from kbroker.client import dead_letters, groups, search
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.describe_queues import (
    DescribedDelay,
    DescribedQueue,
    DescribeQueuesRequest,
)
from kbroker.protocol.messages.describe_share_group_offsets import PartitionStart
from kbroker.protocol.messages.share_group_describe import ShareGroupDescribeRequest
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import BrokerError
from kbroker.views.overview import Json


async def status(cluster: ClusterClient) -> Json:
    replies = await cluster.retrying(lambda: cluster.ask_each_broker(DescribeQueuesRequest()))
    live = defaultdict[tuple[str, str], list[DescribedQueue]](list)
    for queue in (each for reply in replies for each in reply.queues):
        live[queue.group_id, queue.topic].append(queue)
    delays = defaultdict[str, list[DescribedDelay]](list)
    for delay in (each for reply in replies for each in reply.delays):
        delays[delay.topic].append(delay)
    rows, hidden = [], []
    for listed in await groups.list_all(cluster, shared=True):
        group, by_topic = listed.group_id, defaultdict[str, list[PartitionStart]](list)
        try:
            starts = await groups.share_start_offsets(cluster, group)
        except BrokerError as error:
            if error.code != Error.GROUP_AUTHORIZATION_FAILED:
                raise
            hidden.append(group)  # Describe on the cluster lists every group.
            continue
        if await groups.has_hidden_topics(cluster, group):
            hidden.append(group)
        for (topic, _), start in sorted(starts.items()):
            by_topic[topic].append(start)
        letters = await dead_letters.count(cluster, group)
        for topic, partitions in by_topic.items():
            row = {"group": group, "topic": topic, "workers": await _workers(cluster, group, topic)}
            row |= await _backlog(cluster, topic, partitions)
            rows.append(row | _at_leaders(live[group, topic]) | _dead_letters(letters, topic))
    found = {"queues": rows, "delays": [_delay(delays[topic]) for topic in sorted(delays)]}
    return {**found, "hidden_groups": hidden} if hidden else found


async def redrive(
    cluster: ClusterClient,
    group: str,
    now_ms: int,
    *,
    execute: bool,
    letters: list[dead_letters.LetterRange] | None = None,
) -> Json:
    sent, lost, ranges = await dead_letters.redrive(
        cluster, group, now_ms, execute=execute, previewed=letters
    )
    outcome = {"group": group, "executed": execute, "topics": dict(sent), "lost": lost}
    return outcome | {"letters": [each._asdict() for each in ranges]}


async def _workers(cluster: ClusterClient, group: str, topic: str) -> int | None:
    request = ShareGroupDescribeRequest([group])
    (found,) = (await cluster.retrying(lambda: cluster.ask_coordinator(group, request))).groups
    return (
        None if found.error_code else sum(topic in m.subscribed_topic_names for m in found.members)
    )


async def _backlog(
    cluster: ClusterClient, topic: str, partitions: list[PartitionStart]
) -> dict[str, Any]:
    behind = {each.partition_index: each.start_offset for each in partitions if each.lag > 0}
    age_ms = None
    with suppress(BrokerError):  # The user may lack READ on the topic.
        query = search.SearchQuery(partitions=list(behind), cursor=search.Cursor(behind), limit=1)
        for oldest in (await search.find(cluster, topic, query)).messages if behind else ():
            if oldest.timestamp_ms >= 0:
                age_ms = max(0, int(time.time() * 1000) - oldest.timestamp_ms)
    known = [each.lag for each in partitions if each.lag >= 0]
    if any(each.lag < 0 <= each.start_offset for each in partitions):  # A leader did not answer.
        return {"depth": sum(known) or None, "more_depth": True, "oldest_ms": age_ms}
    return {"depth": sum(known) if known else None, "oldest_ms": age_ms}


def _at_leaders(queues: list[DescribedQueue]) -> Json:
    return {
        "in_flight": sum(each.in_flight for each in queues),
        "retrying": sum(each.retrying for each in queues),
        "problem": next((each.problem for each in queues if each.problem), None),
    }


def _dead_letters(counts: dead_letters.DeadLetterCounts, source: str) -> Json:
    count = None if counts.by_source is None else counts.by_source[source]
    row: Json = {"dead_letter_topic": counts.topic, "dead_letters": count}
    return row if counts.is_complete else row | {"more_dead_letters": True}


def _delay(partitions: list[DescribedDelay]) -> Json:
    return {
        "topic": partitions[0].topic,
        "target": partitions[0].target,
        "waiting": sum(each.waiting for each in partitions),
        "next_due_ms": min((p.next_due_ms for p in partitions if p.waiting), default=None),
        "problem": next((each.problem for each in partitions if each.problem), None),
    }
