"""Dead letters take the rights that moving the records by hand would."""

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.alter_configs import (
    AlterConfigsRequest,
    ConfigValue,
    ResourceConfigs,
)
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest
from kbroker.protocol.records import build_batch
from kbroker.protocol.resources import ResourceType
from kbroker.security.acls import Operation, Resource
from tests.queues.queue_broker import TAKES_LETTERS
from tests.queues.test_dead_letters import COPY, JOB, NAME
from tests.support import groups, requests
from tests.support.clock import FakeClock
from tests.support.http import WITH_HTTP, Http
from tests.support.secured import SecuredNode, add_acls, allowing
from tests.support.sharing import FROM_THE_START, REJECT, WireShareConsumer, configure
from tests.support.waiting import wait_until

DENIED = Error.TOPIC_AUTHORIZATION_FAILED
SET_BY = "errors.deadletterqueue.set.by"
CREATING = {"errors.deadletterqueue.auto.create.topics.enable": "true"}


@pytest.fixture
def node(tmp_path, settings):
    with SecuredNode(tmp_path, settings, clock=FakeClock()) as node:
        node.topic_id = requests.create_topic(node.admin, "t")
        requests.create_topic(node.admin, "dlq.pay", 1, TAKES_LETTERS)
        configure(node.admin, "g", FROM_THE_START)
        node.eve = node.new_user("eve", allowing("eve", Operation.ALL, Resource.GROUP, "g"))
        yield node


def grant(node, operation, topic):
    add_acls(node.admin, allowing("eve", operation, Resource.TOPIC, topic))


def replace(wire, group, settings):
    values = [ConfigValue(*each) for each in (FROM_THE_START | settings).items()]
    request = AlterConfigsRequest([ResourceConfigs(ResourceType.GROUP, group, values)])
    return wire.call(request).responses[0]


def take_a_job(node):
    requests.produce(node.admin, "t", build_batch([JOB]))
    worker = WireShareConsumer(node.connect_as("admin"), "g", "ann", "t", node.topic_id).enter()
    assert worker.take(max_wait_ms=20_000) == [(0, 0, 1)]
    return worker


def problem(wire):
    return next((each.problem for each in wire.call(DescribeQueuesRequest()).queues), None)


def letters(node, topic="dlq.pay"):
    return [each.value for each in requests.read_all(node.admin, topic)]


@pytest.mark.parametrize("alter", [configure, replace])
def test_naming_the_topic_takes_the_right_to_write_there(node, alter):
    grant(node, Operation.READ, "t")
    wanted = {NAME: " dlq.pay", COPY: "true"}
    assert alter(node.eve, "g", wanted).error_code == DENIED
    grant(node, Operation.WRITE, "dlq.pay")
    assert not alter(node.eve, "g", wanted).error_code
    take_a_job(node).settle((0, 0, REJECT))
    assert wait_until(lambda: letters(node)) == [b"job"]


@pytest.mark.parametrize("alter", [configure, replace])
def test_naming_the_topic_takes_the_right_to_read_the_groups_topics(node, alter):
    take_a_job(node)
    grant(node, Operation.ALL, "dlq.pay")
    assert alter(node.eve, "g", {NAME: "dlq.pay"}).error_code == DENIED
    grant(node, Operation.READ, "t")
    assert not alter(node.eve, "g", {NAME: "dlq.pay"}).error_code


@pytest.mark.parametrize("has_commits", [False, True])
def test_the_topic_may_be_named_for_a_group_that_is_no_queue_yet(node, has_commits):
    groups.find_coordinator(node.admin, "g")
    if has_commits:
        assert not groups.commit(node.admin, "g", "t", 0)
    grant(node, Operation.WRITE, "dlq.pay")
    assert not configure(node.eve, "g", {NAME: "dlq.pay"}).error_code


def test_turning_copies_on_takes_the_same_rights_and_other_changes_take_none(node):
    configure(node.admin, "g", {NAME: "dlq.pay"})
    take_a_job(node)
    assert configure(node.eve, "g", {COPY: "TRUE "}).error_code == DENIED
    grant(node, Operation.WRITE, "dlq.pay")
    assert configure(node.eve, "g", {COPY: "true"}).error_code == DENIED
    for harmless in {COPY: "false"}, {"share.delivery.count.limit": 3}, {NAME: None}:
        assert not configure(node.eve, "g", harmless).error_code


@pytest.mark.parametrize("settings", [CREATING])
def test_a_topic_that_the_broker_would_create_takes_the_right_to_create_it(node):
    grant(node, Operation.READ, "t")
    grant(node, Operation.WRITE, "dlq.new")
    assert configure(node.eve, "g", {NAME: "dlq.new"}).error_code == DENIED
    grant(node, Operation.CREATE, "dlq.new")
    assert not configure(node.eve, "g", {NAME: "dlq.new"}).error_code
    take_a_job(node).settle((0, 0, REJECT))
    wait_until(lambda: requests.fetch(node.admin, "dlq.new", 0).records)


def test_letters_from_a_topic_that_the_group_takes_up_later_wait_for_the_right(node):
    grant(node, Operation.ALL, "dlq.pay")
    assert not configure(node.eve, "g", {NAME: "dlq.pay", COPY: "true"}).error_code
    take_a_job(node).settle((0, 0, REJECT))
    wait_until(lambda: problem(node.admin) or letters(node))
    assert letters(node) == []
    assert "lacks READ on topic t" in problem(node.admin)
    assert not configure(node.admin, "g", {NAME: "dlq.pay"}).error_code
    assert wait_until(lambda: letters(node) or node.advance(1000)) == [b"job"]


def test_nobody_can_put_another_user_down_for_the_letters(node):
    grant(node, Operation.ALL, "dlq.pay")
    assert not replace(node.eve, "g", {NAME: "dlq.pay", SET_BY: "admin@127.0.0.1"}).error_code
    for value in "admin@127.0.0.1", None:
        assert configure(node.eve, "g", {SET_BY: value}).error_code == Error.INVALID_CONFIG
    stored = node.node.image.configs_of(ResourceType.GROUP, "g")
    assert stored[SET_BY] == "eve@127.0.0.1"


def test_the_topic_is_not_named_while_the_groups_topics_cannot_be_found(node, monkeypatch):
    monkeypatch.setattr("kbroker.api.dead_letter_settings.COORDINATOR_DELAYS_MS", [0])
    take_a_job(node)
    grant(node, Operation.ALL, "dlq.pay")
    node.on_loop(node.node.brokers().close)
    outcome = configure(node.eve, "g", {NAME: "dlq.pay"})
    assert outcome.error_code == Error.COORDINATOR_NOT_AVAILABLE


@pytest.mark.parametrize("settings", [WITH_HTTP])
def test_a_hidden_dead_letter_topic_is_not_named(node):
    configure(node.admin, "g", {NAME: "dlq.secret"})
    grant(node, Operation.READ, "t")
    take_a_job(node).settle((0, 0, REJECT))
    assert "dlq.secret" in wait_until(lambda: problem(node.admin))
    (queue,) = Http(node.web.url, "eve").get("/v1/queues")["queues"]
    assert queue["problem"] and "secret" not in str(queue)
