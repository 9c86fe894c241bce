"""Protobuf schemas, on protoc and the protobuf library."""
