"""A share group's dead-letter topic: counting its records, and redriving them to their source."""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

from kbroker.client import configs, groups, offsets, search
from kbroker.client.consumer import Consumer, Message
from kbroker.client.producer import TopicProducer
from kbroker.config.group import DEAD_LETTER_TOPIC
from kbroker.protocol.dead_letter import TOPIC_ID, DeadLetterOrigin, origin_in, without_origin
from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record
from kbroker.protocol.resources import REDRIVE_PREFIX, ResourceType
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError, OutdatedPreviewError
from kbroker.rpc.router import Offsets
from kbroker.system.ids import id_text
from kbroker.system.scheduler import Pacer

MAX_COUNTED_LETTERS = 10_000
_MAX_COUNTED_BYTES = 16 * 1024 * 1024
_MAX_COUNTING_S = 3


class DeadLetterCounts(NamedTuple):
    topic: str | None  # None if the group has none, or the user may not describe it.
    by_source: Counter[str] | None  # None if the dead-letter topic cannot be read.
    is_complete: bool = True


class LetterRange(NamedTuple):
    topic: str
    partition: int
    start: int
    end: int


async def count(cluster: ClusterClient, group: str) -> DeadLetterCounts:
    """Counts the group's dead letters since its last redrive."""
    topic = None
    try:
        if topic := await _topic_of(cluster, group):
            return DeadLetterCounts(topic, *await _count(cluster, group, topic))
    except ClientError:  # The topic may be absent or unreadable, or an ACL may deny it.
        if topic and not await _may_describe(cluster, topic):
            topic = None
    return DeadLetterCounts(topic, None)


async def _count(cluster: ClusterClient, group: str, topic: str) -> tuple[Counter[str], bool]:
    """Only a dead letter's headers name its source, so the topic is read, up to a bound. Also
    returns whether it was read to its end."""
    reader = Consumer(cluster, *await _pending_range(cluster, group, topic))
    counts, seen, size, pacer = Counter[str](), 0, 0, Pacer()
    with suppress(TimeoutError):
        async with asyncio.timeout(_MAX_COUNTING_S):
            while not reader.is_done and size < _MAX_COUNTED_BYTES:
                for letter in await reader.poll():
                    if (seen := seen + 1) > MAX_COUNTED_LETTERS:
                        return counts, False
                    size += len(letter.key or b"") + len(letter.value or b"")
                    if (origin := origin_in(letter.headers)) and origin.group == group:
                        counts[origin.topic] += 1
                    await pacer.breathe()
    has_all_partitions = len(reader.positions) == len(await cluster.partitions([topic]))
    return counts, reader.is_done and has_all_partitions


async def _may_describe(cluster: ClusterClient, topic: str) -> bool:
    (found,) = (await cluster.metadata([topic])).topics
    return found.error_code != Error.TOPIC_AUTHORIZATION_FAILED


async def redrive(
    cluster: ClusterClient,
    group: str,
    now_ms: int,
    *,
    execute: bool,
    previewed: list[LetterRange] | None = None,
) -> tuple[Counter[str], int, list[LetterRange]]:
    """Appends each of the group's dead letters to the partition that it came from. The position
    is committed afterwards, so an interrupted run may repeat letters but skips none. Returns the
    count for each source topic, the count of letters whose original record is gone, and the ranges
    that it read. Given those of a preview, it reads no others."""
    if not (topic := await _topic_of(cluster, group)):
        raise ClientError(f"group {group!r} has no dead-letter topic; set its {DEAD_LETTER_TOPIC}")
    starts, ends = await _pending_range(cluster, group, topic)
    if previewed is not None:
        wanted = {(each.topic, each.partition): each for each in previewed}
        if any(starts.get(k) != each.start or each.end > ends[k] for k, each in wanted.items()):
            raise OutdatedPreviewError("some of these dead letters were sent back or deleted")
        starts, ends = {k: starts[k] for k in wanted}, {k: each.end for k, each in wanted.items()}
    reader = Consumer(cluster, starts, ends, reads_on=previewed is None)
    producers, sent, lost = dict[str, TopicProducer](), Counter[str](), 0
    while not reader.is_done:
        by_source = defaultdict[str, list[tuple[int | None, Record]]](list)
        for letter in await reader.poll():
            if (origin := origin_in(letter.headers)) and origin.group == group:
                if record := await _record_of(cluster, letter, origin):
                    by_source[origin.topic].append(
                        (origin.partition, record._replace(timestamp=now_ms))
                    )
                else:
                    lost += 1
        for name, records in by_source.items():
            sent[name] += len(records)
            if execute:
                producers[name] = producers.get(name) or await TopicProducer.open(cluster, name)
                await producers[name].write(records)
        if execute:
            await groups.commit(cluster, REDRIVE_PREFIX + group, reader.positions)
    return sent, lost, [LetterRange(*key, at, reader.positions[key]) for key, at in starts.items()]


async def _topic_of(cluster: ClusterClient, group: str) -> str | None:
    described = (await configs.describe(cluster, ResourceType.GROUP, [group]))[group]
    return next((each.value for each in described if each.name == DEAD_LETTER_TOPIC), None) or None


async def _pending_range(cluster: ClusterClient, group: str, topic: str) -> tuple[Offsets, Offsets]:
    starts, ends = await offsets.extents(cluster, await cluster.partitions([topic]))
    for key, commit in (await groups.committed(cluster, REDRIVE_PREFIX + group)).items():
        if key in starts:
            starts[key] = min(max(starts[key], commit.offset), ends[key])
    return starts, ends


async def _record_of(
    cluster: ClusterClient, letter: Message, origin: DeadLetterOrigin
) -> Record | None:
    """The copy in the dead letter, or else the original record. None if neither exists."""
    if (copy := without_origin(_as_record(letter))) != Record(headers=[]):
        return copy
    query = search.SearchQuery(id={origin.partition: origin.offset})
    found = (await search.find(cluster, origin.topic, query)).messages
    if not found:
        return None
    if TOPIC_ID in (headers := dict(letter.headers)):
        # The id is looked up last, so that a topic that is re-created meanwhile is noticed too.
        topic = (await cluster.topics([origin.topic]))[origin.topic]
        if headers[TOPIC_ID] != id_text(topic.topic_id).encode():
            return None
    return _as_record(found[0])


def _as_record(message: Message) -> Record:
    headers = [(name.encode(), value) for name, value in message.headers]
    return Record(message.key, message.value, headers=headers)
