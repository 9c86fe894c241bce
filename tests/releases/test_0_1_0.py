"""A data directory that 0.1.0 left when it was killed. It may never be made anew."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from kbroker.protocol.errors import Error
from kbroker.security.acls import Operation, Resource
from kbroker.security.quotas import PRODUCED
from tests.support import groups
from tests.support.channels import Channels
from tests.support.clock import FakeClock
from tests.support.http import WITH_HTTP
from tests.support.secured import SecuredNode, add_acls, allowing
from tests.support.sharing import WireShareConsumer, configure
from tests.support.transactional import Transactor, committed_values
from tests.support.waiting import wait_until

ARCHIVE = Path(__file__).with_name("0.1.0.tar.gz")
EPOCH = "f23690cb7b13"
ENDED_MS, HOUR_MS = 1_700_000_001_000, 3_600_000


@pytest.fixture
def node(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    with SecuredNode(tmp_path / "data", WITH_HTTP, clock=FakeClock(ENDED_MS)) as node:
        node.api = Channels(node.web.url, "admin")
        yield node


def test_records_and_transactions(node):
    writer = Transactor(SimpleNamespace(node=node, wire=node.admin))  # It aborts the open one.
    writer.write(b"new")
    writer.commit()
    assert committed_values(node.admin) == [b"plain", b"zstd", b"committed", b"new"]
    assert node.api.values("compacted") == ["a2", "b2", "last"]
    assert node.api.values("compacted", key="b") == ["b2"]
    assert node.api.get("/v1/topics/compacted")["config"]["key.index.enable"] == "true"


def test_groups_of_both_protocols(node):
    for name, offset in ("classic", 1), ("modern", 2):
        assert groups.committed(node.admin, name, "t").committed_offset == offset
        assert len(node.api.get(f"/v1/groups/{name}")["members"]) == 1


def test_users_and_their_rights(node):
    ann = Channels(node.api.url, "ann")
    assert [each["topic"] for each in ann.get("/v1/topics")["topics"]] == ["t"]
    assert list(node.node.image.security.quotas.values()) == [{PRODUCED: 10**6}]


def test_a_queue_and_its_dead_letter(node):
    topic_id = node.node.image.topics["jobs"].id
    worker = WireShareConsumer(node.connect_as("admin"), "crew", "bob", "jobs", topic_id).enter()
    assert wait_until(worker.take) == [(3, 3, 1)]
    node.advance(10_000)
    assert wait_until(worker.take) == [(2, 2, 2)]
    assert node.api.values("dlq.jobs") == ["rejected"]


def test_delayed_records(node):
    assert node.api.values("due") == ["delivered"]
    node.advance(HOUR_MS)
    wait_until(lambda: node.api.values("due") == ["delivered", "waiting"])


def test_channels(node):
    history = node.api.history("room")
    assert [(each["offset"], each["data"]) for each in history["publications"]] == [(2, 2), (3, 3)]
    assert node.api.publish("room", 0, idempotency_key="k") == {"offset": 1, "epoch": EPOCH}
    wait_until(lambda: not node.api.clients("room"))


def test_dead_letters_take_rights_and_store_nothing_that_0_1_0_could_not_read(node):
    name = "errors.deadletterqueue.topic.name"
    eve = node.new_user(
        "eve",
        allowing("eve", Operation.ALL, Resource.GROUP, "crew"),
        allowing("eve", Operation.WRITE, Resource.TOPIC, "dlq.eve"),
    )
    assert configure(eve, "crew", {name: "dlq.eve"}).error_code == Error.TOPIC_AUTHORIZATION_FAILED
    add_acls(node.admin, allowing("eve", Operation.READ, Resource.TOPIC, "jobs"))
    assert not configure(eve, "crew", {name: "dlq.eve"}).error_code
