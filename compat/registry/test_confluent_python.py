"""confluent-kafka's serializers for the three formats, sync and async."""

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import (
    AsyncSchemaRegistryClient,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from compat.registry.orders import ORDER, SCHEMAS, VALUES, Shipment, deserializer, serializer

each_format = pytest.mark.parametrize("kind", SCHEMAS)


@pytest.fixture
def new_client(served):
    """Each client has its own cache, so a reader's must not be the writer's."""
    return lambda kind=SchemaRegistryClient: kind({"url": served.schema_registry_url})


def value_of(topic, headers=None):
    return SerializationContext(topic, MessageField.VALUE, headers)


@each_format
@pytest.mark.parametrize("framing", ["prefix", "header"])
def test_a_record_goes_through_the_broker(served, new_client, kind, framing):
    topic, headers = f"{framing}-{kind}", []
    conf = {"schema.id.serializer": header_schema_id_serializer} if framing == "header" else None
    data = serializer(kind, new_client(), conf)(VALUES[kind], value_of(topic, headers))
    assert bool(headers) == (framing == "header")
    producer = Producer({"bootstrap.servers": served.bootstrap_servers})
    producer.produce(topic, data, headers=headers, partition=0)
    assert producer.flush(30) == 0

    with Consumer({"bootstrap.servers": served.bootstrap_servers, "group.id": topic}) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        message = consumer.poll(30)
    read = deserializer(kind, new_client())
    assert read(message.value(), value_of(topic, message.headers())) == VALUES[kind]


@each_format
@pytest.mark.asyncio
async def test_the_async_serializers(new_client, kind):
    context = value_of(f"async-{kind}")
    async with new_client(AsyncSchemaRegistryClient) as client:
        data = await (await serializer(kind, client, is_async=True))(VALUES[kind], context)
    async with new_client(AsyncSchemaRegistryClient) as client:
        read = await deserializer(kind, client, is_async=True)
        assert await read(data, context) == VALUES[kind]


@each_format
@pytest.mark.parametrize(
    "option", ["normalize.schemas", "use.latest.version", "auto.register.schemas"]
)
def test_a_serializer_that_registers_nothing_finds_the_schema(new_client, kind, option):
    context, conf = value_of(f"{option}-{kind}"), {"auto.register.schemas": False}
    with pytest.raises(SchemaRegistryError) as refusal:
        serializer(kind, new_client(), conf)(VALUES[kind], context)
    assert refusal.value.error_code == 40401

    registering = {"normalize.schemas": option == "normalize.schemas"}
    data = serializer(kind, new_client(), registering)(VALUES[kind], context)
    assert serializer(kind, new_client(), {option: True} | conf)(VALUES[kind], context) == data


def test_a_protobuf_file_is_registered_with_its_imports(new_client):
    context, shipment = value_of("shipments"), Shipment(order=ORDER, sent={"seconds": 5})
    data = ProtobufSerializer(Shipment, new_client())(shipment, context)
    assert ProtobufDeserializer(Shipment, None, new_client())(data, context) == shipment
    references = new_client().get_latest_version("shipments-value").schema.references
    assert [each.subject for each in references] == ["order.proto"]
