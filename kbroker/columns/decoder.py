"""Decodes raw records into rows, each by the schema that it names or as plain JSON."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.client.schema_registry import SchemaRegistryClient, without_context
from kbroker.columns import typed
from kbroker.columns.connect_json import decode_structs, enveloped_structs
from kbroker.columns.evolution import field_count, fit, merge_columns, struct_of
from kbroker.columns.framed import FramedGroup, framed_groups
from kbroker.columns.names import FieldPath
from kbroker.columns.plain_json import read_json
from kbroker.columns.raw import KAFKA_FIELD, REJECTED_SCHEMA, kafka_column
from kbroker.columns.typed_limits import MAX_FIELDS_OF_SCHEMAS
from kbroker.errors import KbrokerError
from kbroker.schemas.record_names import may_be_subject_of
from kbroker.schemas.schema import InvalidSchemaError

_MAX_REASON_CHARS = 1000
_GIVE_REGISTRY = "give --schema-registry URL, or schema_registry= in Python"


class Decoded(NamedTuple):
    """Every record is in exactly one of `rows` and `rejected`, in the order of the input."""

    rows: pa.RecordBatch  # The columns, and then `_kafka`.
    rejected: pa.RecordBatch  # In `REJECTED_SCHEMA`.
    columns: pa.Schema
    is_tombstone: pa.BooleanArray  # For each row. A tombstone's columns are null.
    empty_fields: frozenset[FieldPath] = frozenset()  # Of plain JSON, as in `JsonRows`.


class Part(NamedTuple):
    positions: pa.Array  # In the batch, one for each row.
    rows: pa.StructArray


class RecordDecoder:
    """It keeps nothing between batches but the registry's cache, and can be pickled."""

    def __init__(self, registry: SchemaRegistryClient | None) -> None:
        self._registry = registry

    def decode(
        self, raw: pa.RecordBatch, columns: pa.Schema, *, evolve: bool, given: Iterable[Part] = ()
    ) -> Decoded:
        """With `evolve` the columns grow as the records need, and without it such records are
        rejected. Raises `KbrokerError` if the registry fails, or is surely needed and not given.

        `given` are rows that the caller has decoded, for records whose values it has made null."""
        values = raw["value"].cast(pa.binary())
        groups = framed_groups(raw, values)
        if self._registry is None and not columns.names:
            _require_registry(groups, len(values) - values.null_count)
        reasons: dict[int, str] = {}
        parts = [
            part for group in groups for part in self._by_schema(group, columns, evolve, reasons)
        ]
        plain = _plain_positions(values, groups)
        parts += given
        for schema, payloads in enveloped_structs(values, plain).items():
            plain = _without(plain, list(payloads))
            if (part := Part(*decode_structs(schema, payloads, reasons))).rows:
                parts.append(part)
        texts = values if len(plain) == len(values) else values.take(plain)
        if evolve and parts:
            columns = _grown(columns, parts, plain, texts)
        empty_fields = frozenset[FieldPath]()
        if len(plain):
            read = read_json(texts, columns, evolve=evolve and not parts)
            columns, empty_fields = read.columns, read.empty_fields
            parts.append(Part(plain, read.rows))
            reasons |= _by_position(plain, read.reasons)
        return _assembled(raw, values, columns, parts, reasons)._replace(empty_fields=empty_fields)

    def _by_schema(
        self, group: FramedGroup, columns: pa.Schema, evolve: bool, reasons: dict[int, str]
    ) -> Iterator[Part]:
        """Yields the records that decode, if any do, and adds a reason for each of the others."""
        schema_id, subject = group.schema_id, f"{group.topic}-value"
        try:
            if self._registry is None:
                reason = f"the value seems to name schema {schema_id}; {_GIVE_REGISTRY}"
            elif (source := self._registry.source_of(schema_id, subject)) is None:
                reason = f"the value seems to name schema {schema_id}, which the registry lacks"
            elif group.may_be_integers and not _is_topics_schema(self._registry, group):
                reason = (
                    f"the value may be a plain integer, as schema {schema_id} is of other topics"
                )
            else:
                table, faults = typed.decode_payloads(
                    source, group.payloads, columns, evolve=evolve
                )
                for index, fault in faults.items():
                    reasons[group.positions[index]] = f"under schema {schema_id}: {fault}"
                if decoded := [p for n, p in enumerate(group.positions) if n not in faults]:
                    arrays = [each.combine_chunks() for each in table.columns]
                    rows = struct_of(arrays, list(table.schema), len(decoded))
                    yield Part(pa.array(decoded, pa.uint64()), rows)
                return
        except InvalidSchemaError as error:
            reason = f"schema {schema_id} cannot be used: {error}"
        reasons |= dict.fromkeys(group.positions, reason)


def _require_registry(groups: list[FramedGroup], value_count: int) -> None:
    """Binary data can start as a schema id does, and a stray record must not stop a job."""
    are_all_framed = sum(len(each.positions) for each in groups) == value_count
    if are_all_framed and (sure := next((each for each in groups if each.is_sure), None)):
        raise KbrokerError(
            f"the records of {sure.topic!r} name their schemas by id; {_GIVE_REGISTRY}"
        )


def _is_topics_schema(registry: SchemaRegistryClient, group: FramedGroup) -> bool:
    assert isinstance(group.schema_id, int)
    subjects = registry.subjects_of(group.schema_id, f"{group.topic}-value")
    return any(may_be_subject_of(group.topic, "value", without_context(s)) for s in subjects)


def _plain_positions(values: pa.BinaryArray, groups: list[FramedGroup]) -> pa.Array:
    positions = pc.indices_nonzero(values.is_valid())
    if not groups:
        return positions
    return _without(positions, [position for each in groups for position in each.positions])


def _without(positions: pa.Array, unwanted: list[int]) -> pa.Array:
    return positions.filter(pc.invert(pc.is_in(positions, pa.array(unwanted, pa.uint64()))))


def _grown(
    columns: pa.Schema, parts: list[Part], plain: pa.Array, texts: pa.BinaryArray
) -> pa.Schema:
    """Each schema, and plain JSON, has its turn where its first record stands."""
    turns: dict[int, Part | None] = {part.positions[0].as_py(): part for part in parts}
    if len(plain):
        turns[plain[0].as_py()] = None
    earlier: list[pa.StructArray] = []
    for _, part in sorted(turns.items()):
        if part is None:
            rows, _, new, _ = read_json(texts, columns, evolve=True)
        else:
            rows, new = part.rows, pa.schema(list(part.rows.type))
        narrow, wide = (merge_columns(columns, new, widen=each) for each in (False, True))
        if wide != narrow and _misfits(earlier, wide) > _misfits(earlier, narrow):
            wide = narrow  # A double would round an integer that came before.
        if field_count(pa.struct(list(wide))) <= MAX_FIELDS_OF_SCHEMAS:
            columns = wide
        earlier.append(rows)
    return columns


def _misfits(arrays: list[pa.StructArray], columns: pa.Schema) -> int:
    return sum(len(fit(each, pa.struct(list(columns))).reasons) for each in arrays)


def _assembled(
    raw: pa.RecordBatch,
    values: pa.BinaryArray,
    columns: pa.Schema,
    parts: list[Part],
    reasons: dict[int, str],
) -> Decoded:
    data_type = pa.struct(list(columns))
    arrays = []
    for part in parts:
        fitted = fit(part.rows, data_type)
        arrays.append(fitted.array)
        reasons |= _by_position(part.positions, fitted.reasons)
    kafka, is_tombstone = kafka_column(raw), values.is_null()
    dropped = sorted(reasons)
    taken = pa.array(dropped, pa.uint64())
    # A schema's error may quote a record's text, however long or ill-formed.
    texts = [reasons[each][:_MAX_REASON_CHARS].encode(errors="replace") for each in dropped]
    rejected = pa.RecordBatch.from_arrays(
        [kafka.take(taken), values.take(taken), pa.array(texts, pa.string())],
        schema=REJECTED_SCHEMA,
    )
    fields = arrays[0] if len(arrays) == 1 else pa.concat_arrays([pa.nulls(0, data_type), *arrays])
    if len(parts) != 1 or len(fields) < len(raw):
        positions = pa.chunked_array([part.positions for part in parts], pa.uint64())
        # A tombstone is in no part, so its index is null and takes a null.
        fields = fields.take(pc.index_in(_all_positions(len(raw)), positions.combine_chunks()))
    if dropped:
        is_kept = pc.invert(pc.is_in(_all_positions(len(raw)), taken))
        fields, kafka, is_tombstone = (e.filter(is_kept) for e in (fields, kafka, is_tombstone))
    schema = columns.append(KAFKA_FIELD)
    rows = pa.RecordBatch.from_arrays([*fields.flatten(), kafka], schema=schema)
    return Decoded(rows, rejected, columns, is_tombstone)


def _all_positions(count: int) -> pa.Array:
    return pc.indices_nonzero(pa.repeat(True, count))


def _by_position(positions: pa.Array, reasons: dict[int, str]) -> dict[int, str]:
    found = positions.take(pa.array(list(reasons), pa.uint64())).to_pylist()
    return dict(zip(found, reasons.values(), strict=True))
