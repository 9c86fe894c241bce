"""What `--dev` and the test kit set is described as a default, with its true value."""

import signal

import pytest

from kbroker.config.broker import DEV_SETTINGS
from kbroker.config.description import ConfigSource
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.resources import ResourceType
from kbroker.testing import EmbeddedBroker, EmbeddedCluster
from tests.support.settings import THIS_BROKER, described, of_topic
from tests.support.wire import Wire


def changed(configs):
    """Kafka 4.4 too reports `min.insync.replicas` as a dynamic default of the cluster."""
    names = {each.name for each in configs if each.config_source != ConfigSource.DEFAULT}
    return names - {"min.insync.replicas"}


def check_presets_are_defaults(address):
    with Wire(address) as wire:
        (created,) = wire.call(CreateTopicsRequest([NewTopic("t", 1, 1, [], [])])).topics
        resources = of_topic("t"), (ResourceType.GROUP, "g"), THIS_BROKER
        topic, group, broker = (described(wire, each) for each in resources)
    assert changed([*created.configs, *topic.values(), *group.values()]) == set()
    assert not changed(broker.values()) & DEV_SETTINGS.keys()
    assert {name: broker[name].value for name in DEV_SETTINGS} == DEV_SETTINGS
    assert [each.value for each in (topic["durability"], *topic["durability"].synonyms)] == [
        "os"
    ] * 2
    assert group["consumer.assignment.interval.ms"].value == "0"


@pytest.mark.parametrize("workers", [1, 2])
def test_dev(serve, workers):
    program = serve("--dev", "--workers", workers)
    check_presets_are_defaults(program.ready())
    assert program.finish(signal.SIGTERM)[0] == 0


@pytest.mark.parametrize("kind", [EmbeddedBroker, EmbeddedCluster])
def test_the_kit(kind):
    with kind() as broker:
        check_presets_are_defaults(broker.bootstrap_servers.split(",")[0])


def test_a_value_that_the_user_gave_is_static():
    with (
        EmbeddedBroker({"durability": "os"}, topics=["t"]) as broker,
        Wire(broker.bootstrap_servers) as wire,
    ):
        assert changed(described(wire, of_topic("t")).values()) == {"durability"}
