"""Confluent's wire format, by which a key or value names its schema."""

from uuid import UUID

SchemaId = int | UUID

KEY_ID_HEADER = "__key_schema_id"
VALUE_ID_HEADER = "__value_schema_id"

ID_MAGIC = 0
GUID_MAGIC = 1
ID_PREFIX_BYTES = 5
GUID_PREFIX_BYTES = 17


def split_frame(data: bytes, id_header: bytes | None = None) -> tuple[SchemaId, bytes] | None:
    """The schema's id and the payload, or None if no schema is named.

    An id header decides alone, as in Confluent's deserializers. The Protobuf message indexes that
    follow its id are put before the payload, where they stand when there is no header.
    """
    framed = data if id_header is None else id_header
    schema_id: SchemaId
    if len(framed) >= ID_PREFIX_BYTES and framed[0] == ID_MAGIC:
        schema_id = int.from_bytes(framed[1:ID_PREFIX_BYTES], signed=True)
        rest = framed[ID_PREFIX_BYTES:]
    elif len(framed) >= GUID_PREFIX_BYTES and framed[0] == GUID_MAGIC:
        schema_id = UUID(bytes=framed[1:GUID_PREFIX_BYTES])
        rest = framed[GUID_PREFIX_BYTES:]
    else:
        return None
    return schema_id, rest if id_header is None else rest + data


def frame(schema_id: int, payload: bytes) -> bytes:
    return bytes([ID_MAGIC]) + schema_id.to_bytes(ID_PREFIX_BYTES - 1, signed=True) + payload
