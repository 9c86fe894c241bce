"""One record type in the three formats, and confluent-kafka's serializers for it."""

import json

from confluent_kafka.schema_registry import avro, json_schema, protobuf
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2

ORDER = {"id": 7, "item": "café"}
_FIELDS = [{"name": "id", "type": "int"}, {"name": "item", "type": "string"}]
_PROPERTIES = {"id": {"type": "integer"}, "item": {"type": "string"}}
SCHEMAS = {
    "AVRO": json.dumps({"type": "record", "namespace": "shop", "name": "Order", "fields": _FIELDS}),
    "JSON": json.dumps({"title": "Order", "type": "object", "properties": _PROPERTIES}),
    "PROTOBUF": 'syntax = "proto3"; package shop; message Order { int32 id = 1; string item = 2; }',
}


def _generated_classes():
    """What protoc would generate for order.proto, and for a file that imports it."""
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    order = descriptor_pb2.FileDescriptorProto(name="order.proto", package="shop", syntax="proto3")
    fields = order.message_type.add(name="Order").field
    fields.add(name="id", number=1, type="TYPE_INT32", label="LABEL_OPTIONAL")
    fields.add(name="item", number=2, type="TYPE_STRING", label="LABEL_OPTIONAL")
    shipment = descriptor_pb2.FileDescriptorProto(
        name="shop/shipment.proto",
        package="shop",
        syntax="proto3",
        dependency=["order.proto", "google/protobuf/timestamp.proto"],
    )
    shipment.message_type.add(name="Unused")  # So that the message indexes are not the default.
    fields = shipment.message_type.add(name="Shipment").field
    message = {"type": "TYPE_MESSAGE", "label": "LABEL_OPTIONAL"}
    fields.add(name="order", number=1, type_name=".shop.Order", **message)
    fields.add(name="sent", number=2, type_name=".google.protobuf.Timestamp", **message)
    pool.Add(order)
    pool.Add(shipment)
    found = map(pool.FindMessageTypeByName, ["shop.Order", "shop.Shipment"])
    return map(message_factory.GetMessageClass, found)


Order, Shipment = _generated_classes()
VALUES = {"AVRO": ORDER, "JSON": ORDER, "PROTOBUF": Order(**ORDER)}


def serializer(kind, client, conf=None, *, is_async=False):
    prefix = "Async" if is_async else ""
    if kind == "AVRO":
        return getattr(avro, f"{prefix}AvroSerializer")(client, SCHEMAS[kind], conf=conf)
    if kind == "JSON":
        return getattr(json_schema, f"{prefix}JSONSerializer")(SCHEMAS[kind], client, conf=conf)
    return getattr(protobuf, f"{prefix}ProtobufSerializer")(Order, client, conf)


def deserializer(kind, client, *, is_async=False):
    prefix = "Async" if is_async else ""
    if kind == "AVRO":
        return getattr(avro, f"{prefix}AvroDeserializer")(client)
    if kind == "JSON":
        make = getattr(json_schema, f"{prefix}JSONDeserializer")
        return make(None, schema_registry_client=client)
    return getattr(protobuf, f"{prefix}ProtobufDeserializer")(Order, None, client)
