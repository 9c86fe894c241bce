"""A changed setting holds from the reply on, and after a restart."""

import logging
from pathlib import Path

import pytest

from kbroker.config.description import ConfigSource
from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record, build_batch
from tests.support.node import RunningNode
from tests.support.requests import create_topic, produce
from tests.support.settings import ALL_BROKERS, THIS_BROKER, alter, described, of_topic

TOPIC = of_topic("events")
LIMITS = [
    pytest.param(TOPIC, "max.message.bytes", ConfigSource.TOPIC, id="topic"),
    pytest.param(THIS_BROKER, "message.max.bytes", ConfigSource.DYNAMIC_BROKER, id="broker"),
    pytest.param(ALL_BROKERS, "message.max.bytes", ConfigSource.DYNAMIC_CLUSTER, id="cluster"),
]


@pytest.fixture
def node(tmp_path):
    with RunningNode(tmp_path, {"message.max.bytes": "5000"}) as node:
        create_topic(node.connect(), "events")
        yield node


def accepts(wire, size, topic="events"):
    code = produce(wire, topic, build_batch([Record(value=bytes(size), timestamp=1)])).error_code
    assert code in (Error.NONE, Error.MESSAGE_TOO_LARGE)
    return code == Error.NONE


def force_snapshot(node, wire):
    def snapshots():
        return set(Path(node.data_dir).rglob("*.jsonl"))

    before = snapshots()
    for letter in "abcdefghijkl":
        assert alter(wire, THIS_BROKER, {"padding": letter * 30_000}) == Error.NONE
    assert snapshots() != before


@pytest.mark.parametrize(("resource", "setting", "origin"), LIMITS)
def test_change_and_its_removal_hold_at_once(wire, resource, setting, origin):
    # Repeated, so that the connection's shortcut for like produces is in use.
    assert all(accepts(wire, 500) for _ in range(3))
    assert alter(wire, resource, {setting: 200}) == Error.NONE
    assert not accepts(wire, 500)
    assert described(wire, TOPIC)["max.message.bytes"].config_source == origin
    assert alter(wire, resource, {setting: None}) == Error.NONE
    assert accepts(wire, 500)
    assert not accepts(wire, 6000)


@pytest.mark.parametrize("through_snapshot", [False, True])
@pytest.mark.parametrize(("resource", "setting", "origin"), LIMITS)
def test_change_survives_a_restart(node, wire, resource, setting, origin, through_snapshot):
    alter(wire, resource, {setting: 200})
    if through_snapshot:
        force_snapshot(node, wire)
    node.restart()
    limit = described(node.connect(), TOPIC)["max.message.bytes"]
    assert (limit.value, limit.config_source) == ("200", origin)
    assert not accepts(node.connect(), 500)


@pytest.mark.parametrize(("resource", "setting", "origin"), LIMITS)
def test_removal_survives_a_restart(node, wire, resource, setting, origin):
    alter(wire, resource, {setting: 200})
    force_snapshot(node, wire)
    alter(wire, resource, {setting: None})
    node.restart()
    assert accepts(node.connect(), 500)


def test_the_nearest_setting_wins(wire):
    alter(wire, TOPIC, {"max.message.bytes": 1000})
    alter(wire, THIS_BROKER, {"message.max.bytes": 2000})
    alter(wire, ALL_BROKERS, {"message.max.bytes": 3000})
    for resource, setting, limit in [
        (TOPIC, "max.message.bytes", 1000),
        (THIS_BROKER, "message.max.bytes", 2000),
        (ALL_BROKERS, "message.max.bytes", 3000),
    ]:
        assert (accepts(wire, limit - 100), accepts(wire, limit)) == (True, False)
        alter(wire, resource, {setting: None})


def test_cluster_default_reaches_a_later_topic(wire):
    alter(wire, ALL_BROKERS, {"message.max.bytes": 200})
    create_topic(wire, "later")
    assert not accepts(wire, 500, "later")


def test_refused_change_applies_no_part(wire):
    values = {"max.message.bytes": 200, "retention.ms": "soon"}
    assert alter(wire, TOPIC, values) == Error.INVALID_CONFIG
    assert accepts(wire, 500)


def test_value_of_an_unknown_name_is_neither_shown_nor_logged(wire, caplog):
    with caplog.at_level(logging.INFO, "kbroker"):
        assert alter(wire, THIS_BROKER, {"plugin.token": "hunter2"}) == Error.NONE
    assert "'plugin.token' (no effect)" in caplog.text
    assert "hunter2" not in caplog.text + repr(described(wire, THIS_BROKER))
