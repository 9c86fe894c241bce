import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest
from kbroker.protocol.records import Record
from kbroker.protocol.resources import ResourceType
from tests.queues.yard import TAKES_LETTERS
from tests.support.commands import Commands
from tests.support.http import WITH_HTTP, Http
from tests.support.requests import delete_topic
from tests.support.sharing import (
    ACCEPT,
    REJECT,
    RELEASE,
    Worker,
    configure,
    delivered,
    start_and_lag,
)
from tests.support.waiting import wait_until

NAME, COPY = "errors.deadletterqueue.topic.name", "errors.deadletterqueue.copy.record.enable"
JOB = Record(b"key", b"job", headers=[(b"tag", b"a")])


def problem(yard):
    return next((q.problem for q in yard.wire.call(DescribeQueuesRequest()).queues), None)


def reject_all(yard, *records, **settings):
    yard.configure({NAME: "dlq.g"} | settings)
    yard.write(*records)
    ann = yard.worker()
    ((first, last, _),) = ann.take()
    assert ann.settle((first, last, REJECT)) is Error.NONE
    return ann


def test_a_letter_names_its_record_and_the_cause(yard):
    yard.create("dlq.g", TAKES_LETTERS)
    yard.configure({NAME: "dlq.g", COPY: "true", "share.delivery.count.limit": 2})
    yard.write(JOB)
    ann = yard.worker()
    for _ in range(2):
        assert ann.take()
        yard.node.advance(30_000)
    (letter,) = yard.read("dlq.g", 1)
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
    wait_until(lambda: start_and_lag(yard.wire, "g") == (1, 0))


def test_a_record_is_kept_until_its_letter_can_be_written(yard):
    reject_all(yard, JOB)
    assert "create topic 'dlq.g'" in wait_until(lambda: problem(yard))
    yard.create("dlq.g")
    yard.until(lambda: "group.enable=true on topic" in problem(yard))
    yard.restart()
    assert start_and_lag(yard.wire, "g") == (0, 1)
    yard.configure(TAKES_LETTERS, "dlq.g", kind=ResourceType.TOPIC)
    assert yard.worker("bob").take() == []
    assert [letter[:2] for letter in yard.read("dlq.g", 1)] == [(None, None)]
    wait_until(lambda: start_and_lag(yard.wire, "g") == (1, 0))


def test_a_letter_that_is_too_large_holds_up_no_other(yard):
    yard.create("dlq.g", TAKES_LETTERS | {"max.message.bytes": 1000})
    reject_all(yard, Record(None, b"x" * 2000), JOB, **{COPY: "true"})
    assert [letter.value for letter in yard.read("dlq.g", 1)] == [b"job"]
    assert "max.message.bytes" in wait_until(lambda: problem(yard))
    wait_until(lambda: start_and_lag(yard.wire, "g") == (0, 1))


@pytest.mark.parametrize("settings", [{"errors.deadletterqueue.auto.create.topics.enable": "true"}])
def test_the_broker_may_create_the_topic_but_only_under_its_prefix(yard):
    yard.configure({NAME: "dlq.old"})
    yard.node.settings["errors.deadletterqueue.topic.name.prefix"] = "dlq.g"
    yard.restart()
    reject_all(yard, JOB, **{NAME: "dlq.old", COPY: "true"})  # A stored name may stay.
    assert "must start with 'dlq.g'" in wait_until(lambda: problem(yard))
    yard.configure({NAME: "dlq.g"})
    yard.until(lambda: start_and_lag(yard.wire, "g") == (1, 0))
    assert len(yard.read("dlq.g")) == 1


@pytest.mark.parametrize("copies", ["true", "false"])
def test_the_command_shows_letters_and_sends_each_back_once(yard, copies):
    yard.create("dlq.g", TAKES_LETTERS)
    ann, kbroker = reject_all(yard, JOB, JOB, **{COPY: copies}), Commands(yard.node.address)
    yard.read("dlq.g", 2)
    yard.configure({"message.timestamp.after.max.ms": 2**62}, "t", kind=ResourceType.TOPIC)
    assert kbroker.json("queues")["queues"][0]["dead_letters"] == 2
    assert "Would send 2 records back to t." in kbroker("queues", "redrive", "g")
    assert ann.take() == []
    assert kbroker("queues", "redrive", "g", "--execute") == "Sent 2 records back to t.\n"
    assert "nothing" in kbroker("queues", "redrive", "g", "--execute")
    (entry,) = ann.fetch().responses[0].partitions
    assert [(r.key, r.value, r.headers) for r in delivered(entry)] == [(*JOB[:2], JOB.headers)] * 2
    assert "no dead-letter topic" in kbroker.error("queues", "redrive", "other")


def test_a_letter_does_not_send_back_the_record_of_a_re_created_topic(yard):
    yard.create("dlq.g", TAKES_LETTERS)
    reject_all(yard, JOB)
    yard.read("dlq.g", 1)
    delete_topic(yard.wire, "t")
    yard.create("t", {"message.timestamp.after.max.ms": str(2**62)})
    yard.write(Record(value=b"another job"))
    outcome = Commands(yard.node.address).json("queues", "redrive", "g", "--execute")
    assert (outcome["topics"], outcome["lost"]) == ({}, 1)
    assert len(yard.read("t", 1)) == 1


@pytest.mark.parametrize("settings", [WITH_HTTP])
def test_commands_routes_and_metrics_show_how_it_stands(yard):
    api, kbroker = Http(yard.node.node.web.url), Commands(yard.node.address)
    yard.create("dlq.g", TAKES_LETTERS)
    yard.create("later", {"delay.target.topic": "t"})
    yard.write(Record(headers=[(b"deliver-after-ms", b"5000")]), topic="later")
    changed = kbroker(
        "queues", "alter", "g", f"--config={NAME}=dlq.g", "--config=share.retry.backoff.ms=9"
    )
    assert "share.retry.backoff.ms=9\n" in changed
    yard.fill(10)
    yard.write(JOB)
    ann = yard.worker()
    ann.take(1)
    ann.settle((0, 5, ACCEPT, RELEASE, RELEASE, REJECT, ACCEPT, ACCEPT))
    wait_until(lambda: start_and_lag(yard.wire, "g") == (1, 7))
    found = wait_until(lambda: (found := api.get("/v1/queues"))["delays"][0]["waiting"] and found)
    assert found["queues"][0].pop("oldest_ms") > 0
    counts = {"workers": 1, "depth": 7, "in_flight": 4, "retrying": 2, "dead_letters": 1}
    names = {"group": "g", "topic": "t", "dead_letter_topic": "dlq.g", "problem": None}
    assert found["queues"] == [names | counts]
    assert found["delays"][0]["next_due_ms"] == yard.now_ms + 5000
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
def test_a_name_that_can_never_work_is_refused(yard, name, cause):
    outcome = configure(yard.wire, "g", {NAME: name})
    assert outcome.error_code == Error.INVALID_CONFIG
    assert cause in outcome.error_message


@pytest.mark.parametrize("settings", [WITH_HTTP])
def test_letters_are_counted_for_their_own_group_and_topic(yard, monkeypatch):
    yard.create("dlq.g", TAKES_LETTERS)
    ids = {"t": yard.topic_id, "u": yard.create("u"), "v": yard.create("v")}
    for topic in ids:
        yard.write(JOB, JOB, JOB, topic=topic)
    rejected = {("g", "t"): 3, ("g", "u"): 1, ("g", "v"): 0, ("h", "t"): 2}
    letters = 0
    for (group, topic), count in rejected.items():
        yard.configure({NAME: "dlq.g", "share.auto.offset.reset": "earliest"}, group)
        worker = Worker(yard.node.connect(), group, f"of-{topic}", topic, ids[topic]).enter()
        assert worker.take(max_wait_ms=20_000)
        worker.settle((0, 2, *[REJECT] * count, *[ACCEPT] * (3 - count)))
        yard.read("dlq.g", letters := letters + count)
    api = Http(yard.node.node.web.url)
    rows = api.get("/v1/queues")["queues"]
    assert {(row["group"], row["topic"]): row["dead_letters"] for row in rows} == rejected
    monkeypatch.setattr("kbroker.client.dead_letters.MAX_COUNTED_LETTERS", 2)
    first = api.get("/v1/queues")["queues"][0]
    assert (first["dead_letters"], first["more_dead_letters"]) == (2, True)
