"""Publishing, positions and histories."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kbroker.extensions.channels import reader
from kbroker.extensions.channels.events import MAX_DATA_BYTES, MAX_DEPTH
from kbroker.extensions.channels.extension import ChannelsExtension
from kbroker.extensions.channels.partition_client import ChannelPartitionClient
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from kbroker.extensions.channels.state import KEY_LIFETIME_MS
from kbroker.protocol.records import Record
from kbroker.system.steps import on_thread
from tests.support import stock
from tests.support.channels import path_of, produce
from tests.support.waiting import wait_until

HISTORY = path_of("room", "/history")


def with_settings(**settings):
    named = {f"channels.{name.replace('_', '.')}": value for name, value in settings.items()}
    return pytest.mark.parametrize("node", [named], indirect=True)


def test_each_channel_counts_from_one_in_the_epoch_that_it_had_while_empty(api):
    empty = api.history("a")
    assert (empty["offset"], empty["publications"]) == (0, [])
    replies = [api.publish(name, 0) for name in "aaba"]
    assert [each["offset"] for each in replies] == [1, 2, 1, 3]
    assert {each["epoch"] for each in replies} == {empty["epoch"]}


@pytest.mark.parametrize("name", ["a/b c?#%", "{x}", "комната:1", "*", "n" * 255])
def test_any_name_carries_any_json(api, name):
    values = [None, "two\nlines\r\u2028", {"a": [1.5, True]}, "\ud83d", 2**70, "é" * 1000]
    api.publish_all(name, values)
    assert api.data(name) == values
    assert [each["channel"] for each in api.get("/v1/channels")["channels"]] == [name]


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("a\nb", b'{"data": 1}', "control character"),
        ("n" * 256, b'{"data": 1}', "255 bytes"),
        ("a", b"{}", 'needs "data"'),
        ("a", b'{"data": NaN}', "not finite"),
        ("a", b'{"data": 1e999}', "not finite"),
        ("a", b'{"data": 1, "tag": 1}', "tag must be a string"),
        ("a", b'{"data": 1, "tag": "x,y"}', "comma"),
        (b"\xff", b'{"data": 1}', "can't decode"),
        ("a", b'{"data": 1, "tags": []}', "it takes data, tag"),
        ("a", b'{"data": %b}' % (b"[" * (MAX_DEPTH + 1) + b"]" * (MAX_DEPTH + 1)), "nested"),
        ("a", b'{"data": "%b"}' % (b"x" * MAX_DATA_BYTES), "more than 262144 bytes"),
    ],
    ids=range(11),
)
def test_a_bad_publication_is_refused_with_its_cause(api, name, body, cause):
    status, error = api.error("POST", path_of(name), body)
    assert status == 400 and cause in error
    assert api.get("/v1/channels") == {"channels": []}


def test_history_is_read_forwards_and_backwards_from_a_position(api):
    epoch = api.publish_all("room", range(1, 6))["epoch"]
    assert api.data("room", since=2) == api.data("room", since=f"{epoch}:2") == [3, 4, 5]
    assert api.data("room", since=1, limit=2) == [2, 3]
    assert api.data("room", reverse="true", limit=2) == [5, 4]
    assert api.data("room", reverse="true", since=4) == [3, 2, 1]
    assert api.history("room", limit=0) == api.history("room", since=5)
    assert api.history("room", limit=0)["offset"] == 5
    lost = [api.history("room", since=each)["lost"] for each in (0, 5, 6, "other:2")]
    assert lost == [False, False, True, True]


@with_settings(history_size=3, history_ms=1000)
def test_history_is_bounded_by_size_and_age(node, api):
    api.publish_all("room", range(1, 5))
    node.advance(999)
    api.publish("room", 5)
    assert api.data("room") == [3, 4, 5]
    assert [api.history("room", since=each)["lost"] for each in (1, 2)] == [True, False]
    node.advance(1)
    assert api.data("room") == [5]
    node.advance(999)
    assert (api.data("room"), api.publish("room", 6)["offset"]) == ([], 6)


def test_a_channel_has_limits_of_its_own(node, api):
    assert api("PUT", HISTORY, {"size": 2, "ms": 50}) == {"size": 2, "ms": 50}
    for name in "room", "other":
        api.publish_all(name, range(3))
    node.restart()
    assert (node.api.data("room"), node.api.data("other")) == ([1, 2], [0, 1, 2])
    node.advance(50)
    assert node.api("PUT", HISTORY, {}) == {"size": 1000, "ms": 86_400_000}
    assert (node.api.data("room"), node.api.data("other")) == ([], [0, 1, 2])


def test_removing_a_history_keeps_the_position(node, api):
    last = api.publish_all("room", range(3))
    api("DELETE", HISTORY)
    node.restart()
    assert node.api.history("room", since=2) == last | {"publications": [], "lost": True}
    assert node.api.publish("room", 0) == last | {"offset": 4}


@with_settings(history_max_bytes=3000)
def test_the_longest_unused_histories_make_room(api):
    for name in "aabbc":
        api.publish(name, "x" * 700)
    assert [len(api.data(name)) for name in "abc"] == [0, 2, 1]
    assert api.publish("a", 0)["offset"] == 3


@with_settings(max_count=2)
def test_a_forgotten_channel_begins_a_new_epoch_and_its_subscribers_are_told(api):
    first = api.publish("a", 0)
    with api.stream("a") as stream:
        api.publish("b", 0), api.publish("c", 0)
        again = api.publish("a", 1)
        _, reset, publication = stream.until("publication")
    assert (reset["event"], reset["offset"], reset["epoch"]) == ("reset", 0, again["epoch"])
    assert again["offset"] == publication["offset"] == 1 and again["epoch"] != first["epoch"]
    assert api.history("c")["epoch"] == first["epoch"]


@with_settings(max_count=2)
def test_a_channel_without_a_history_is_not_forgotten_before_its_turn(api):
    api.publish("old", 0), api.publish("room", 0)
    api("DELETE", HISTORY)
    api.publish("new", 0)
    assert [api.history(name)["offset"] for name in ("old", "room")] == [0, 1]


def test_memory_is_counted_in_bytes(api):
    api.publish("room", "😀" * 1000)
    assert api.metrics()["kbroker_channel_history_bytes",] > 4000


def test_an_idempotency_key_publishes_once_for_a_while(node, api):
    first = api.publish("room", "a", idempotency_key="k")
    api.publish("room", "b")
    assert api.publish("other", "c", idempotency_key="k")["offset"] == 1
    node.restart()
    node.advance(KEY_LIFETIME_MS - 1)
    assert node.api.publish("room", "again", idempotency_key="k") == first
    node.advance(1)
    node.api.publish("room", "new", idempotency_key="k")
    assert node.api.data("room") == ["a", "b", "new"]


def test_a_stock_producer_publishes_and_a_stock_consumer_reads(node, api):
    producer = stock.producer(node.address, compression_type="lz4")
    producer.produce(CHANNELS_TOPIC, b'{"a":\n1}', b"room", headers={"tag": "t"}, timestamp=1)
    assert not producer.flush(30)
    assert api.publish("room", [2])["offset"] == 2
    first, _ = api.history("room")["publications"]
    assert first == {"offset": 1, "time_ms": node.clock.now_ms(), "tag": "t", "data": {"a": 1}}
    with stock.consumer(node.address) as consumer:
        consumer.assign([stock.TopicPartition(CHANNELS_TOPIC, 0, 0)])
        read = [(m.key(), json.loads(m.value())) for m in consumer.consume(2, 30)]
    assert read == [(b"room", {"a": 1}), (b"room", [2])]


def test_only_committed_transactions_publish(node, api):
    api.publish("room", 0)
    producer = stock.producer(node.address, transactional_id="t")
    producer.init_transactions(30)
    for value, end in (b"1", producer.abort_transaction), (b"2", producer.commit_transaction):
        producer.begin_transaction()
        producer.produce(CHANNELS_TOPIC, value, b"room")
        producer.flush(30)
        end(30)
    assert api.publish("room", 3)["offset"] == 3
    assert api.data("room") == [0, 2, 3]


def test_a_record_that_does_not_decode_is_counted_and_skipped(node, api):
    def of_kind(kind, value, key=b"room"):
        return Record(key, value, headers=[(b"kbroker-event", kind)])

    api.publish("room", 1)
    rubbish = [
        *(Record(b"room", value) for value in (None, b"", b"{", b'"\xff"', b"NaN", b"[" * 9999)),
        *(Record(key, b"1") for key in (None, b"\xff", b"a\nb")),
        Record(b"room", b"1", headers=[(b"tag", b"\n")]),
        *(of_kind(b"limit", value) for value in (b"[]", b"{}", b'{"history_size": -1}')),
        of_kind(b"unknown", b"{}"),
        of_kind(b"clear", b"{}", key=None),
    ]
    produce(node.connect(), *rubbish, Record(b"room", b"2"))
    assert api.data("room") == [1, 2]
    assert api.metrics()["kbroker_channel_skipped_records_total",] == len(rubbish)


def test_the_topic_keeps_one_partition_and_is_never_compacted(api):
    topic = f"/v1/topics/{CHANNELS_TOPIC}"
    refusals = [api.error("POST", "/v1/topics", {"name": CHANNELS_TOPIC, "partitions": 2})]
    api.publish("room", 1)
    refusals.append(api.error("PATCH", topic, {"partitions": 2}))
    assert all("one partition" in error for _, error in refusals)
    assert "compacted" in api.error("PATCH", topic, {"config": {"cleanup.policy": "compact"}})[1]


def test_a_topics_limit_on_size_refuses_only_the_publication_that_is_over_it(api):
    api.publish("room", 1)
    api("PATCH", f"/v1/topics/{CHANNELS_TOPIC}", {"config": {"max.message.bytes": 500}})
    assert api.error("POST", path_of("room"), {"data": "x" * 500})[0] == 413
    assert api.publish("room", 2)["offset"] == 2


def test_a_read_waits_for_all_that_was_confirmed_before_it(node, api):
    api.publish("room", 0)
    for _ in range(4):  # More than one fetch.
        produce(node.connect(), *[Record(b"room", b"1" * 100)] * 5000)
    assert api.history("room", limit=0)["offset"] == 20_001


def test_a_read_outwaits_a_slow_reader_but_not_a_stuck_one(node, api, monkeypatch):
    api.publish("room", 0)
    patience_s, may_read = 60, threading.Semaphore(0)
    waits, answers = [], []

    def read_when_allowed(header, batch, real=reader.records_of):
        yield from on_thread(lambda: may_read.acquire(timeout=patience_s))
        return (yield from real(header, batch))

    async def note_answer(source, timestamp, real=ChannelPartitionClient.offset):
        answers.append(await real(source, timestamp))
        return answers[-1]

    def timeout(delay_s, real=asyncio.timeout):
        made = real(delay_s)
        if delay_s == patience_s:
            waits.append(made)
        return made

    def use_up_patience():
        waits[-1].reschedule(0)

    monkeypatch.setattr(reader, "PATIENCE_S", patience_s)
    monkeypatch.setattr(asyncio, "timeout", timeout)
    monkeypatch.setattr(reader, "records_of", read_when_allowed)
    monkeypatch.setattr(ChannelPartitionClient, "offset", note_answer)
    own = node.extension(ChannelsExtension).manager().service.reader
    for _ in range(2):
        produce(node.connect(), Record(b"room", b"1"))
    with ThreadPoolExecutor() as threads:
        stuck = threads.submit(api.error, "GET", HISTORY)
        wait_until(lambda: answers and waits)
        node.on_loop(use_up_patience)
        assert stuck.result()[0] == 503

        asked, offset = len(answers), own.offset
        slow = threads.submit(api.history, "room", limit=0)
        wait_until(lambda: len(answers) > asked)
        may_read.release()
        wait_until(lambda: own.offset > offset)
        node.on_loop(use_up_patience)
        wait_until(lambda: len(waits) == 3 or slow.done())
        may_read.release()
        assert slow.result()["offset"] == 3
