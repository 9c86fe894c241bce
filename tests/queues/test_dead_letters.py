import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest
from kbroker.protocol.records import Record
from kbroker.protocol.resources import ResourceType
from tests.queues.queue_broker import TAKES_LETTERS
from tests.support.commands import Commands
from tests.support.http import WITH_HTTP, Http
from tests.support.requests import delete_topic
from tests.support.sharing import (
    ACCEPT,
    REJECT,
    RELEASE,
    WireShareConsumer,
    configure,
    delivered,
    start_and_lag,
)
from tests.support.waiting import wait_until

NAME, COPY = "errors.deadletterqueue.topic.name", "errors.deadletterqueue.copy.record.enable"
JOB = Record(b"key", b"job", headers=[(b"tag", b"a")])


def problem(broker):
    return next((q.problem for q in broker.wire.call(DescribeQueuesRequest()).queues), None)


def reject_all(broker, *records, **settings):
    broker.configure({NAME: "dlq.g"} | settings)
    broker.write(*records)
    ann = broker.worker()
    ((first, last, _),) = ann.take()
    assert ann.settle((first, last, REJECT)) is Error.NONE
    return ann


def test_a_letter_names_its_record_and_the_cause(broker):
    broker.create("dlq.g", TAKES_LETTERS)
    broker.configure({NAME: "dlq.g", COPY: "true", "share.delivery.count.limit": 2})
    broker.write(JOB)
    ann = broker.worker()
    for _ in range(2):
        assert ann.take()
        broker.node.advance(30_000)
    (letter,) = broker.read("dlq.g", 1)
    assert (letter.key, letter.value) == (b"key", b"job")
    assert dict(letter.headers) == {
        b"__dlq.errors.topic": b"t",
        b"__dlq.errors.partition": b"0",
        b"__dlq.errors.offset": b"0",
        b"__dlq.errors.group": b"g",
        b"__dlq.errors.delivery.count": b"2",
        b"__dlq.errors.message": b"Offset delivery count exceeded the threshold.",
        b"tag": b"a",
    }
    wait_until(lambda: start_and_lag(broker.wire, "g") == (1, 0))


def test_a_record_is_kept_until_its_letter_can_be_written(broker):
    reject_all(broker, JOB)
    assert "create topic 'dlq.g'" in wait_until(lambda: problem(broker))
    broker.create("dlq.g")
    broker.until(lambda: "group.enable=true on topic" in problem(broker))
    broker.restart()
    assert start_and_lag(broker.wire, "g") == (0, 1)
    broker.configure(TAKES_LETTERS, "dlq.g", kind=ResourceType.TOPIC)
    assert broker.worker("bob").take() == []
    assert [letter[:2] for letter in broker.read("dlq.g", 1)] == [(None, None)]
    wait_until(lambda: start_and_lag(broker.wire, "g") == (1, 0))


def test_a_letter_that_is_too_large_holds_up_no_other(broker):
    broker.create("dlq.g", TAKES_LETTERS | {"max.message.bytes": 1000})
    reject_all(broker, Record(None, b"x" * 2000), JOB, **{COPY: "true"})
    assert [letter.value for letter in broker.read("dlq.g", 1)] == [b"job"]
    assert "max.message.bytes" in wait_until(lambda: problem(broker))
    wait_until(lambda: start_and_lag(broker.wire, "g") == (0, 1))


@pytest.mark.parametrize("settings", [{"errors.deadletterqueue.auto.create.topics.enable": "true"}])
def test_the_broker_may_create_the_topic_but_only_under_its_prefix(broker):
    broker.configure({NAME: "dlq.old"})
    broker.node.settings["errors.deadletterqueue.topic.name.prefix"] = "dlq.g"
    broker.restart()
    reject_all(broker, JOB, **{NAME: "dlq.old", COPY: "true"})  # A stored name may stay.
    assert "must start with 'dlq.g'" in wait_until(lambda: problem(broker))
    broker.configure({NAME: "dlq.g"})
    broker.until(lambda: start_and_lag(broker.wire, "g") == (1, 0))
    assert len(broker.read("dlq.g")) == 1


@pytest.mark.parametrize("copies", ["true", "false"])
def test_the_command_shows_letters_and_sends_each_back_once(broker, copies):
    broker.create("dlq.g", TAKES_LETTERS)
    ann, kbroker = reject_all(broker, JOB, JOB, **{COPY: copies}), Commands(broker.node.address)
    broker.read("dlq.g", 2)
    broker.configure({"message.timestamp.after.max.ms": 2**62}, "t", kind=ResourceType.TOPIC)
    assert kbroker.json("queues")["queues"][0]["dead_letters"] == 2
    assert "Would send 2 records back to t." in kbroker("queues", "redrive", "g")
    assert ann.take() == []
    assert kbroker("queues", "redrive", "g", "--execute") == "Sent 2 records back to t.\n"
    assert "nothing" in kbroker("queues", "redrive", "g", "--execute")
    (entry,) = ann.fetch().responses[0].partitions
    assert [(r.key, r.value, r.headers) for r in delivered(entry)] == [(*JOB[:2], JOB.headers)] * 2
    assert "no dead-letter topic" in kbroker.error("queues", "redrive", "other")


def test_a_letter_does_not_send_back_the_record_of_a_re_created_topic(broker):
    broker.create("dlq.g", TAKES_LETTERS)
    reject_all(broker, JOB)
    broker.read("dlq.g", 1)
    delete_topic(broker.wire, "t")
    broker.create("t", {"message.timestamp.after.max.ms": str(2**62)})
    broker.write(Record(value=b"another job"))
    outcome = Commands(broker.node.address).json("queues", "redrive", "g", "--execute")
    assert (outcome["topics"], outcome["lost"]) == ({}, 1)
    assert len(broker.read("t", 1)) == 1


@pytest.mark.parametrize("settings", [WITH_HTTP])
def test_commands_routes_and_metrics_show_how_it_stands(broker):
    api, kbroker = Http(broker.node.web.url), Commands(broker.node.address)
    broker.create("dlq.g", TAKES_LETTERS)
    broker.create("later", {"delay.target.topic": "t"})
    broker.write(Record(headers=[(b"deliver-after-ms", b"5000")]), topic="later")
    changed = kbroker(
        "queues", "alter", "g", f"--config={NAME}=dlq.g", "--config=share.retry.backoff.ms=9"
    )
    assert "share.retry.backoff.ms=9\n" in changed
    broker.fill(10)
    broker.write(JOB)
    ann = broker.worker()
    ann.take(1)
    ann.settle((0, 5, ACCEPT, RELEASE, RELEASE, REJECT, ACCEPT, ACCEPT))
    wait_until(lambda: start_and_lag(broker.wire, "g") == (1, 7))
    found = wait_until(lambda: (found := api.get("/v1/queues"))["delays"][0]["waiting"] and found)
    assert found["queues"][0].pop("oldest_ms") > 0
    counts = {"workers": 1, "depth": 7, "in_flight": 4, "retrying": 2, "dead_letters": 1}
    names = {"group": "g", "topic": "t", "dead_letter_topic": "dlq.g", "problem": None}
    assert found["queues"] == [names | counts]
    assert found["delays"][0]["next_due_ms"] == broker.now_ms + 5000
    lines = [line.split() for line in kbroker("queues", "list").splitlines()]
    assert (lines[1][:6], lines[4][:3]) == (["g", "t", "1", "7", "4", "2"], ["later", "t", "1"])
    metrics = api.metrics()
    for name, count in ("depth", 7), ("in_flight", 4), ("retrying", 2), ("dead_letters_total", 1):
        assert metrics[f"kbroker_queue_{name}", "g", "t"] == count
    assert metrics["kbroker_delay_waiting_records", "later"] == 1
    assert api.values("t", tag="a,z") == ["job"]
    assert api("POST", "/v1/queues/g/redrive", {"execute": True})["topics"] == {"t": 1}
    assert api.get("/v1/groups")["groups"] == []


@pytest.mark.parametrize(
    ("settings", "name", "cause"),
    [
        ({}, "elsewhere", "must start with 'dlq.'"),
        ({}, "dlq.a b", "ASCII letters"),
        ({}, "dlq." + "x" * 246, "1 to 249"),
        ({"errors.deadletterqueue.topic.name.prefix": ""}, "..", "is invalid"),
    ],
)
def test_a_name_that_can_never_work_is_refused(broker, name, cause):
    outcome = configure(broker.wire, "g", {NAME: name})
    assert outcome.error_code == Error.INVALID_CONFIG
    assert cause in outcome.error_message


@pytest.mark.parametrize("settings", [WITH_HTTP])
def test_letters_are_counted_for_their_own_group_and_topic(broker, monkeypatch):
    broker.create("dlq.g", TAKES_LETTERS)
    ids = {"t": broker.topic_id, "u": broker.create("u"), "v": broker.create("v")}
    for topic in ids:
        broker.write(JOB, JOB, JOB, topic=topic)
    rejected = {("g", "t"): 3, ("g", "u"): 1, ("g", "v"): 0, ("h", "t"): 2}
    letters = 0
    for (group, topic), count in rejected.items():
        broker.configure({NAME: "dlq.g", "share.auto.offset.reset": "earliest"}, group)
        worker = WireShareConsumer(
            broker.node.connect(), group, f"of-{topic}", topic, ids[topic]
        ).enter()
        assert worker.take(max_wait_ms=20_000)
        worker.settle((0, 2, *[REJECT] * count, *[ACCEPT] * (3 - count)))
        broker.read("dlq.g", letters := letters + count)
    api = Http(broker.node.web.url)
    rows = api.get("/v1/queues")["queues"]
    assert {(row["group"], row["topic"]): row["dead_letters"] for row in rows} == rejected
    monkeypatch.setattr("kbroker.client.dead_letters.MAX_COUNTED_LETTERS", 2)
    first = api.get("/v1/queues")["queues"][0]
    assert (first["dead_letters"], first["more_dead_letters"]) == (2, True)
