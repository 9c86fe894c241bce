"""Records as changes to a table that has one row for each key."""

from enum import StrEnum

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.columns.change_events import ChangeEventDecoder, numbered, positions_in, reasons_in
from kbroker.columns.decoder import RecordDecoder
from kbroker.columns.key_identity import KeyIdentities
from kbroker.columns.raw import KAFKA_FIELD, kafka_column
from kbroker.columns.unavailable_values import unavailable_columns

NO_KEY = "the record has no key, and this table has one row for each key"
_OLD_KEY_HEADER = "__debezium.oldkey"


class Kind(StrEnum):
    WRITE = "write"
    DELETE = "delete"
    TRUNCATE = "truncate"
    REJECT = "reject"
    STORED = "stored"  # A row that the table has already.
    STORED_REJECT = "stored reject"  # One that the rejected table has already.
    EARLIER = "earlier"  # A row that is older than all changes, and only lends its values.


def changes_schema(columns: pa.Schema) -> pa.Schema:
    return pa.schema(
        [
            ("kind", pa.string()),
            ("identity", pa.binary()),
            # Whose values the row takes for its placeholders: itself, or its former primary key.
            ("lender", pa.binary()),
            ("event_us", pa.int64()),  # Orders the change events of one millisecond.
            ("size", pa.int64()),  # The bytes of the record's value.
            ("value", pa.binary()),  # Only of what is rejected, or still may be.
            ("reason", pa.string()),
            ("row", pa.struct([*columns, KAFKA_FIELD])),
        ]
    )


class ChangeReader(RecordDecoder):
    def __init__(self, registry: SchemaRegistryClient | None, topic: str, *, is_cdc: bool) -> None:
        super().__init__(registry)
        self.is_cdc = is_cdc
        self.identities = KeyIdentities(registry, topic, are_primary_keys=is_cdc)

    def read(
        self, raw: pa.RecordBatch, columns: pa.Schema, *, evolve: bool
    ) -> tuple[pa.RecordBatch, pa.Schema]:
        """One change for each record, and the columns, which grow as `RecordDecoder`'s do."""
        truncates, times_us = set[int](), dict[int, int]()
        identities = self.identities.of(raw["key"])
        if self.is_cdc:
            decoder = ChangeEventDecoder(self._registry)
            decoded, truncates, times_us = decoder.decode_events(
                numbered(raw), columns, evolve=evolve
            )
        else:
            keyed = numbered(raw).filter(identities.is_valid())
            decoded = self.decode(keyed, columns, evolve=evolve)
        columns, everyone = decoded.columns, range(len(raw))
        kept, reasons = positions_in(decoded.rows), reasons_in(decoded)
        kinds = [Kind.REJECT] * len(raw)
        for at, has_no_row in zip(kept, decoded.is_tombstone.to_pylist(), strict=True):
            kinds[at] = Kind.DELETE if has_no_row else Kind.WRITE
        for at in pc.indices_nonzero(identities.is_null()).to_pylist():
            if at not in truncates and at not in reasons:
                kinds[at], reasons[at] = Kind.REJECT, NO_KEY
        for at in truncates:
            kinds[at] = Kind.TRUNCATE
        indexes = pc.index_in(pa.arange(0, len(raw)), pa.array(kept, pa.int64()))
        fields = [each.take(indexes) for each in decoded.rows.columns[:-1]]
        rows = pa.StructArray.from_arrays(
            [*fields, kafka_column(raw)], fields=[*columns, KAFKA_FIELD]
        )
        lenders = self._lenders(rows, identities) if self.is_cdc else {}
        values = raw["value"].cast(pa.binary())
        may_be_rejected = pa.array([at in reasons or at in lenders for at in everyone], pa.bool_())
        changes = pa.record_batch(
            [
                [each.value for each in kinds],
                identities,
                list(map(lenders.get, everyone)),
                list(map(times_us.get, everyone)),
                pc.binary_length(values).cast(pa.int64()),
                pc.if_else(may_be_rejected, values, None),
                list(map(reasons.get, everyone)),
                rows,
            ],
            schema=changes_schema(columns),
        )
        return changes, columns

    def _lenders(self, rows: pa.StructArray, identities: pa.Array) -> dict[int, bytes]:
        lenders = {}
        for at in unavailable_columns(rows):
            headers = rows[at][KAFKA_FIELD.name]["headers"].as_py() or ()
            old_keys = [each["value"] for each in headers if each["key"] == _OLD_KEY_HEADER]
            found = self.identities.of(pa.array(old_keys, pa.binary())) if old_keys else None
            lenders[at] = (found[0] if found else identities[at]).as_py()
        return lenders


def without_replaced(changes: pa.RecordBatch) -> pa.RecordBatch:
    """Leaves out each write that a later one replaces, so that a busy key takes little memory."""
    kafka = changes["row"].field(KAFKA_FIELD.name)
    places = {name: kafka.field(name) for name in ("partition", "offset")}
    keys = pa.table({"identity": changes["identity"], **places, "at": pa.arange(0, len(changes))})
    is_write = pc.equal(changes["kind"], Kind.WRITE.value)
    writes = keys.filter(is_write).sort_by("offset")
    groups = writes.group_by(["identity", "partition"], use_threads=False)
    last = groups.aggregate([("at", "last")])["at_last"].combine_chunks()
    return changes.filter(pc.or_(pc.invert(is_write), pc.is_in(pa.arange(0, len(changes)), last)))
