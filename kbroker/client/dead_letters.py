"""Counting a share group's dead letters, and sending them back."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress

from kbroker.client import configs, groups, offsets, search
from kbroker.client.consumer import Consumer, Message
from kbroker.client.overview import Json
from kbroker.config.group import DEAD_LETTER_TOPIC
from kbroker.protocol.dead_letter import TOPIC_ID, DeadLetterOrigin, origin_in, without_origin
from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record
from kbroker.protocol.resources import REDRIVE_PREFIX, ResourceType
from kbroker.rpc.cluster_client import ClusterClient, Offsets
from kbroker.rpc.errors import ClientError
from kbroker.rpc.producer import Producer
from kbroker.system.ids import id_text
from kbroker.system.scheduler import Pacer

MAX_COUNTED_LETTERS = 10_000
_MAX_COUNTED_BYTES = 16 * 1024 * 1024
_MAX_COUNTING_S = 3


async def summary(cluster: ClusterClient, group: str, sources: Iterable[str]) -> dict[str, Json]:
    """For each source topic, the group's letters from it since the group's last redrive."""
    topic, counts, is_whole = None, None, True
    try:
        if topic := await _topic_of(cluster, group):
            counts, is_whole = await _count(cluster, group, topic)
    except ClientError:  # The topic may be absent or unreadable, or the user may lack a right.
        if topic and not await _may_describe(cluster, topic):
            topic = None
    return {
        source: {
            "dead_letter_topic": topic,
            "dead_letters": None if counts is None else counts[source],
            **({} if is_whole else {"more_dead_letters": True}),
        }
        for source in sources
    }


async def _count(cluster: ClusterClient, group: str, topic: str) -> tuple[Counter[str], bool]:
    """Only a letter's headers say where it came from, so the letters are read, up to a bound.
    Also returns whether all were read."""
    reader = Consumer(cluster, *await _not_sent_back(cluster, group, topic))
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
    return counts, reader.is_done


async def _may_describe(cluster: ClusterClient, topic: str) -> bool:
    (found,) = (await cluster.metadata([topic])).topics
    return found.error_code != Error.TOPIC_AUTHORIZATION_FAILED


async def redrive(cluster: ClusterClient, group: str, now_ms: int, *, execute: bool) -> Json:
    """Appends each of the group's dead letters to the partition that it came from. Its place is
    committed afterwards, so an interrupted run may repeat some, but skips none."""
    if not (topic := await _topic_of(cluster, group)):
        raise ClientError(f"group {group!r} has no dead-letter topic; set its {DEAD_LETTER_TOPIC}")
    reader = Consumer(cluster, *await _not_sent_back(cluster, group, topic))
    writers, sent, lost = dict[str, Producer](), Counter[str](), 0
    while not reader.is_done:
        shares = defaultdict[str, list[tuple[int | None, Record]]](list)
        for letter in await reader.poll():
            if (origin := origin_in(letter.headers)) and origin.group == group:
                if record := await _record_of(cluster, letter, origin):
                    shares[origin.topic].append(
                        (origin.partition, record._replace(timestamp=now_ms))
                    )
                else:
                    lost += 1
        for name, records in shares.items():
            sent[name] += len(records)
            if execute:
                writers[name] = writers.get(name) or await Producer.open(cluster, name)
                await writers[name].write(records)
        if execute:
            await groups.commit(cluster, REDRIVE_PREFIX + group, reader.positions)
    return {"group": group, "executed": execute, "topics": dict(sent), "lost": lost}


async def _topic_of(cluster: ClusterClient, group: str) -> str | None:
    described = (await configs.describe(cluster, ResourceType.GROUP, [group]))[group]
    return next((each.value for each in described if each.name == DEAD_LETTER_TOPIC), None) or None


async def _not_sent_back(cluster: ClusterClient, group: str, topic: str) -> tuple[Offsets, Offsets]:
    starts, ends = await offsets.extents(cluster, await cluster.partitions([topic]))
    for key, commit in (await groups.committed(cluster, REDRIVE_PREFIX + group)).items():
        if key in starts:
            starts[key] = min(max(starts[key], commit.offset), ends[key])
    return starts, ends


async def _record_of(
    cluster: ClusterClient, letter: Message, origin: DeadLetterOrigin
) -> Record | None:
    """The letter's copy or else the original. None if there is neither."""
    if (copy := without_origin(_as_record(letter))) != Record(headers=[]):
        return copy
    query = search.SearchQuery(id={origin.partition: origin.offset})
    found = (await search.find(cluster, origin.topic, query)).messages
    # The id is looked up last, so that a topic that is re-created meanwhile is noticed too.
    current_id = id_text((await cluster.topics([origin.topic]))[origin.topic].topic_id).encode()
    is_same_topic = dict(letter.headers).get(TOPIC_ID, current_id) == current_id
    return _as_record(found[0]) if found and is_same_topic else None


def _as_record(message: Message) -> Record:
    headers = [(name.encode(), value) for name, value in message.headers]
    return Record(message.key, message.value, headers=headers)
