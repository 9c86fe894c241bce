"""The records of one Avro, JSON or Protobuf schema, in columns.

A format's library is imported when that format is first used.
"""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.columns.evolution import fit, merge_columns, struct_of
from kbroker.schemas.formats import bounded_depth, parse
from kbroker.schemas.protobuf.message_indexes import read_indexes
from kbroker.schemas.schema import InvalidRecordError, InvalidSchemaError, SchemaSource, SchemaType

if TYPE_CHECKING:
    from kbroker.schemas.protobuf.records import RecordCodec

_NO_COLUMNS = pa.schema([])


def decode_payloads(
    source: SchemaSource,
    payloads: list[bytes],
    columns: pa.Schema = _NO_COLUMNS,
    *,
    evolve: bool = True,
) -> tuple[pa.Table, dict[int, str]]:
    """The records that decode, in order, and a reason under the index of each other one.

    The table is yet to be fitted to `columns`. These and `evolve` only decide what the schema does
    not: the properties that a JSON Schema leaves open, and the field that two Protobuf messages
    give different types. Raises `InvalidSchemaError`.
    """
    schema: Any = parse(source)
    try:
        with bounded_depth():
            if source.type is SchemaType.AVRO:
                from kbroker.columns.avro_columns import decode_avro

                return decode_avro(schema, payloads)
            if source.type is SchemaType.JSON:
                from kbroker.columns.json_schema_columns import decode_json_schema

                return decode_json_schema(source, payloads, columns, evolve)
            return _decode_messages(schema.codec, payloads, columns, evolve)
    except UnicodeEncodeError:
        raise InvalidSchemaError("a name in it has half of a surrogate pair") from None


def _decode_messages(
    codec: "RecordCodec", payloads: list[bytes], columns: pa.Schema, evolve: bool
) -> tuple[pa.Table, dict[int, str]]:
    """Each payload names one of the schema's messages."""
    from kbroker.columns.protobuf_columns import decode_protobuf

    reasons: dict[int, str] = {}
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    # The first message, which nearly all records are, takes one zero byte.
    contents = [payload[1:] for payload in payloads if payload and not payload[0]]
    if len(contents) == len(payloads):
        groups[0,] = list(range(len(payloads)))
    else:
        contents = list(payloads)
        for index, payload in enumerate(payloads):
            try:
                message_indexes, start = read_indexes(payload)
                groups[message_indexes].append(index)
                contents[index] = payload[start:]
            except InvalidRecordError as error:
                reasons[index] = str(error)
    parts: list[tuple[list[int], pa.Table]] = []
    for message_indexes, indexes in groups.items():
        try:
            table, faults = decode_protobuf(codec, message_indexes, [contents[i] for i in indexes])
        except (InvalidRecordError, InvalidSchemaError) as error:
            reasons |= dict.fromkeys(indexes, str(error))
            continue
        reasons |= {indexes[at]: fault for at, fault in faults.items()}
        if len(table):
            parts.append(
                ([at for at in indexes if at not in reasons] if faults else indexes, table)
            )
    if len(parts) == 1:
        return parts[0][1], reasons
    if evolve:
        for _, table in sorted(parts, key=lambda part: part[0][0]):
            columns = merge_columns(columns, table.schema)
    return _interleaved(parts, pa.struct(list(columns)), reasons), reasons


def _interleaved(
    parts: list[tuple[list[int], pa.Table]], data_type: pa.StructType, reasons: dict[int, str]
) -> pa.Table:
    """The rows in the order of their indexes. Those that do not fit are added to `reasons`."""
    arrays, order = [pa.nulls(0, data_type)], list[int | None]()
    for indexes, table in parts:
        fields = [each.combine_chunks() for each in table.columns]
        fitted = fit(struct_of(fields, list(table.schema), len(table)), data_type)
        reasons |= {indexes[at]: reason for at, reason in fitted.reasons.items()}
        arrays.append(fitted.array)
        order += [None if at in reasons else at for at in indexes]
    nulls_last = pc.sort_indices(pa.array(order, pa.int64()))
    kept = nulls_last[: len(order) - order.count(None)]
    return pa.Table.from_struct_array(pa.concat_arrays(arrays).take(kept))
