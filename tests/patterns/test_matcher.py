import asyncio
import os
import subprocess
import threading

import pytest

from kbroker.patterns import matcher as matcher_module
from kbroker.patterns.matcher import MAX_PATTERN_CHARS, RegexMatcher
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.system.threads import Threads
from tests.support.clock import FakeClock
from tests.support.groups import find_coordinator
from tests.support.node import RunningNode
from tests.support.requests import create_topic
from tests.support.waiting import TIMEOUT_S, wait_until

NAMES = ["orders", "orders.eu", "orders-2", "Users"]
COSTLY, LONG_NAME = "(a+)+b", "a" * 80


def matching(pattern, names=NAMES):
    async def run():
        threads = Threads()
        try:
            return await RegexMatcher(threads).matching(pattern, names)
        finally:
            await threads.close()

    return asyncio.run(run())


@pytest.fixture
def children(monkeypatch):
    """Every process that is started. A costly one is stopped sooner than usual."""
    started = []

    class Recorded(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    monkeypatch.setattr(matcher_module, "MAX_CPU_S", 0.1)
    return started


@pytest.fixture
def broker(tmp_path):
    with RunningNode(tmp_path, {"offsets.topic.num.partitions": "1"}, clock=FakeClock()) as broker:
        find_coordinator(broker.connect(), "group")
        yield broker


def join(group_id, pattern):
    fields = {"rebalance_timeout_ms": 1000, "topic_partitions": []}
    return ConsumerGroupHeartbeatRequest(group_id, "ann", subscribed_topic_regex=pattern, **fields)


def topics_given(response):
    assert response.error_code == Error.NONE
    return {each.topic_id for each in response.assignment.topic_partitions}


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("orders", ["orders"]),
        (r"(^orders\..*)|(^U.*)", ["orders.eu", "Users"]),
        (r"\Qorders.\E\w+\z", ["orders.eu"]),
        ("(?<kind>[[:lower:]]+)-[[:digit:]]", ["orders-2"]),
        ("(?i)users", ["Users"]),
    ],
)
def test_whole_names_match_in_re2_syntax(pattern, wanted):
    assert matching(pattern) == wanted


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("(", "missing \\)"),
        ("(?=a)a", "not supported"),
        (r"(a)\1", "not supported"),
        pytest.param("(" * 5000 + ")" * 5000, "recursion", id="deep"),
        pytest.param("a" * (MAX_PATTERN_CHARS + 1), "more than 32767 characters", id="long"),
    ],
)
def test_bad_pattern_is_refused_with_its_reason(pattern, reason):
    with pytest.raises(ApiError) as refusal:
        matching(pattern)
    assert refusal.value.code == Error.INVALID_REGULAR_EXPRESSION
    assert refusal.match(reason)


def test_costly_pattern_runs_once_and_leaves_no_process(children, broker):
    wire = broker.connect()
    create_topic(wire, LONG_NAME)
    for _ in range(3):
        assert wire.call(join("group", COSTLY)).error_code == Error.INVALID_REGULAR_EXPRESSION
    assert len(children) == 1
    assert_gone(children)


def test_stopping_the_broker_leaves_no_process(children, broker):
    wire = broker.connect()
    create_topic(wire, LONG_NAME)
    wire.send(join("group", COSTLY))
    wait_until(lambda: children)
    broker.stop()
    assert_gone(children)


def assert_gone(children):
    for child in children:
        with pytest.raises(ProcessLookupError):
            os.kill(child.pid, 0)


def test_running_group_follows_its_topics_while_a_costly_pattern_runs(
    children, broker, monkeypatch
):
    wire, costly = broker.connect(), broker.connect()
    create_topic(wire, LONG_NAME)
    assert topics_given(wire.call(join("running", "orders.*"))) == set()
    run, has_begun, may_end = subprocess.run, threading.Event(), threading.Event()

    def run_held(command, **options):
        if COSTLY.encode() in options["input"]:
            has_begun.set()
            may_end.wait(2 * TIMEOUT_S)
        return run(command, **options)

    monkeypatch.setattr(subprocess, "run", run_held)
    costly.send(join("costly", COSTLY))
    try:
        assert has_begun.wait(TIMEOUT_S)
        orders = create_topic(wire, "orders")
        assert topics_given(wire.call(join("running", "orders.*"))) == {orders}
    finally:
        may_end.set()
    assert costly.receive().error_code == Error.INVALID_REGULAR_EXPRESSION


def test_group_keeps_its_topics_while_a_name_makes_its_pattern_costly(children, broker):
    wire = broker.connect()
    first = create_topic(wire, "ab")
    assert topics_given(wire.call(join("group", COSTLY))) == {first}
    create_topic(wire, LONG_NAME)
    second = create_topic(wire, "aab")
    assert topics_given(wire.call(join("group", COSTLY))) == {first}
    wire.call(DeleteTopicsRequest([TopicToDelete(LONG_NAME)]))
    assert topics_given(wire.call(join("group", COSTLY))) == {first, second}


def test_a_member_is_told_to_retry_while_no_process_can_start(broker, monkeypatch):
    wire = broker.connect()
    orders = create_topic(wire, "orders")
    with monkeypatch.context() as patch:
        patch.setattr("sys.executable", "/nonexistent/python")
        assert wire.call(join("group", "ord.*")).error_code == Error.COORDINATOR_LOAD_IN_PROGRESS
    assert topics_given(wire.call(join("group", "ord.*"))) == {orders}
