"""Both npm clients, each reading what the other and confluent-kafka wrote."""

import json
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.serialization import MessageField, SerializationContext

from compat.harness.node_programs import node_command
from compat.harness.packages import run
from compat.registry.orders import ORDER, SCHEMAS, VALUES, deserializer, serializer

_SCRIPT = Path(__file__).with_name("programs") / "node" / "clients.js"


@pytest.fixture(scope="module")
def node(served):
    command = [*node_command(_SCRIPT), served.schema_registry_url]
    return lambda action, **given: json.loads(run(*command, action, json.dumps(given)))


@pytest.fixture
def client(served):
    return SchemaRegistryClient({"url": served.schema_registry_url})


def test_confluents_own_suite(served):
    executable, script = node_command(_SCRIPT)
    arguments = script, served.schema_registry_url, "confluentSuite"
    report = run(executable, "--test-reporter=tap", *arguments)
    assert "# pass 8\n" in report, report


@pytest.mark.parametrize("kind", ["AVRO", "JSON"])
def test_what_confluents_client_writes_is_read_by_the_others(node, client, kind):
    topic = f"confluent-{kind}"
    data = node("confluentEncode", type=kind, topic=topic, schema=SCHEMAS[kind], value=ORDER)
    assert node("kafkajsDecode", hex=data) == ORDER
    context = SerializationContext(topic, MessageField.VALUE)
    assert deserializer(kind, client)(bytes.fromhex(data), context) == ORDER


def test_confluents_client_registers_a_generated_message_with_its_imports(node):
    data = node("confluentEncodeGenerated", topic="generated")
    read = node("confluentDecode", type="PROTOBUF", topic="generated", hex=data)
    assert (read["isActive"], read["testMesssage"]["testString"]) == (True, "inner")


@pytest.mark.parametrize("kind", SCHEMAS)
def test_confluents_client_reads_what_python_wrote(node, client, kind):
    topic = f"python-{kind}"
    data = serializer(kind, client)(VALUES[kind], SerializationContext(topic, MessageField.VALUE))
    read = node("confluentDecode", type=kind, topic=topic, hex=data.hex())
    read.pop("$typeName", None)
    assert read == ORDER


@pytest.mark.parametrize("kind", SCHEMAS)
def test_the_kafkajs_client_registers_finds_and_decodes(node, client, kind):
    topic = f"kafkajs-{kind}"
    written = node("kafkajsEncode", type=kind, topic=topic, schema=SCHEMAS[kind], value=ORDER)
    assert written["ids"] == [client.get_latest_version(f"{topic}-value").schema_id] * 3
    assert client.get_compatibility(f"{topic}-value") == "FULL"
    assert node("kafkajsDecode", hex=written["hex"]) == ORDER
