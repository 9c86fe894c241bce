"""Parses many records of one message in one call of the protobuf library.

They become the items of a repeated field, in a message that then passes the checks of any record.
"""

from functools import lru_cache
from typing import Any
from uuid import uuid4

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

from kbroker.schemas.protobuf.records import parse_message
from kbroker.schemas.schema import InvalidRecordError

_RECORDS_PER_CALL = 256  # One invalid record has so many parsed one by one.


def parse_all(message: Descriptor, contents: list[bytes]) -> tuple[list[Any], dict[int, str]]:
    """The valid records in order, and a reason under the index of each other one."""
    messages: list[Any] = []
    reasons: dict[int, str] = {}
    for start in range(0, len(contents), _RECORDS_PER_CALL):
        some = contents[start : start + _RECORDS_PER_CALL]
        pieces = some * 2
        pieces[::2], pieces[1::2] = map(_item_prefix, map(len, some)), some
        try:
            batch: Any = parse_message(_batch_of(message), b"".join(pieces))
            messages += batch.records[:]
        except InvalidRecordError:
            for index, content in enumerate(some, start):
                try:
                    messages.append(parse_message(message, content))
                except InvalidRecordError as error:
                    reasons[index] = str(error)
    return messages, reasons


@lru_cache(4096)
def _item_prefix(size: int) -> bytes:
    """The tag of field 1, and the size as a varint."""
    prefix = bytearray(b"\x0a")
    while size > 0x7F:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*prefix, size])


@lru_cache(256)
def _batch_of(message: Descriptor) -> Descriptor:
    name = f"Batch{uuid4().hex}"  # It joins the schema's own pool, where nothing may refer to it.
    file = FileDescriptorProto(name=f"{name}.proto", dependency=[message.file.name])
    file.message_type.add(name=name).field.add(
        name="records",
        number=1,
        label=FieldDescriptorProto.LABEL_REPEATED,
        type=FieldDescriptorProto.TYPE_MESSAGE,
        type_name=f".{message.full_name}",
    )
    added = message.file.pool.AddSerializedFile(file.SerializeToString())
    batch: Descriptor = added.message_types_by_name[name]
    return batch
