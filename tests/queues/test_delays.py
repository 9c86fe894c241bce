import random

import pytest

from kbroker.extensions.delays.due_index import DueIndex
from kbroker.extensions.delays.progress import DelayProgress, ProgressStep
from kbroker.protocol.batch import TRANSACTIONAL
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from kbroker.protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker.protocol.messages.delete_records import DeleteRecordsRequest, PartitionCut, TopicCuts
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.partitioners import PARTITIONERS
from tests.support import requests
from tests.support.sharing import configure
from tests.support.transactional import Transactor
from tests.support.waiting import wait_until

DAY_MS, TARGET = 86_400_000, "delay.target.topic"


def after(delay_ms, value=b"v", key=None):
    return Record(key, value, headers=[(b"deliver-after-ms", b"%d" % delay_ms)])


def at(due_ms, value):
    return Record(None, value, headers=[(b"deliver-at-ms", b"%d" % due_ms)])


def standing(yard):
    return yard.wire.call(DescribeQueuesRequest()).delays[0]


def await_waiting(yard, count):
    """Once it holds, nothing else is due."""
    wait_until(lambda: standing(yard).waiting == count)


def values(yard, count=0):
    return [record.value for record in yard.read("t", count)]


@pytest.fixture
def yard(yard):
    yard.create("later", {TARGET: "t"})
    return yard


def test_records_come_in_due_order_and_not_a_millisecond_early(yard):
    year_ms = 365 * DAY_MS
    records = (
        after(year_ms, b"year"),
        after(500, b"second", b"key"),
        at(yard.now_ms + 499, b"first"),
    )
    yard.write(*records, at(1, b"overdue"), topic="later", attributes=1)
    expected = [b"overdue"]
    for step_ms, value in (499, b"first"), (1, b"second"), (year_ms - 500, b"year"):
        assert values(yard, len(expected)) == expected
        await_waiting(yard, 4 - len(expected))
        yard.node.advance(step_ms - 1)
        await_waiting(yard, 4 - len(expected))
        assert values(yard) == expected
        yard.node.advance(1)
        expected.append(value)
    delivered = yard.read("t", 4)
    assert (delivered[2].key, delivered[2].headers) == (b"key", records[1].headers)
    assert delivered[3].timestamp == yard.now_ms


def test_a_delay_counts_from_the_brokers_time(yard):
    old = after(1000)._replace(timestamp=yard.now_ms - DAY_MS)
    requests.produce(yard.wire, "later", build_batch([old]))
    await_waiting(yard, 1)
    assert standing(yard).next_due_ms == yard.now_ms + 1000


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        ([], "needs one of"),
        ([(b"deliver-at-ms", b"1"), (b"deliver-after-ms", b"1")], "needs one of"),
        *(
            ([(b"deliver-after-ms", v)], "ASCII digits")
            for v in (None, b"", b"-1", b"1.5", b" 1", b"1" * 5000)
        ),
        ([(b"deliver-after-ms", b"%d" % (367 * DAY_MS))], "more than a year"),
        ([(b"deliver-at-ms", b"9" * 16)], "more than a year"),
    ],
)
def test_a_bad_header_is_refused_with_the_reason(yard, headers, reason):
    outcome = yard.attempt(after(0), Record(headers=headers), topic="later", attributes=1)
    assert outcome.error_code == Error.INVALID_RECORD
    assert reason in outcome.error_message
    assert [each.batch_index for each in outcome.record_errors] == [1]


def test_what_the_target_would_refuse_is_refused_at_once(yard):
    yard.configure(
        {"cleanup.policy": "compact", "max.message.bytes": 500}, "t", kind=ResourceType.TOPIC
    )
    assert "needs a key" in yard.attempt(after(0), topic="later").error_message
    large = after(0, b"x" * 500, b"key")
    assert "max.message.bytes" in yard.attempt(large, topic="later", attributes=1).error_message
    yard.write(*(after(0, b"x" * 300, b"%d" % n) for n in range(5)), topic="later")
    assert len(yard.read("t", 5)) == 5


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("later", {TARGET: "later"}, "loop"),
        ("t", {TARGET: " later"}, "loop"),
        ("t", {TARGET: "__consumer_offsets"}, "internal"),
        ("t", {TARGET: "a b"}, TARGET),
        ("later", {"cleanup.policy": "compact"}, "compacted"),
    ],
)
def test_bad_settings_are_refused(yard, name, changes, reason):
    outcome = configure(yard.wire, name, changes, ResourceType.TOPIC)
    assert (outcome.error_code, reason in outcome.error_message) == (Error.INVALID_CONFIG, True)


def test_one_request_cannot_make_a_loop_either(yard):
    topics = [NewTopic(a, 1, 1, [], [NewTopicConfig(TARGET, b)]) for a, b in ("ab", "ba")]
    outcomes = yard.wire.call(CreateTopicsRequest(topics)).topics
    assert [each.error_code for each in outcomes] == [Error.NONE, Error.INVALID_CONFIG]


@pytest.mark.parametrize("name", PARTITIONERS)
def test_keys_follow_the_chosen_partitioner(yard, name):
    yard.create("wide", partitions=4)
    yard.configure({TARGET: "wide", "delay.partitioner": name}, "later", kind=ResourceType.TOPIC)
    keys = [b"key%d" % n for n in range(40)]
    yard.write(*(after(0, key=key) for key in keys), topic="later")
    for index in range(4):
        own = [key for key in keys if PARTITIONERS[name](key) % 4 == index]
        assert [record.key for record in yard.read("wide", len(own), index)] == own


def test_aborted_records_are_never_delivered(yard):
    producer = Transactor(yard, v2=True)
    for value, is_commit in (b"aborted", False), (b"committed", True):
        header = {"producer_id": producer.id, "producer_epoch": producer.epoch, "base_sequence": 0}
        batch = build_batch([after(0, value)], attributes=TRANSACTIONAL, **header)
        request = requests.produce_request("later", batch)
        request.transactional_id = producer.name
        yard.wire.call(request, requests.PRODUCE_VERSION)
        producer.end(is_commit)
    assert values(yard, 1) == [b"committed"]


def test_progress_outlasts_restarts_and_offset_expiry_and_cannot_be_deleted(yard):
    yard.write(after(30 * DAY_MS, b"late"), after(0, b"early"), topic="later")
    assert values(yard, 1) == [b"early"]
    yard.write(at(5, b"overdue"), topic="later")
    assert values(yard, 2) == [b"early", b"overdue"]
    for _ in range(3):
        yard.node.advance(9 * DAY_MS)
        (outcome,) = yard.wire.call(DeleteGroupsRequest(["__delay-later"])).results
        assert outcome.error_code == Error.NON_EMPTY_GROUP
    yard.restart()
    yard.node.advance(3 * DAY_MS)
    assert values(yard, 3) == [b"early", b"overdue", b"late"]


def test_records_wait_for_a_missing_target_and_say_so(yard):
    yard.configure({TARGET: "soon"}, "later", kind=ResourceType.TOPIC)
    yard.write(after(0), topic="later")
    assert "no topic 'soon'" in yard.until(lambda: standing(yard).problem)
    yard.create("soon")
    yard.until(lambda: yard.read("soon"))
    await_waiting(yard, 0)
    assert (len(yard.read("soon")), standing(yard).problem) == (1, None)


def test_delay_topics_can_be_chained(yard):
    yard.create("first", {TARGET: "later"})
    yard.write(after(0), topic="first")
    assert values(yard, 1) == [b"v"]


@pytest.mark.parametrize("settings", [{"delay.max.waiting.records": "2"}])
def test_waiting_records_are_bounded(yard):
    yard.write(after(DAY_MS), after(DAY_MS), topic="later")
    await_waiting(yard, 2)
    yard.node.advance(100)
    assert "delay.max.waiting.records" in yard.attempt(after(1), topic="later").error_message


@pytest.mark.parametrize("settings", [{"delay.max.waiting.records": "2"}])
@pytest.mark.parametrize(
    ("client_id", "transactional_id"), [("42", "tx"), ("kbroker-1", "tx"), ("1", "__delay-t-0")]
)
def test_no_name_lets_a_client_past_the_bound(yard, client_id, transactional_id):
    yard.write(after(DAY_MS), after(DAY_MS), topic="later")
    await_waiting(yard, 2)
    yard.node.advance(100)
    yard.wire = yard.node.connect(client_id=client_id)
    producer = Transactor(yard, transactional_id)
    header = {"producer_id": producer.id, "producer_epoch": producer.epoch, "base_sequence": 0}
    batch = build_batch([after(1)], attributes=TRANSACTIONAL, **header)
    request = requests.produce_request("later", batch)
    request.transactional_id = transactional_id
    (entry,) = yard.wire.call(request, 12).responses[0].partition_responses
    assert entry.error_code == Error.POLICY_VIOLATION


@pytest.mark.parametrize("seed", range(5))
def test_progress_says_exactly_what_was_delivered(seed):
    chance, timetable, progress = random.Random(seed), DueIndex(), DelayProgress()
    slots, delivered = [], set()
    for now_ms in range(100, 4000, 100):
        for _ in range(chance.choice([0, 3, 900])):
            slots.append((chance.randrange(5000), len(slots)))
            timetable.add(slots[-1])
        if due := timetable.pop_due(now_ms, chance.choice([1, 50, 2000])):
            assert due == sorted(set(slots) - delivered)[: len(due)]
            delivered.update(due)
            floor = len(slots) if timetable.floor is None else timetable.floor
            moved = progress.advanced(floor, ProgressStep(len(slots), due[-1]))
            progress = DelayProgress.parse(moved.floor, moved.metadata)
        assert {s for s in slots if s[1] < progress.floor or progress.covers(s)} == delivered


def test_records_from_before_the_setting_keep_even_an_absurd_due_time(yard):
    yard.create("old")
    yard.write(*[after(10**19)] * 4100, after(400 * DAY_MS), Record(None, b"plain"), topic="old")
    yard.configure({TARGET: None}, "later", kind=ResourceType.TOPIC)
    yard.configure({TARGET: "t"}, "old", kind=ResourceType.TOPIC)
    assert values(yard, 1) == [b"plain"]
    await_waiting(yard, 4101)


def test_purged_records_no_longer_wait(yard):
    yard.write(*[after(DAY_MS)] * 5, topic="later")
    await_waiting(yard, 5)
    yard.wire.call(DeleteRecordsRequest([TopicCuts("later", [PartitionCut(0, 3)])], 1000))
    await_waiting(yard, 2)
    yard.node.advance(DAY_MS)
    yard.wire = yard.node.connect()
    assert len(values(yard, 2)) == 2


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_whatever_is_accepted_fits_a_target_that_compresses(yard, codec):
    settings = {"compression.type": codec, "max.message.bytes": 10_000}
    yard.configure(settings, "t", kind=ResourceType.TOPIC)
    noise = random.Random(1).randbytes
    outcomes = [yard.attempt(after(0, noise(size)), topic="later") for size in (9905, 8400, 1400)]
    assert [each.error_code for each in outcomes] == [Error.INVALID_RECORD, 0, 0]
    assert [len(each) for each in values(yard, 2)] == [8400, 1400]


@pytest.mark.parametrize("settings", [{"delay.max.waiting.records": "1000"}])
def test_a_chain_drains_although_the_limit_is_reached(yard):
    yard.create("first", {TARGET: "later"})
    yard.write(*[after(1000)] * 3100, topic="first")
    yard.until(lambda: len(values(yard)) == 3100)


def test_switching_the_target_off_for_days_repeats_nothing(yard):
    yard.configure({"retention.ms": -1}, "later", kind=ResourceType.TOPIC)
    yard.write(after(0, b"first"), topic="later")
    values(yard, 1)
    yard.configure({TARGET: None}, "later", kind=ResourceType.TOPIC)
    for _ in range(3):
        yard.node.advance(4 * DAY_MS)
        yard.restart()
    yard.configure({TARGET: "t"}, "later", kind=ResourceType.TOPIC)
    yard.write(after(0, b"second"), topic="later")
    yard.until(lambda: b"second" in values(yard))
    assert values(yard) == [b"first", b"second"]
