from functools import cache

from kbroker.schemas.protobuf.schema import ProtobufSchema
from kbroker.schemas.schema import SchemaSource, SchemaType


@cache
def parse(text, *references):
    return ProtobufSchema(SchemaSource(SchemaType.PROTOBUF, text, references), is_new=True)


def proto2(text, *references):
    return parse(f'syntax = "proto2";\n{text}', *references)


def proto3(text, *references):
    return parse(f'syntax = "proto3";\n{text}', *references)
