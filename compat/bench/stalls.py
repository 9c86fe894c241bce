"""The longest stall of kbroker's loop under each of the heaviest legal requests."""

import os
import random
import sys
import time
from functools import cache

from compat.bench import batches
from compat.bench.bystander import STALL, Bystander
from compat.bench.connection import TIMEOUT_S, Connection, decode, encode
from compat.bench.row import expect, scaled
from compat.bench.stream import Stream, produce_request
from compat.bench.table import number
from compat.bench.topics import COMPACTED, TIMEOUT_MS, Topic, create_topic
from compat.harness.kbroker_process import KbrokerProcess
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker.protocol.messages.list_groups import ListGroupsRequest
from kbroker.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.protocol.messages.offset_commit import (
    CommitPartition,
    CommitTopic,
    OffsetCommitRequest,
)
from kbroker.protocol.reader import MAX_ITEMS_PER_MESSAGE
from tests.support import groups
from tests.support.waiting import wait_until
from tests.support.wire import Wire

TITLE = "The heaviest legal requests, at defaults"
FIRST_USE = "The first, small request of each kind, which loads its code"
LINGER_S = 0.2
_SMALLEST = 1e-9  # This scale makes every count two.
_TOO_LARGE = Error.INVALID_RECORD, Error.MESSAGE_TOO_LARGE


def idle(bystander, scale):
    with bystander.watching("None: the noise floor"):
        time.sleep(2 * scale)


def inflating_batches(bystander, scale):
    topic = create_topic(bystander.broker)
    for title, batch in {
        "A record of 3 million empty headers, gzip": batches.empty_headers(scaled(3e6, scale)),
        "A record of 16 million empty headers, gzip": batches.empty_headers(scaled(16e6, scale)),
        "A megabyte of gzip that inflates to 1 GB": batches.bomb(scaled(1000, scale)),
    }.items():
        (error,) = _produce_errors(bystander.call(title, produce_request(topic, {0: batch})))
        if error:
            expect(error in _TOO_LARGE, True, f"a refusal for size, where the error is {error}")
            bystander.figures[f"{title}: refused"] = bystander.figures.pop(title)


def huge_batch(bystander, scale):
    count, topic = scaled(1e6, scale), create_topic(bystander.broker, configs=COMPACTED)
    title = "A million tiny records in one zstd batch, to a compacted topic"
    _produce(bystander, title, topic, {0: batches.huge_batch(count)})
    wanted = ListOffsetsTopic(topic.name, [ListOffsetsPartition(timestamp=batches.NOW_MS + 1)])
    request = ListOffsetsRequest(-1, topics=[wanted], timeout_ms=TIMEOUT_MS)
    found = bystander.call("A lookup by time of that batch's last record", request)
    expect(found.topics[0].partitions[0].offset, count - 1, "the offset at that time")


def largest_frame(bystander, scale):
    count = batches.TINY_RECORDS_PER_MB if scale > _SMALLEST else 1
    batch = batches.batch_of(batches.tiny_records(count), count)
    topic = create_topic(bystander.broker, scaled(104, min(scale, 1)))
    title = "A Produce of nearly 100 MiB, in 1 MB batches of tiny records"
    _produce(bystander, title, topic, dict.fromkeys(range(topic.partitions), batch))


def most_items(bystander, scale):
    count = scaled(MAX_ITEMS_PER_MESSAGE, min(scale, 1))
    title = f"Metadata for {MAX_ITEMS_PER_MESSAGE:,} unknown topics, the most items allowed"
    (reply,) = bystander.send(title, _unknown_topics(count))
    expect(reply.count(b"unknown-"), count, "the number of topics in the reply")


@cache
def _unknown_topics(count):
    wanted = [WantedTopic(name=f"unknown-{n}") for n in range(count)]
    return encode(MetadataRequest(wanted, allow_auto_topic_creation=False))


def pipelines(bystander, scale):
    count, topic = scaled(5000, scale), create_topic(bystander.broker, 100, configs=COMPACTED)
    frame = encode(MetadataRequest([WantedTopic(name=topic.name)]))
    title = "5,000 pipelined Metadata requests for 100 partitions"
    (reply,) = set(bystander.send(title, frame * count, count))
    expect(len(decode(Api.METADATA, reply)[1].topics[0].partitions), 100, "the partitions listed")
    stream = Stream(topic, records_per_batch=135, key_bytes=10)
    title = "5,000 pipelined writes of 16 KB, to a compacted topic"
    for each in enumerate(bystander.send(title, stream.produce_frames(0, count), count)):
        stream.check_produced(*each)


def many_partitions(bystander, scale):
    count, name = scaled(10_000, min(scale, 1)), f"wide-{scale}"
    (created,) = _create(bystander, "Creating a topic of 10,000 partitions", [name], count)
    topic = Topic(name, created.topic_id, count)
    listed = bystander.call("Metadata for them", MetadataRequest([WantedTopic(name=name)]))
    expect(len(listed.topics[0].partitions), count, "the partitions listed")
    written = dict.fromkeys(range(count // 2), batches.batch_of(batches.tiny_records(1), 1))
    _produce(bystander, "A first write to 5,000 of them", topic, written)
    wanted = [FetchPartition(n, partition_max_bytes=1 << 20) for n in range(count)]
    request = FetchRequest(topics=[FetchTopic(topic_id=topic.id, partitions=wanted)])
    answers = bystander.call("A Fetch from all of them", request).responses[0].partitions
    expect([each.error_code for each in answers], [0] * count, "Fetch's errors")
    expect({each.partition_index for each in answers if each.records}, set(written), "the data")
    request = DeleteTopicsRequest([TopicToDelete(name)], timeout_ms=TIMEOUT_MS)
    with Connection(bystander.broker) as connection, bystander.watching("Deleting them"):
        expect(connection.call(request).responses[0].error_code, 0, "DeleteTopics' error")
        wait_until(lambda: _is_gone(bystander.broker, name), timeout_s=TIMEOUT_S, pause_s=0.1)


def _is_gone(broker, name):
    """Stops at the first folder, because a long listing would take a core from the broker."""
    with os.scandir(broker.data_dir) as entries:
        return not any(each.name.startswith(f"{name}-") for each in entries)


def many_groups(bystander, scale):
    count, topic = scaled(100_000, scale), create_topic(bystander.broker)
    _await_coordinator(bystander.broker)
    offsets = [CommitTopic(topic.name, topic.id, [CommitPartition()])]
    names = {f"{topic.name}-{n}" for n in range(count)}
    frames = b"".join(encode(OffsetCommitRequest(name, topics=offsets)) for name in names)
    for reply in set(
        bystander.send("100,000 pipelined commits, each to a new group, not synced", frames, count)
    ):
        (answer,) = decode(Api.OFFSET_COMMIT, reply)[1].topics[0].partitions
        expect(answer.error_code, 0, "OffsetCommit's error")
    listed = bystander.call("ListGroups of those groups", ListGroupsRequest())
    expect(len(names - {each.group_id for each in listed.groups}), 0, "groups that are not listed")


def large_group(bystander, scale):
    """The members join before their topics exist, so that one assignment has all to do."""
    count, noise, group = scaled(1000, min(scale, 1)), random.Random(0), f"large-{scale}"
    topics = [f"{group}-{n}" for n in range(count)]
    _await_coordinator(bystander.broker)
    joining = {"rebalance_timeout_ms": 300_000, "topic_partitions": []}
    joins = [
        ConsumerGroupHeartbeatRequest(
            group, f"member-{n}", subscribed_topic_names=noise.sample(topics, count // 2), **joining
        )
        for n in range(count)
    ]
    title = "1,000 members join a KIP-848 group, each with 500 of 1,000 topics"
    replies = bystander.send(title, b"".join(map(encode, joins)), count)
    answers = [decode(Api.CONSUMER_GROUP_HEARTBEAT, reply)[1] for reply in replies]
    expect({each.error_code for each in answers}, {0}, "the joins' errors")
    _create(bystander, "Creating those topics, of 10 partitions each", topics, 10)
    beat = ConsumerGroupHeartbeatRequest(group, "member-0", answers[0].member_epoch)

    def is_assigned():
        answer = connection.call(beat)
        expect(answer.error_code, 0, "the heartbeat's error")
        beat.member_epoch = answer.member_epoch
        return answer.assignment and answer.assignment.topic_partitions

    with Connection(bystander.broker) as connection, bystander.watching("Assigning them"):
        wait_until(is_assigned, timeout_s=TIMEOUT_S, pause_s=0.05)


CASES = [
    idle,
    inflating_batches,
    huge_batch,
    largest_frame,
    most_items,
    pipelines,
    many_partitions,
    many_groups,
    large_group,
]
_SETTINGS = {
    # Syncing the commits would take minutes, and the first, small run makes groups too.
    many_groups: {"durability": "os", "group.max.count": 200_000},
    # The members send no heartbeats, and must still be there on a slow machine.
    large_group: {
        "group.consumer.session.timeout.ms": 600_000,
        "group.consumer.max.session.timeout.ms": 600_000,
    },
}


def measure(scale, rounds):
    found = {}
    for _ in range(rounds):
        figures, first_stalls = {}, []
        for case in CASES:
            with KbrokerProcess(_SETTINGS.get(case)) as broker:
                case(first := Bystander(broker, linger_s=0), _SMALLEST)
                case(second := Bystander(broker, LINGER_S * min(scale, 1)), scale)
            first_stalls += [each[STALL] for each in first.figures.values()]
            figures |= second.figures
            for title, values in second.figures.items():
                print(
                    f"stalls, {title}: {'; '.join(map(number, values.values()))}", file=sys.stderr
                )
        for title, values in (figures | {FIRST_USE: {STALL: max(first_stalls)}}).items():
            for column, value in values.items():
                found.setdefault(title, {}).setdefault(column, []).append(value)
    return found


def _produce(bystander, title, topic, batch_by_partition):
    response = bystander.call(title, produce_request(topic, batch_by_partition))
    expect(_produce_errors(response), [0] * len(batch_by_partition), "Produce's errors")


def _produce_errors(response):
    return [each.error_code for each in response.responses[0].partition_responses]


def _create(bystander, title, names, partitions):
    request = CreateTopicsRequest([NewTopic(name, partitions, 1) for name in names], TIMEOUT_MS)
    created = bystander.call(title, request).topics
    expect([each.error_code for each in created], [0] * len(names), "CreateTopics' errors")
    return created


def _await_coordinator(broker):
    with Wire(broker.bootstrap_servers) as wire:
        expect(groups.find_coordinator(wire, "any").error_code, 0, "FindCoordinator's error")
        wait_until(lambda: not wire.call(ListGroupsRequest()).error_code)
