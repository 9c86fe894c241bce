"""Finds the records of a batch whose values name a schema, and groups them by it."""

import json
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.schemas.framing import (
    GUID_MAGIC,
    ID_PREFIX_BYTES,
    VALUE_ID_HEADER,
    SchemaId,
    split_frame,
)

_INTEGER_BYTES = 8
_MAX_IDS_IN_ARROW = 64  # Each takes a pass over the batch.


@dataclass
class FramedGroup:
    topic: str
    schema_id: SchemaId
    has_header: bool
    may_be_integers: bool  # A 64-bit integer below 2^56 starts as an id does, and may well decode.
    positions: list[int] = field(default_factory=list)
    payloads: list[bytes] = field(default_factory=list)

    @property
    def is_sure(self) -> bool:
        """Whether no plain data would look like this."""
        if self.has_header or self.may_be_integers:
            return self.has_header
        try:
            return isinstance(json.loads(self.payloads[0]), dict)
        except (ValueError, RecursionError):
            return False


def framed_groups(raw: pa.RecordBatch, values: pa.BinaryArray) -> list[FramedGroup]:
    """In the order of their first records."""
    headers = _id_headers(raw["headers"])
    has_magic = pc.less(values, pa.scalar(bytes([GUID_MAGIC + 1])))
    if not (headers or has_magic.true_count):
        return []
    if not headers and (found_by_id := _groups_by_id(raw["topic"], values, has_magic)) is not None:
        return found_by_id
    positions = sorted({*headers, *pc.indices_nonzero(has_magic).to_pylist()})
    taken = pa.array(positions, pa.uint64())
    topics, texts = raw["topic"].take(taken).to_pylist(), values.take(taken).to_pylist()
    groups: dict[tuple[str, SchemaId, bool, bool], FramedGroup] = {}
    for position, topic, value in zip(positions, topics, texts, strict=True):
        header = headers.get(position)
        if value is None or not (found := split_frame(value, header)):
            continue
        schema_id, payload = found
        if isinstance(schema_id, int) and schema_id <= 0:  # No registry gives such an id.
            continue
        key = topic, schema_id, header is not None, header is None and len(value) == _INTEGER_BYTES
        if (group := groups.get(key)) is None:
            group = groups[key] = FramedGroup(*key)
        group.positions.append(position)
        group.payloads.append(payload)
    return list(groups.values())


def _groups_by_id(
    topics: pa.Array, values: pa.BinaryArray, has_magic: pa.Array
) -> list[FramedGroup] | None:
    """The same groups without a step of Python for each record, if all are of one topic, start with
    a numeric id, and cannot be integers."""
    positions = pc.indices_nonzero(has_magic)
    framed, names = values.filter(has_magic), topics.filter(has_magic).unique().to_pylist()
    sizes = pc.binary_length(framed)
    if len(names) > 1 or pc.equal(sizes, _INTEGER_BYTES).true_count:
        return None
    prefixes = pc.binary_slice(framed, 0, ID_PREFIX_BYTES).dictionary_encode()
    if len(prefixes.dictionary) > _MAX_IDS_IN_ARROW:
        return None
    ids = [found and found[0] for found in map(split_frame, prefixes.dictionary.to_pylist())]
    payloads = pc.binary_replace_slice(framed, 0, ID_PREFIX_BYTES, b"")
    groups = []
    for number, schema_id in enumerate(ids):
        if not (isinstance(schema_id, int) and schema_id > 0):
            return None
        is_member = pc.equal(prefixes.indices, number)
        members = [each.filter(is_member).to_pylist() for each in (positions, payloads)]
        groups.append(FramedGroup(names[0], schema_id, False, False, *members))
    return groups


def _id_headers(headers: pa.ListArray) -> dict[int, bytes | None]:
    """By the record's position. The last of several counts."""
    names, values = headers.flatten().flatten()
    is_id = pc.equal(names, VALUE_ID_HEADER)
    if not is_id.true_count:
        return {}
    positions = pc.list_parent_indices(headers).filter(is_id).to_pylist()
    return dict(zip(positions, values.filter(is_id).to_pylist(), strict=True))
