import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.alter_configs import (
    AlterConfigsRequest,
    ConfigValue,
    ResourceConfigs,
)
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from kbroker.protocol.messages.delete_share_group_offsets import (
    DeleteShareGroupOffsetsRequest,
    TopicToForget,
)
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest
from kbroker.protocol.messages.queue_state import QueueStateRequest
from kbroker.protocol.records import build_batch
from kbroker.protocol.resources import ResourceType
from kbroker.security.acls import Operation, Resource
from tests.queues.test_delays import TARGET, after
from tests.support import requests
from tests.support.clock import FakeClock
from tests.support.secured import SecuredNode, add_acls, allowing
from tests.support.sharing import ACCEPT, FROM_THE_START, WireShareConsumer, configure, restart_at
from tests.support.transactional import committed_values
from tests.support.waiting import wait_until

DENIED = Error.TOPIC_AUTHORIZATION_FAILED


@pytest.fixture
def node(tmp_path):
    with SecuredNode(tmp_path) as node:
        node.topic_id = requests.create_topic(node.admin, "t")
        yield node


def test_a_delay_target_takes_the_right_to_write_there(node):
    wire = node.new_user("ann", allowing("ann", Operation.ALL, Resource.TOPIC, "later"))
    delayed = NewTopic("later", 1, 1, [], [NewTopicConfig(TARGET, " t")])
    assert wire.call(CreateTopicsRequest([delayed])).topics[0].error_code == DENIED
    requests.create_topic(wire, "later")
    replacing = ResourceConfigs(ResourceType.TOPIC, "later", [ConfigValue(TARGET, "t")])
    assert wire.call(AlterConfigsRequest([replacing])).responses[0].error_code == DENIED
    assert configure(wire, "later", {TARGET: "t"}, ResourceType.TOPIC).error_code == DENIED
    add_acls(node.admin, allowing("ann", Operation.WRITE, Resource.TOPIC, "t"))
    assert not configure(wire, "later", {TARGET: "t"}, ResourceType.TOPIC).error_code
    requests.produce(wire, "later", build_batch([after(0)]))
    assert wait_until(lambda: committed_values(node.admin)) == [b"v"]


def test_a_queue_takes_the_right_to_its_topic(node):
    configure(node.admin, "g", FROM_THE_START)
    requests.produce(node.admin, "t", build_batch([after(0)]))
    ann = WireShareConsumer(node.admin, "g", "ann", "t", node.topic_id).enter()
    assert ann.take(max_wait_ms=20_000)
    ann.leave()
    ann.wire = wire = node.new_user("eve", allowing("eve", Operation.ALL, Resource.GROUP, "g"))
    assert ann.settle((0, 0, ACCEPT)) is DENIED
    assert restart_at(wire, "g", "t", 1).responses[0].partitions[0].error_code == DENIED
    forgetting = DeleteShareGroupOffsetsRequest("g", [TopicToForget("t")])
    assert wire.call(forgetting).responses[0].error_code == DENIED
    claim = QueueStateRequest("g", node.topic_id)
    assert wire.call(claim).error_code == Error.CLUSTER_AUTHORIZATION_FAILED
    assert wire.call(DescribeQueuesRequest()).queues == []
    assert node.admin.call(DescribeQueuesRequest()).queues[0].in_flight == 1


def test_a_delay_target_takes_the_right_to_read_the_source(node):
    wire = node.new_user("eve", allowing("eve", Operation.ALL, Resource.TOPIC, "own"))
    add_acls(node.admin, allowing("eve", Operation.ALTER_CONFIGS, Resource.TOPIC, "t"))
    assert configure(wire, "t", {TARGET: "own"}, ResourceType.TOPIC).error_code == DENIED
    add_acls(node.admin, allowing("eve", Operation.READ, Resource.TOPIC, "t"))
    assert not configure(wire, "t", {TARGET: "own"}, ResourceType.TOPIC).error_code


def test_a_new_delay_topic_takes_the_right_to_read_it(node):
    wire = node.new_user("eve", allowing("eve", Operation.ALL, Resource.TOPIC, "own"))
    add_acls(node.admin, allowing("eve", Operation.CREATE, Resource.TOPIC, "payroll"))
    creation = CreateTopicsRequest([NewTopic("payroll", 1, 1, [], [NewTopicConfig(TARGET, "own")])])
    assert wire.call(creation).topics[0].error_code == DENIED
    add_acls(node.admin, allowing("eve", Operation.READ, Resource.TOPIC, "payroll"))
    assert not wire.call(creation).topics[0].error_code


def test_a_hidden_delay_target_is_not_named(tmp_path):
    with SecuredNode(tmp_path, clock=FakeClock()) as node:
        requests.create_topic(node.admin, "later", 1, {TARGET: "secret"})
        requests.produce(node.admin, "later", build_batch([after(0)]))
        wire = node.new_user("eve", allowing("eve", Operation.READ, Resource.TOPIC, "later"))

        def delay(wire):
            return wire.call(DescribeQueuesRequest()).delays[0]

        assert "secret" in wait_until(lambda: delay(node.admin).problem or node.advance(1000))
        assert delay(wire).problem and "secret" not in str(delay(wire))
