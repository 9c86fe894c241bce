"""Without its right, each API refuses, changes nothing and tells nothing.

The replies themselves are compared with Kafka's in compat/behaviour/scenarios/denials.py.
"""

import re
import uuid

import pytest

from kbroker.api.router import core_handler
from kbroker.api.table import OWN, SERVED
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_acls import AclsToDelete, DeleteAclsRequest
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.security.authorizer import DENIALS
from tests.api.test_error_responses import codes_in
from tests.security.cases import CASES, OPEN, Names
from tests.support import groups, requests
from tests.support.secured import SecuredNode, add_acls, allowing


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with SecuredNode(tmp_path_factory.mktemp("every-api")) as node:
        groups.find_coordinator(node.admin, "g")
        node.admin.call(FindCoordinatorRequest("x", 1), 2)
        yield node


def new_names(topic_id=b"no such topic id"):
    suffix = uuid.uuid4().hex
    return Names(f"topic-{suffix}", topic_id, f"group-{suffix}", f"txn-{suffix}")


def existing_names(wire):
    names = new_names()
    names = names._replace(topic_id=requests.create_topic(wire, names.topic))
    assert groups.commit(wire, names.group, names.topic, 5) == Error.NONE
    assert not wire.call(InitProducerIdRequest(names.transactional_id, 60_000)).error_code
    return names


def state_of(node):
    broker = node.node
    ends = [(each.topic, each.log.end_offset) for each in broker.replicas]
    return broker.image.position, ends, [len(s.groups) for s in broker.groups.shards.serving]


def is_refused(case, names, reply):
    if case.hides:
        return getattr(names, case.hides) not in repr(reply)
    return not DENIALS.isdisjoint(codes_in(reply))


def test_every_api_has_a_rule_and_a_case():
    assert all(
        core_handler(api).acl for api in SERVED + OWN
    )  # tests/web/test_security.py has our own.
    tried = {(case.api, version) for case in CASES for version in case.served_versions}
    due = {(api, v) for api in set(SERVED) - OPEN for v in api.versions[3 * (api is Api.PRODUCE) :]}
    assert tried == due


@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_right_is_needed_and_together_they_suffice(node, case):
    names, user = existing_names(node.admin), uuid.uuid4().hex
    wire, rights = node.new_user(user), [allowing(user, *each) for each in case.rights(names)]
    for missing in rights:
        add_acls(node.admin, *(each for each in rights if each != missing))
        before = node.on_loop(state_of, node)
        for version in case.served_versions:
            assert is_refused(case, names, wire.call(case.build(names), version)), (
                missing,
                version,
            )
        assert node.on_loop(state_of, node) == before
        node.admin.call(DeleteAclsRequest([AclsToDelete(*each) for each in rights]))
    add_acls(node.admin, *rights)
    for version in case.served_versions:
        assert not is_refused(case, names, wire.call(case.build(names), version)), version


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_stranger_cannot_tell_what_exists(node, case):
    """As in Kafka, only one who has a topic's id can learn that the id is in use."""
    real, wire = existing_names(node.admin), node.new_user(uuid.uuid4().hex)
    absent = new_names(real.topic_id)
    for version in case.served_versions:
        about_real, about_absent = (
            re.sub("<memory at .*?>", "", repr(wire.call(case.build(names), version)))
            for names in (real, absent)
        )
        sent = wire.frame(case.build(real), version, replied=False)
        for given, other in zip(real, absent, strict=True):
            if isinstance(given, str) and given.encode() in sent:
                about_real = about_real.replace(given, other)
        assert about_real == about_absent
        assert real.topic not in about_real
