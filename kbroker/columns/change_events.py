"""Decodes Debezium's change events into the rows that they carry."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from kbroker.columns.connect_json import decode_structs, envelope_of, struct_fields
from kbroker.columns.decoder import Decoded, Part, RecordDecoder
from kbroker.columns.framed import framed_groups
from kbroker.columns.raw import KAFKA_FIELD, REJECTED_SCHEMA, kafka_column

NO_PRIMARY_KEY = (
    "the change event has no key, so its source table has no primary key: give it one, or name "
    "the columns of a key in the connector's message.key.columns"
)
_NO_EVENT = (
    "the value is not a Debezium change event, which has an op of c, r, u, d or t; for plain "
    "rows, such as ExtractNewRecordState writes, use the mode upsert"
)
_WRITES = "c", "r", "u"
_DELETE, _TRUNCATE = "d", "t"


@dataclass
class _Events:
    """What is known of a batch's events, by their positions."""

    has_key: list[bool]
    plain_rows: list[bytes | None]
    parts: list[Part] = field(default_factory=list)
    reasons: dict[int, str] = field(default_factory=dict)
    writes: set[int] = field(default_factory=set)
    truncates: set[int] = field(default_factory=set)
    times_us: dict[int, int] = field(default_factory=dict)

    def admit(self, at: int, op: Any, time_us: Any, has_row: bool) -> bool:
        """Returns whether the event has a row to be decoded."""
        if type(time_us) is int and 0 <= time_us < 2**63:
            self.times_us[at] = time_us
        if op == _TRUNCATE:
            self.truncates.add(at)
        elif op not in (*_WRITES, _DELETE):
            self.reasons[at] = _NO_EVENT
        elif not self.has_key[at]:
            self.reasons[at] = NO_PRIMARY_KEY
        elif op in _WRITES and not has_row:
            self.reasons[at] = "the change event has no row in its field 'after'"
        elif op in _WRITES:
            self.writes.add(at)
        return at in self.writes


class ChangeEventDecoder(RecordDecoder):
    """A delete is decoded as a tombstone is, and so is a truncate."""

    def decode(
        self, raw: pa.RecordBatch, columns: pa.Schema, *, evolve: bool, given: Iterable[Part] = ()
    ) -> Decoded:
        return self.decode_events(raw, columns, evolve=evolve)[0]

    def decode_events(
        self, raw: pa.RecordBatch, columns: pa.Schema, *, evolve: bool
    ) -> tuple[Decoded, set[int], dict[int, int]]:
        """Also returns the truncates' positions in `raw`, and each event's own time."""
        values = raw["value"].cast(pa.binary())
        events = _Events(raw["key"].is_valid().to_pylist(), [None] * len(raw))
        texts = values.to_pylist()
        for group in framed_groups(raw, values):
            self._read_framed(numbered(raw).take(group.positions), events)
            for at in group.positions:
                texts[at] = None
        _read_json(texts, events)
        plain = _with(numbered(raw), "value", pa.array(events.plain_rows, pa.binary()))
        plain = _with(plain, "headers", pa.nulls(len(raw), raw["headers"].type))
        inner = super().decode(plain, columns, evolve=evolve, given=events.parts)
        reasons = reasons_in(inner) | events.reasons
        rows = inner.rows.filter(
            pa.array([at not in reasons for at in positions_in(inner.rows)], pa.bool_())
        )
        kept, dropped = positions_in(rows), sorted(reasons)
        kafka, taken = kafka_column(raw), pa.array(dropped, pa.int64())
        rejected = pa.record_batch(
            [kafka.take(taken), values.take(taken), [reasons[at] for at in dropped]],
            schema=REJECTED_SCHEMA,
        )
        rows = _with(rows, KAFKA_FIELD.name, kafka.take(pa.array(kept, pa.int64())))
        has_no_row = pa.array([at not in events.writes for at in kept], pa.bool_())
        return Decoded(rows, rejected, inner.columns, has_no_row), events.truncates, events.times_us

    def _read_framed(self, raw: pa.RecordBatch, events: _Events) -> None:
        """These records have one schema, so their fields do not conflict."""
        whole = super().decode(raw, pa.schema([]), evolve=True)
        events.reasons |= reasons_in(whole)
        nulls = pa.nulls(len(whole.rows))
        ops, times_us, after = (
            whole.rows[name] if name in whole.columns.names else nulls
            for name in ("op", "ts_us", "after")
        )
        has_rows = (after if pa.types.is_struct(after.type) else nulls).is_valid()
        positions = positions_in(whole.rows)
        details = (each.to_pylist() for each in (ops, times_us, has_rows))
        writes = [events.admit(*each) for each in zip(positions, *details, strict=True)]
        if any(writes):
            written = pa.array(positions, pa.uint64()).filter(writes)
            events.parts.append(Part(written, after.filter(writes)))


def _read_json(texts: list[bytes | None], events: _Events) -> None:
    typed_rows: dict[str, dict[int, Any]] = {}
    for at, text in enumerate(texts):
        if text is None:
            continue
        envelope = envelope_of(text) if b'"payload"' in text else None
        try:
            event = envelope.payload if envelope else json.loads(text)
        except (ValueError, RecursionError):
            events.reasons[at] = "the value is not valid JSON"
            continue
        if not isinstance(event, dict):
            events.reasons[at] = _NO_EVENT
            continue
        row = event.get("after")
        if not events.admit(at, event.get("op"), event.get("ts_us"), isinstance(row, dict)):
            continue
        if envelope:
            typed_rows.setdefault(envelope.schema, {})[at] = row
        else:
            events.plain_rows[at] = json.dumps(row, separators=(",", ":")).encode()
    for schema, rows in typed_rows.items():
        row_schema = json.dumps((struct_fields(schema) or {}).get("after"))
        part = Part(*decode_structs(row_schema, rows, events.reasons))
        if len(part.rows):
            events.parts.append(part)


def numbered(raw: pa.RecordBatch) -> pa.RecordBatch:
    """With positions for offsets, which tell after decoding where each record stood."""
    return _with(raw, "offset", pa.arange(0, len(raw)))


def positions_in(batch: pa.RecordBatch) -> list[int]:
    return list(batch[KAFKA_FIELD.name].field("offset").to_pylist())


def reasons_in(decoded: Decoded) -> dict[int, str]:
    reasons = decoded.rejected["reason"].to_pylist()
    return dict(zip(positions_in(decoded.rejected), reasons, strict=True))


def _with(batch: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    return batch.set_column(batch.schema.get_field_index(name), name, values)
