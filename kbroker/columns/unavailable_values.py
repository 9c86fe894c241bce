"""Finds the placeholder that Debezium sends for a large value that an update left unchanged."""

from base64 import b64encode
from hashlib import md5
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

PLACEHOLDER = "__debezium_unavailable_value"
_BYTES = PLACEHOLDER.encode()
# Bytes are in base64 in JSON without a schema, and an hstore is sent as JSON.
_TEXTS = [PLACEHOLDER, b64encode(_BYTES).decode(), f'{{"{PLACEHOLDER}":"{PLACEHOLDER}"}}']
_UUID = str(UUID(bytes=md5(_BYTES, usedforsecurity=False).digest(), version=3))
_NESTED = (
    *([each] for each in (*_TEXTS, _BYTES, _UUID)),
    list(_BYTES),
    [(PLACEHOLDER, PLACEHOLDER)],
)


def unavailable_columns(rows: pa.StructArray) -> dict[int, list[int]]:
    """For each row that has the placeholder, the numbers of the columns that hold it."""
    found: dict[int, list[int]] = {}
    for number, values in enumerate(rows.flatten()):
        for at in _positions(values):
            found.setdefault(at, []).append(number)
    return found


def _positions(values: pa.Array) -> list[int]:
    if values.type == pa.string():
        return list(pc.indices_nonzero(pc.is_in(values, pa.array(_TEXTS))).to_pylist())
    if values.type == pa.binary():
        return list(pc.indices_nonzero(pc.equal(values, _BYTES)).to_pylist())
    if pa.types.is_struct(values.type) and values.type.get_field_index(PLACEHOLDER) >= 0:
        return _positions(pc.struct_field(values, PLACEHOLDER))
    if pa.types.is_list(values.type) or pa.types.is_map(values.type):
        lengths = pc.subtract(values.offsets[1:], values.offsets[:-1])
        likely = pc.indices_nonzero(pc.is_in(lengths, pa.array([1, len(_BYTES)], pa.int32())))
        pairs = zip(likely.to_pylist(), values.take(likely).to_pylist(), strict=True)
        return [at for at, each in pairs if each in _NESTED]
    return []
