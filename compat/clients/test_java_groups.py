"""The Java client with `group.protocol=consumer`, alone and beside classic members."""

import subprocess
import threading
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient

from compat.harness.kafka_jars import java_command
from compat.harness.kbroker_process import KbrokerProcess
from tests.support.ownership import BRISK_BROKER, Ownership
from tests.support.requests import create_topic
from tests.support.wire import Wire

PROGRAM = Path(__file__).with_name("programs") / "JavaGroup.java"
MODERN = "group.protocol=consumer"
JVM_START_S = 90


@pytest.fixture(scope="module")
def broker():
    with KbrokerProcess({"group.initial.rebalance.delay.ms": 0, **BRISK_BROKER}) as broker:
        yield broker
        assert "Traceback" not in broker.log()


@pytest.fixture
def owners():
    return Ownership()


@pytest.fixture
def tell(broker, topic, owners):
    """Gives the program a command. Its group has the topic's name."""

    def listen():
        for line in java.stdout:
            if line.startswith("event "):
                _, member, event, *partitions = line.split()
                owners.note(member, event, partitions)

    with Wire(broker.bootstrap_servers) as wire:
        create_topic(wire, topic, 6)
    command = java_command(PROGRAM, broker.bootstrap_servers, topic)
    java = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    listener = threading.Thread(target=listen)
    listener.start()
    with java:
        try:
            yield lambda *words: print(*words, file=java.stdin, flush=True)
            java.stdin.close()
            assert java.wait(60) == 0
        finally:
            java.kill()
            listener.join()
    assert not owners.faults


def group_type(broker, group):
    admin = AdminClient({"bootstrap.servers": broker.bootstrap_servers})
    return admin.describe_consumer_groups([group])[group].result().type.name


def test_members_come_and_go(tell, owners, topic):
    tell("join ann", topic, MODERN)
    owners.wait_for(JVM_START_S, ann=6)
    tell("join bob", topic, MODERN, "group.instance.id=bob")
    owners.wait_for(ann=3, bob=3)
    tell("join cat", f"{topic}.*", MODERN)
    owners.wait_for(ann=2, bob=2, cat=2)
    assert len(owners.revoked) == 3 + 2
    tell("leave ann")
    owners.wait_for(bob=3, cat=3)

    share = owners.share_of("bob")
    tell("leave bob")
    tell("join bob_again", topic, MODERN, "group.instance.id=bob")
    owners.wait_for(bob_again=3, cat=3)
    assert owners.share_of("bob_again") == share
    assert "cat" not in dict(owners.revoked)


@pytest.mark.parametrize("assignor", ["RangeAssignor", "CooperativeStickyAssignor"])
def test_live_group_migrates_and_comes_back(broker, tell, owners, topic, assignor):
    strategy = f"partition.assignment.strategy=org.apache.kafka.clients.consumer.{assignor}"
    classic = f"group.protocol=classic heartbeat.interval.ms=50 {strategy}"
    tell("join old", topic, classic)
    tell("join older", topic, classic)
    owners.wait_for(JVM_START_S, old=3, older=3)
    assert group_type(broker, topic) == "CLASSIC"
    tell("join new", topic, MODERN)
    owners.wait_for(old=2, older=2, new=2)
    tell("leave old")
    owners.wait_for(older=3, new=3)  # A client that closes in mid-rebalance says "lost".
    tell("leave older")
    owners.wait_for(new=6)
    assert group_type(broker, topic) == "CONSUMER"
    tell("join back", topic, classic)
    owners.wait_for(new=3, back=3)
    tell("leave new")
    owners.wait_for(back=6)
    assert group_type(broker, topic) == "CLASSIC"
