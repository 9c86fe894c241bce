"""How share groups and delay topics stand, as the JSON that commands and the HTTP API give."""

import time
from collections import defaultdict
from contextlib import suppress
from typing import Any

from kbroker.client import dead_letters, groups, search
from kbroker.client.overview import Json
from kbroker.protocol.messages.describe_queues import (
    DescribedDelay,
    DescribedQueue,
    DescribeQueuesRequest,
)
from kbroker.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    PartitionStart,
    WantedShareGroup,
)
from kbroker.protocol.messages.share_group_describe import ShareGroupDescribeRequest
from kbroker.rpc.cluster_client import ClusterClient, TopicPartition
from kbroker.rpc.errors import BrokerError, check


async def starts(cluster: ClusterClient, group: str) -> dict[TopicPartition, PartitionStart]:
    async def attempt() -> dict[TopicPartition, PartitionStart]:
        request = DescribeShareGroupOffsetsRequest([WantedShareGroup(group, None)])
        (found,) = (await cluster.ask_coordinator(group, request)).groups
        check(found.error_code, f"read the offsets of group {group!r}", found.error_message)
        return {(t.topic_name, p.partition_index): p for t in found.topics for p in t.partitions}

    return await cluster.retrying(attempt)


async def standing(cluster: ClusterClient) -> Json:
    replies = await cluster.retrying(lambda: cluster.ask_each_broker(DescribeQueuesRequest()))
    live = defaultdict[tuple[str, str], list[DescribedQueue]](list)
    for queue in (each for reply in replies for each in reply.queues):
        live[queue.group_id, queue.topic].append(queue)
    delays = defaultdict[str, list[DescribedDelay]](list)
    for delay in (each for reply in replies for each in reply.delays):
        delays[delay.topic].append(delay)
    rows = []
    for listed in await groups.list_all(cluster, shared=True):
        group, by_topic = listed.group_id, defaultdict[str, list[PartitionStart]](list)
        for (topic, _), start in sorted((await starts(cluster, group)).items()):
            by_topic[topic].append(start)
        letters = await dead_letters.summary(cluster, group, by_topic)
        for topic, partitions in by_topic.items():
            row = {"group": group, "topic": topic, "workers": await _workers(cluster, group, topic)}
            row |= await _backlog(cluster, topic, partitions)
            rows.append(row | _at_leaders(live[group, topic]) | letters[topic])
    return {"queues": rows, "delays": [_delay(delays[topic]) for topic in sorted(delays)]}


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
    with suppress(BrokerError):  # It takes the right to read the topic.
        query = search.SearchQuery(partitions=list(behind), cursor=behind, limit=1)
        for oldest in (await search.find(cluster, topic, query)).messages if behind else ():
            if oldest.timestamp_ms >= 0:
                age_ms = max(0, int(time.time() * 1000) - oldest.timestamp_ms)
    known = [each.lag for each in partitions if each.lag >= 0]
    return {"depth": sum(known) if known else None, "oldest_ms": age_ms}


def _at_leaders(queues: list[DescribedQueue]) -> Json:
    return {
        "in_flight": sum(each.in_flight for each in queues),
        "retrying": sum(each.retrying for each in queues),
        "problem": next((each.problem for each in queues if each.problem), None),
    }


def _delay(partitions: list[DescribedDelay]) -> Json:
    return {
        "topic": partitions[0].topic,
        "target": partitions[0].target,
        "waiting": sum(each.waiting for each in partitions),
        "next_due_ms": min((p.next_due_ms for p in partitions if p.waiting), default=None),
        "problem": next((each.problem for each in partitions if each.problem), None),
    }
