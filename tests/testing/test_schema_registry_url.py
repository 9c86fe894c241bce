"""`schema_registry_url`, on each kind of the kit's brokers."""

import asyncio
import sys
from functools import partial

import pytest
from confluent_kafka.schema_registry import AsyncSchemaRegistryClient, Schema

from kbroker import KbrokerError
from kbroker.testing import EmbeddedBroker, EmbeddedCluster
from tests.support.registry_port import STRING, RegistryPort

KINDS = {
    "thread": EmbeddedBroker,
    "child": partial(EmbeddedBroker, subprocess=True),
    "configured": partial(EmbeddedBroker, {"schema.registry.listener": "127.0.0.1:0"}),
    "cluster": partial(EmbeddedCluster, 2),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_served_from_its_first_use_and_keeps_its_address(kind):
    with KINDS[kind]() as broker:
        registry = RegistryPort(url := broker.schema_registry_url)
        assert registry("POST", "/subjects/s/versions", STRING)["id"] == 1
        with broker.stopped():
            assert broker.schema_registry_url == url
        assert (broker.schema_registry_url, registry("GET", "/subjects")) == (url, ["s"])
        broker.reset()
        assert (broker.schema_registry_url, registry("GET", "/subjects")) == (url, [])


def test_a_cluster_gives_the_url_of_a_running_node(kafka_cluster):
    RegistryPort(first := kafka_cluster.schema_registry_url)("POST", "/subjects/s/versions", STRING)
    kafka_cluster.kill_node(1)
    assert kafka_cluster.schema_registry_url != first
    assert RegistryPort(kafka_cluster.schema_registry_url)("GET", "/subjects") == ["s"]


def test_an_async_client_uses_it_from_the_tests_loop(kafka_broker):
    async def register():
        async with AsyncSchemaRegistryClient({"url": kafka_broker.schema_registry_url}) as client:
            await client.register_schema("s", Schema('"long"', "AVRO"))
            return await client.get_subjects()

    assert asyncio.run(register()) == ["s"]


def test_it_names_its_extra_and_the_broker_serves_on(kafka_broker, monkeypatch):
    monkeypatch.setitem(sys.modules, "avro", None)
    with pytest.raises(KbrokerError, match=r"needs avro: pip install 'kbroker\[registry\]'"):
        _ = kafka_broker.schema_registry_url
    kafka_broker.produce("t", "a")
    assert len(kafka_broker.read("t")) == 1
