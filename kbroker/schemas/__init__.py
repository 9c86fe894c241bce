"""Avro, JSON Schema and Protobuf: parsing, compatibility, and the records that they describe."""
