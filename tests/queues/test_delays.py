import random

import pytest

from kbroker.extensions.delays.due_index import DueIndex
from kbroker.extensions.delays.progress import DelayProgress, ProgressStep
from kbroker.protocol.batch import TRANSACTIONAL
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from kbroker.protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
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


def standing(broker):
    return broker.wire.call(DescribeQueuesRequest()).delays[0]


def await_waiting(broker, count):
    """Once it holds, nothing else is due."""
    wait_until(lambda: standing(broker).waiting == count)


def values(broker, count=0):
    return [record.value for record in broker.read("t", count)]


@pytest.fixture
def broker(broker):
    broker.create("later", {TARGET: "t"})
    return broker


def test_records_come_in_due_order_and_not_a_millisecond_early(broker):
    year_ms = 365 * DAY_MS
    records = (
        after(year_ms, b"year"),
        after(500, b"second", b"key"),
        at(broker.now_ms + 499, b"first"),
    )
    broker.write(*records, at(1, b"overdue"), topic="later", attributes=1)
    expected = [b"overdue"]
    for step_ms, value in (499, b"first"), (1, b"second"), (year_ms - 500, b"year"):
        assert values(broker, len(expected)) == expected
        await_waiting(broker, 4 - len(expected))
        broker.node.advance(step_ms - 1)
        await_waiting(broker, 4 - len(expected))
        assert values(broker) == expected
        broker.node.advance(1)
        expected.append(value)
    delivered = broker.read("t", 4)
    assert (delivered[2].key, delivered[2].headers) == (b"key", records[1].headers)
    assert delivered[3].timestamp == broker.now_ms


def test_a_delay_counts_from_the_brokers_time(broker):
    old = after(1000)._replace(timestamp=broker.now_ms - DAY_MS)
    requests.produce(broker.wire, "later", build_batch([old]))
    await_waiting(broker, 1)
    assert standing(broker).next_due_ms == broker.now_ms + 1000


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
def test_a_bad_header_is_refused_with_the_reason(broker, headers, reason):
    outcome = broker.attempt(after(0), Record(headers=headers), topic="later", attributes=1)
    assert outcome.error_code == Error.INVALID_RECORD
    assert reason in outcome.error_message
    assert [each.batch_index for each in outcome.record_errors] == [1]


def test_what_the_target_would_refuse_is_refused_at_once(broker):
    broker.configure(
        {"cleanup.policy": "compact", "max.message.bytes": 500}, "t", kind=ResourceType.TOPIC
    )
    assert "needs a key" in broker.attempt(after(0), topic="later").error_message
    large = after(0, b"x" * 500, b"key")
    assert "max.message.bytes" in broker.attempt(large, topic="later", attributes=1).error_message
    broker.write(*(after(0, b"x" * 300, b"%d" % n) for n in range(5)), topic="later")
    assert len(broker.read("t", 5)) == 5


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
def test_bad_settings_are_refused(broker, name, changes, reason):
    outcome = configure(broker.wire, name, changes, ResourceType.TOPIC)
    assert (outcome.error_code, reason in outcome.error_message) == (Error.INVALID_CONFIG, True)


def test_one_request_cannot_make_a_loop_either(broker):
    topics = [NewTopic(a, 1, 1, [], [NewTopicConfig(TARGET, b)]) for a, b in ("ab", "ba")]
    outcomes = broker.wire.call(CreateTopicsRequest(topics)).topics
    assert [each.error_code for each in outcomes] == [Error.NONE, Error.INVALID_CONFIG]


@pytest.mark.parametrize("name", PARTITIONERS)
def test_keys_follow_the_chosen_partitioner(broker, name):
    broker.create("wide", partitions=4)
    broker.configure({TARGET: "wide", "delay.partitioner": name}, "later", kind=ResourceType.TOPIC)
    keys = [b"key%d" % n for n in range(40)]
    broker.write(*(after(0, key=key) for key in keys), topic="later")
    for index in range(4):
        own = [key for key in keys if PARTITIONERS[name](key) % 4 == index]
        assert [record.key for record in broker.read("wide", len(own), index)] == own


def test_aborted_records_are_never_delivered(broker):
    producer = Transactor(broker, v2=True)
    for value, is_commit in (b"aborted", False), (b"committed", True):
        header = {"producer_id": producer.id, "producer_epoch": producer.epoch, "base_sequence": 0}
        batch = build_batch([after(0, value)], attributes=TRANSACTIONAL, **header)
        request = requests.produce_request("later", batch)
        request.transactional_id = producer.name
        broker.wire.call(request, requests.PRODUCE_VERSION)
        producer.end(is_commit)
    assert values(broker, 1) == [b"committed"]


def test_progress_outlasts_restarts_and_offset_expiry_and_cannot_be_deleted(broker):
    broker.write(after(30 * DAY_MS, b"late"), after(0, b"early"), topic="later")
    assert values(broker, 1) == [b"early"]
    broker.write(at(5, b"overdue"), topic="later")
    assert values(broker, 2) == [b"early", b"overdue"]
    for _ in range(3):
        broker.node.advance(9 * DAY_MS)
        (outcome,) = broker.wire.call(DeleteGroupsRequest(["__delay-later"])).results
        assert outcome.error_code == Error.NON_EMPTY_GROUP
    broker.restart()
    broker.node.advance(3 * DAY_MS)
    assert values(broker, 3) == [b"early", b"overdue", b"late"]


def test_records_wait_for_a_missing_target_and_say_so(broker):
    broker.configure({TARGET: "soon"}, "later", kind=ResourceType.TOPIC)
    broker.write(after(0), topic="later")
    assert "no topic 'soon'" in broker.until(lambda: standing(broker).problem)
    broker.create("soon")
    broker.until(lambda: broker.read("soon"))
    await_waiting(broker, 0)
    assert (len(broker.read("soon")), standing(broker).problem) == (1, None)


def test_delay_topics_can_be_chained(broker):
    broker.create("first", {TARGET: "later"})
    broker.write(after(0), topic="first")
    assert values(broker, 1) == [b"v"]


@pytest.mark.parametrize("settings", [{"delay.max.waiting.records": "2"}])
def test_waiting_records_are_bounded(broker):
    broker.write(after(DAY_MS), after(DAY_MS), topic="later")
    await_waiting(broker, 2)
    broker.node.advance(100)
    assert "delay.max.waiting.records" in broker.attempt(after(1), topic="later").error_message


@pytest.mark.parametrize("settings", [{"delay.max.waiting.records": "2"}])
@pytest.mark.parametrize(
    ("client_id", "transactional_id"), [("42", "tx"), ("kbroker-1", "tx"), ("1", "__delay-t-0")]
)
def test_no_name_lets_a_client_past_the_bound(broker, client_id, transactional_id):
    broker.write(after(DAY_MS), after(DAY_MS), topic="later")
    await_waiting(broker, 2)
    broker.node.advance(100)
    broker.wire = broker.node.connect(client_id=client_id)
    producer = Transactor(broker, transactional_id)
    header = {"producer_id": producer.id, "producer_epoch": producer.epoch, "base_sequence": 0}
    batch = build_batch([after(1)], attributes=TRANSACTIONAL, **header)
    request = requests.produce_request("later", batch)
    request.transactional_id = transactional_id
    (entry,) = broker.wire.call(request, 12).responses[0].partition_responses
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


def test_records_from_before_the_setting_keep_even_an_absurd_due_time(broker):
    broker.create("old")
    broker.write(*[after(10**19)] * 4100, after(400 * DAY_MS), Record(None, b"plain"), topic="old")
    broker.configure({TARGET: None}, "later", kind=ResourceType.TOPIC)
    broker.configure({TARGET: "t"}, "old", kind=ResourceType.TOPIC)
    assert values(broker, 1) == [b"plain"]
    await_waiting(broker, 4101)


def test_purged_records_no_longer_wait(broker):
    broker.write(*[after(DAY_MS)] * 5, topic="later")
    await_waiting(broker, 5)
    broker.wire.call(
        DeleteRecordsRequest([DeleteRecordsTopic("later", [DeleteRecordsPartition(0, 3)])], 1000)
    )
    await_waiting(broker, 2)
    broker.node.advance(DAY_MS)
    broker.wire = broker.node.connect()
    assert len(values(broker, 2)) == 2


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_whatever_is_accepted_fits_a_target_that_compresses(broker, codec):
    settings = {"compression.type": codec, "max.message.bytes": 10_000}
    broker.configure(settings, "t", kind=ResourceType.TOPIC)
    noise = random.Random(1).randbytes
    outcomes = [broker.attempt(after(0, noise(size)), topic="later") for size in (9905, 8400, 1400)]
    assert [each.error_code for each in outcomes] == [Error.INVALID_RECORD, 0, 0]
    assert [len(each) for each in values(broker, 2)] == [8400, 1400]


@pytest.mark.parametrize("settings", [{"delay.max.waiting.records": "1000"}])
def test_a_chain_drains_although_the_limit_is_reached(broker):
    broker.create("first", {TARGET: "later"})
    broker.write(*[after(1000)] * 3100, topic="first")
    broker.until(lambda: len(values(broker)) == 3100)


def test_switching_the_target_off_for_days_repeats_nothing(broker):
    broker.configure({"retention.ms": -1}, "later", kind=ResourceType.TOPIC)
    broker.write(after(0, b"first"), topic="later")
    values(broker, 1)
    broker.configure({TARGET: None}, "later", kind=ResourceType.TOPIC)
    for _ in range(3):
        broker.node.advance(4 * DAY_MS)
        broker.restart()
    broker.configure({TARGET: "t"}, "later", kind=ResourceType.TOPIC)
    broker.write(after(0, b"second"), topic="later")
    broker.until(lambda: b"second" in values(broker))
    assert values(broker) == [b"first", b"second"]
