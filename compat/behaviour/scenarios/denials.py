"""Each API without each of its rights. Every client is anonymous, and has rights by its address."""

from compat.behaviour.admin_requests import Admin
from compat.behaviour.group_requests import Group
from compat.behaviour.scenario import scenario
from compat.behaviour.txn_requests import Producer
from kbroker.config.security import AUTHORIZER
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.protocol.messages.describe_cluster import DescribeClusterRequest
from kbroker.protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.security.acls import CLUSTER_NAME, Operation, Resource
from tests.security.cases import CASES, Names
from tests.support import groups
from tests.support.secured import add_acls, allowing

WITH_ACLS = {"authorizer.class.name": AUTHORIZER, "allow.everyone.if.no.acl.found": True}


def shut_others_out(client):
    everything = dict.fromkeys([Resource.TOPIC, Resource.GROUP, Resource.TRANSACTIONAL_ID], "*")
    with client.unrecorded():
        for resource in (everything | {Resource.CLUSTER: CLUSTER_NAME}).items():
            add_acls(client, allowing("*", Operation.ALL, *resource, "127.0.0.1"))


def existing_names(client):
    topic, group = client.topic(), Group(client).id
    client.until(lambda: not groups.commit(client, group, topic, 5))
    return Names(topic, client.topic_id(topic), group, Producer.started(client).name)


def with_rights(client, host, rights):
    with client.unrecorded():
        add_acls(client, *(allowing("ANONYMOUS", *each, host) for each in rights))
    Admin(client).catch_up()
    return client.connect(source=host)


@scenario(settings=WITH_ACLS, case=CASES)
def without_a_right(client, case):
    shut_others_out(client)
    names = existing_names(client)
    for number, missing in enumerate(rights := case.rights(names), start=1):
        others = [each for each in rights if each != missing]
        stranger = with_rights(client, f"127.1.{CASES.index(case)}.{number}", others)
        for version in case.served_versions:
            stranger.call(case.build(names), version)


@scenario(settings=WITH_ACLS)
def with_some_rights(client):
    shut_others_out(client)
    names, new, absent = existing_names(client), client.name(), client.name()
    rights = [(Operation.READ, Resource.TOPIC, each) for each in (names.topic, absent)]
    rights += [
        (Operation.CREATE, Resource.TOPIC, new),
        (Operation.DELETE, Resource.GROUP, names.group),
    ]
    stranger = with_rights(client, "127.2.0.1", rights)
    wanted = [WantedTopic(name=each) for each in (names.topic, absent, client.name())]
    stranger.call(MetadataRequest(wanted, True, True, True), 10)
    stranger.call(DescribeClusterRequest(True))
    stranger.call(DescribeGroupsRequest([names.group], True))
    stranger.call(CreateTopicsRequest([NewTopic(new, 1, 1), NewTopic(absent, 1, 1)], 30_000))
    for each in (
        TopicToDelete(names.topic),
        TopicToDelete(absent),
        TopicToDelete(None, names.topic_id),
    ):
        stranger.call(DeleteTopicsRequest([each], timeout_ms=30_000))
