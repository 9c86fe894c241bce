"""An entry with thousands of records is handled in steps, and never seen in part."""

import asyncio
import json

import pytest

from kbroker.controller.image import MetadataImage
from kbroker.controller.record_serde import decode_records, encode_records, to_json
from kbroker.controller.records import (
    FenceBrokerRecord,
    PartitionRecord,
    RegisterBrokerRecord,
    RemoveTopicRecord,
    TopicRecord,
)
from kbroker.controller.topic_rules import TopicSpec
from kbroker.protocol.errors import ApiError, Error
from kbroker.system.ids import id_text
from kbroker.system.steps import unpaced
from tests.support.node import RunningNode

KEPT, OLD, NEW = (id_text(each * 16) for each in (b"k", b"o", b"n"))


def partitions(topic_id, count, leader):
    return [PartitionRecord(topic_id, index, [1, 2], [leader], leader, 0) for index in range(count)]


def test_the_image_changes_only_in_the_last_step():
    image = MetadataImage()
    first = [RegisterBrokerRecord(1, None, {}), TopicRecord(KEPT, "kept", {})]
    first += [*partitions(KEPT, 20, 1), TopicRecord(OLD, "t", {}), *partitions(OLD, 3, 1)]
    unpaced(image.apply_entry(first))
    before = image.snapshot()
    entry = [FenceBrokerRecord(1), *partitions(KEPT, 30, 2), RemoveTopicRecord(OLD)]
    entry += [TopicRecord(NEW, "t", {}), *partitions(NEW, 5, 2)]
    seen = [image.snapshot() for _ in image.apply_entry(entry)]
    assert seen == [before] * len(entry)
    assert (image.live, image.partition_count, image.topics["t"].id) == (set(), 35, b"n" * 16)
    assert image.topics["kept"].partitions == partitions(KEPT, 30, 2)


@pytest.mark.parametrize("count", [0, 1, 32, 100])
def test_records_are_stored_as_one_json_list(count):
    records = [TopicRecord(NEW, "t", {"a": '], "é'}), *partitions(NEW, count, 1)][:count]
    content = [to_json(each) for each in records]
    assert unpaced(encode_records(records)) == json.dumps(content, separators=(",", ":")).encode()
    assert unpaced(decode_records(json.dumps(content, indent=1))) == records


@pytest.mark.parametrize("text", ["", "{}", "[", "[]]", "[%", "[%,]", "[% %]", "[%] x"])
def test_text_that_is_no_list_of_records_is_refused(text):
    with pytest.raises(ValueError, match=r"list of records|Expecting"):
        unpaced(decode_records(text.replace("%", json.dumps(to_json(FenceBrokerRecord(1))))))


def test_a_large_topic_comes_and_goes_whole_while_the_loop_turns(tmp_path):
    count, sizes, answers = 2000, set(), set()

    async def watch(broker, work):
        task = asyncio.ensure_future(work)
        while not task.done():
            topic = broker.image.topics.get("t")
            sizes.update(
                [len(topic.partitions) if topic else 0, len(broker.replicas.of_topic("t"))]
            )
            try:
                broker.replicas.leading("t", count - 1)
            except ApiError as refusal:
                answers.add((bool(topic), refusal.code))
            await asyncio.sleep(0)
        return task.result()

    with RunningNode(tmp_path) as node:
        broker = node.node
        (plan,) = node.run(watch(broker, broker.topics.create([TopicSpec("t", count)])))
        assert not any(each.error for each in broker.replicas)
        node.run(watch(broker, broker.topics.delete([plan.id], node.clock.now_ms())))
        assert not list(broker.replicas)
    assert sizes == {0, count}
    assert answers == {
        (False, Error.UNKNOWN_TOPIC_OR_PARTITION),
        (True, Error.UNKNOWN_TOPIC_OR_PARTITION),
        (True, Error.NOT_LEADER_OR_FOLLOWER),
    }
