import pytest

from kbroker.config.broker import BrokerConfig
from kbroker.config.security import AUTHORIZER
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from kbroker.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker.protocol.messages.create_acls import CreateAclsRequest, NewAcl
from kbroker.protocol.messages.delete_acls import AclsToDelete, DeleteAclsRequest
from kbroker.protocol.messages.describe_configs import DescribeConfigsRequest, WantedConfigs
from kbroker.protocol.messages.fetch import FetchRequest
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.protocol.records import Record, build_batch
from kbroker.protocol.resources import CREDENTIALS
from kbroker.security.acls import (
    CLUSTER_NAME,
    Acl,
    AclFilter,
    AclIndex,
    Operation,
    PatternType,
    Permission,
    Resource,
)
from kbroker.security.authorizer import Authorizer
from tests.support import groups, requests
from tests.support.secured import SecuredNode, add_acls, allowing
from tests.support.waiting import wait_until

READ, WRITE, DESCRIBE, TOPIC = Operation.READ, Operation.WRITE, Operation.DESCRIBE, Resource.TOPIC
ANN_READS = allowing("ann", READ, TOPIC, "orders")
ALL_READ_ALL = allowing("*", READ, TOPIC, "*")
DENY = {"permission": Permission.DENY}


def access_with(*rules, host="10.0.0.7", **settings):
    acls = AclIndex()
    for rule in rules:
        acls.set(Acl(*rule), True)
    given = {name.replace("_", "."): value for name, value in settings.items()}
    authorizer = Authorizer(
        acls, BrokerConfig({"authorizer.class.name": AUTHORIZER, **given}), host, len
    )
    authorizer.become("ann")
    return authorizer


@pytest.fixture
def node(tmp_path):
    with SecuredNode(tmp_path) as node:
        requests.create_topic(node.admin, "orders")
        requests.create_topic(node.admin, "salaries")
        yield node


def batch():
    return build_batch([Record(None, b"v")])


@pytest.mark.parametrize(
    ("rules", "may"),
    [
        ([], False),
        ([ANN_READS], True),
        ([ANN_READS._replace(name="order")], False),
        ([ANN_READS._replace(name="order", pattern=PatternType.PREFIXED)], True),
        ([ANN_READS._replace(name="orders-eu", pattern=PatternType.PREFIXED)], False),
        ([ANN_READS._replace(name="*", pattern=PatternType.PREFIXED)], False),
        ([ANN_READS._replace(resource=Resource.GROUP)], False),
        ([ANN_READS._replace(principal="User:Ann")], False),
        ([ANN_READS._replace(operation=Operation.ALL)], True),
        ([ANN_READS._replace(operation=WRITE)], False),
        ([ANN_READS._replace(host="10.0.0.7")], True),
        ([ANN_READS._replace(host="10.0.0.70")], False),
        ([ANN_READS._replace(host="10.0.0.0/24")], True),
        ([ANN_READS._replace(host="no/network")], False),
        ([ALL_READ_ALL], True),
        ([ANN_READS, ALL_READ_ALL._replace(**DENY)], False),
        ([ALL_READ_ALL, ANN_READS._replace(name="o", pattern=PatternType.PREFIXED, **DENY)], False),
        ([ALL_READ_ALL, ANN_READS._replace(operation=Operation.ALL, **DENY)], False),
        ([ALL_READ_ALL, ANN_READS._replace(principal="User:bob", **DENY)], True),
    ],
)
def test_whether_ann_may_read_orders(rules, may):
    assert access_with(*rules).may(READ, TOPIC, "orders") is may


def test_only_a_right_that_is_allowed_implies_describing():
    assert access_with(ANN_READS).may(DESCRIBE, TOPIC, "orders")
    assert access_with(ANN_READS, ANN_READS._replace(**DENY)).may(DESCRIBE, TOPIC, "orders")


def test_super_users_and_resources_without_acls():
    denial = ANN_READS._replace(**DENY)
    assert access_with(denial, super_users="User:bob; User:ann").may(READ, TOPIC, "orders")
    lenient = access_with(
        allowing("bob", READ, TOPIC, "orders"), allow_everyone_if_no_acl_found="true"
    )
    assert [lenient.may(READ, TOPIC, name) for name in ("orders", "other")] == [False, True]


def test_an_ipv6_host_in_javas_spelling():
    assert access_with(ANN_READS._replace(host="0:0:0:0:0:0:0:1"), host="::1").may(
        READ, TOPIC, "orders"
    )


def test_a_right_that_is_taken_back_ends_at_once_on_open_connections(node):
    ann = node.new_user("ann", ANN_READS, ANN_READS._replace(operation=WRITE))
    for offset in range(3):  # The later ones take the shortcut.
        assert requests.produce(ann, "orders", batch()).base_offset == offset
    opened = ann.call(requests.fetch_request("orders", 3, session_epoch=0), 12)
    node.admin.call(DeleteAclsRequest([AclsToDelete(*AclFilter(principal="User:ann"))]))
    assert requests.produce(ann, "orders", batch()).error_code == Error.TOPIC_AUTHORIZATION_FAILED
    requests.produce(node.admin, "orders", batch())
    again = ann.call(FetchRequest(session_id=opened.session_id, session_epoch=1), 12)
    (entry,) = again.responses[0].partitions
    assert (entry.error_code, entry.records) == (Error.TOPIC_AUTHORIZATION_FAILED, b"")


def test_the_allowed_part_of_a_request_is_applied(node):
    ann = node.new_user("ann", ANN_READS._replace(operation=WRITE))
    request = requests.produce_request("salaries", batch())
    request.topic_data += requests.produce_request("orders", batch()).topic_data
    codes = {t.name: t.partition_responses[0].error_code for t in ann.call(request, 12).responses}
    assert codes == {"orders": Error.NONE, "salaries": Error.TOPIC_AUTHORIZATION_FAILED}
    request.acks = 0
    ann.send(request, 12, replied=False)
    assert ann.is_closed_by_peer()
    assert [len(requests.read_all(node.admin, name)) for name in codes] == [2, 0]


def test_a_topic_is_made_on_demand_only_with_the_right(node):
    ann = node.new_user(
        "ann",
        allowing("ann", DESCRIBE, TOPIC, "*"),
        allowing("ann", Operation.CREATE, TOPIC, "mine"),
    )
    wanted = MetadataRequest([WantedTopic(name="mine"), WantedTopic(name="other")], True)
    ann.call(wanted)
    assert [t.error_code for t in ann.call(wanted).topics] == [0, Error.TOPIC_AUTHORIZATION_FAILED]


def test_a_pattern_and_a_groups_description_show_no_hidden_topic(node):
    groups.find_coordinator(node.admin, "g")
    ann = node.new_user("ann", ANN_READS, allowing("ann", READ, Resource.GROUP, "g"))
    join = ConsumerGroupHeartbeatRequest(
        "g", "member", 0, None, None, 1000, None, "orders|salaries", None, []
    )
    assert len(ann.call(join).assignment.topic_partitions) == 1
    bob = node.new_user("bob", allowing("bob", DESCRIBE, Resource.GROUP, "g"))
    (described,) = bob.call(ConsumerGroupDescribeRequest(["g"])).groups
    assert (described.error_code, described.members) == (Error.TOPIC_AUTHORIZATION_FAILED, [])


def test_only_a_super_user_gets_the_stored_credentials(node):
    ann = node.new_user("ann", allowing("ann", Operation.ALL, Resource.CLUSTER, CLUSTER_NAME))
    request = DescribeConfigsRequest([WantedConfigs(CREDENTIALS, "", None)])
    assert ann.call(request).results[0].error_code == Error.CLUSTER_AUTHORIZATION_FAILED
    assert len(node.admin.call(request).results[0].configs) == 2


def test_rights_survive_a_restart_and_a_snapshot(node, monkeypatch):
    monkeypatch.setattr("kbroker.controller.local_store.MIN_BYTES_BEFORE_SNAPSHOT", 0)
    node.new_user("ann", ANN_READS)
    folder = node.data_dir / "metadata"
    first = min(folder.iterdir())
    wait_until(
        lambda: add_acls(node.admin, ANN_READS._replace(principal="User:bob")) or not first.exists()
    )
    node.restart()
    ann = node.connect_as("ann")
    codes = [requests.fetch(ann, name, 0).error_code for name in ("orders", "salaries")]
    assert codes == [Error.NONE, Error.TOPIC_AUTHORIZATION_FAILED]
    assert folder.stat().st_mode & 0o077 == 0


def test_the_number_of_acls_is_bounded(node, monkeypatch):
    monkeypatch.setattr("kbroker.controller.access_rules.MAX_ENTRIES_OF_A_KIND", 1)
    results = node.admin.call(
        CreateAclsRequest([NewAcl(*ANN_READS), NewAcl(*ALL_READ_ALL)])
    ).results
    assert [each.error_code for each in results] == [Error.NONE, Error.POLICY_VIOLATION]


def test_a_reader_without_rights_does_not_share_what_another_found(node):
    ann, bob = node.new_user("ann", ANN_READS), node.new_user("bob")
    assert requests.fetch(ann, "orders", 0).error_code == Error.NONE
    assert requests.fetch(bob, "orders", 0).error_code == Error.TOPIC_AUTHORIZATION_FAILED
