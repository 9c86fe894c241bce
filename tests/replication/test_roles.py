"""A partition's role, as the events of its life change it."""

import errno

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.partition_role import Role, RoleEvent
from tests.support import requests
from tests.support.node import RunningNode

EVENTS = {
    "lead": lambda partition, image: partition.lead(image.state_of("t", 0), image),
    "follow": lambda partition, image: partition.follow(1),
    "resign": lambda partition, image: partition.resign(),
    "suspend": lambda partition, image: partition.suspend(),
    "truncate": lambda partition, image: partition.close(RoleEvent.TRUNCATE),
    "delete": lambda partition, image: partition.close(RoleEvent.DELETE),
    "fail": lambda partition, image: partition.storage.fail(OSError(errno.EIO, "broken")),
}


@pytest.mark.parametrize(
    ("events", "role", "answer"),
    [
        ("follow", Role.FOLLOWER, Error.NOT_LEADER_OR_FOLLOWER),
        ("follow lead", Role.LEADER, Error.NONE),
        ("suspend", Role.IDLE, Error.NOT_LEADER_OR_FOLLOWER),
        ("resign lead", Role.RESIGNING, Error.NOT_LEADER_OR_FOLLOWER),
        ("truncate", Role.LEADER, Error.NONE),
        ("follow truncate lead suspend", Role.TRUNCATING, Error.NOT_LEADER_OR_FOLLOWER),
        ("fail lead follow suspend truncate", Role.OFFLINE, Error.KAFKA_STORAGE_ERROR),
        ("delete lead fail", Role.DELETED, Error.UNKNOWN_TOPIC_OR_PARTITION),
    ],
)
def test_the_role_decides_what_a_producer_is_told(tmp_path, events, role, answer):
    with RunningNode(tmp_path, {"durability": "os"}) as node:
        requests.create_topic(wire := node.connect(), "t")
        (partition,) = node.node.replicas.of_topic("t")
        for event in events.split():
            node.on_loop(EVENTS[event], partition, node.node.image)
        assert partition.role is role
        assert requests.produce(wire, "t", build_batch([Record(None, b"v")])).error_code == answer
