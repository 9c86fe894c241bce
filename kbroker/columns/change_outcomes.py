"""Works out what a batch of changes does to a table that has one row for each key.

Within a partition, offsets order a key's changes. A key lies in several partitions if their number
has changed, and between partitions the records' times decide.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.columns.changes import Kind
from kbroker.columns.raw import KAFKA_FIELD
from kbroker.columns.unavailable_values import unavailable_columns

_NO_EARLIER_VALUE = (
    "the change event leaves out the unchanged value of {!r}, and the table has no earlier row "
    "to take it from; REPLICA IDENTITY FULL makes PostgreSQL send such values"
)


class Action(StrEnum):
    WRITE = "write"
    DELETE = "delete"
    REJECT = "reject"  # To be added to the rejected table.
    SUPERSEDE = "supersede"  # The rejected table has it, and its key now has a newer record.


class Position(NamedTuple):
    """Where and when a change was made."""

    time_us: int
    event_us: int
    partition: int
    offset: int

    def is_before(self, other: "Position") -> bool:
        return self.offset < other.offset if self.partition == other.partition else self < other


def outcomes_schema(row_type: pa.DataType) -> pa.Schema:
    return pa.schema(
        [
            ("action", pa.string()),
            ("identity", pa.binary()),
            ("stored_key", pa.binary()),  # Of the table's row that is replaced or deleted.
            ("value", pa.binary()),
            ("reason", pa.string()),
            ("is_superseded", pa.bool_()),
            ("row", row_type),
        ]
    )


def outcomes(changes: pa.RecordBatch, truncates: Sequence[Position]) -> pa.RecordBatch:
    """`changes` must hold all that concerns its keys and their lenders, the stored rows included.

    A key whose newest record is rejected has no row, since any older one is no longer current.
    """
    return _Replay(changes, truncates).outcomes()


class _Row(NamedTuple):
    at: int  # Its change.
    borrowed: dict[int, int]  # By column: the change that has its value.


class _Outcome(NamedTuple):
    action: Action
    row: _Row
    stored: int | None = None


class _Replay:
    def __init__(self, changes: pa.RecordBatch, truncates: Sequence[Position]) -> None:
        self._changes = changes
        self._truncates = truncates
        self._kinds, self._identities, self._lenders, self._reasons = (
            changes[name].to_pylist() for name in ("kind", "identity", "lender", "reason")
        )
        self._kafka = changes["row"].field(KAFKA_FIELD.name)
        parts = (
            self._kafka.field("timestamp").cast(pa.int64()).fill_null(-1),
            changes["event_us"].fill_null(-1),
            self._kafka.field("partition"),
            self._kafka.field("offset"),
        )
        self._positions = list(map(Position, *(each.to_pylist() for each in parts)))
        self._unavailable = unavailable_columns(changes["row"]) if any(self._lenders) else {}
        self._current: dict[bytes, _Row] = {}
        self._latest: dict[bytes, _Row] = {}  # It outlives a delete, for a changed primary key.
        self._stored: dict[bytes, list[int]] = {}
        self._rejects: list[int] = []
        self._open_rejects: dict[bytes, list[int]] = {}
        self._superseded: set[int] = set()

    def outcomes(self) -> pa.RecordBatch:
        for at, kind in enumerate(self._kinds):
            if kind == Kind.STORED:
                self._stored.setdefault(self._identities[at], []).append(at)
            elif kind == Kind.EARLIER:
                self._keep(_Row(at, {}))
        for at in self._in_order():
            self._apply(at)
        found = []
        for identity, row in self._current.items():
            stored = self._stored.get(identity, [])
            if self._kinds[row.at] == Kind.WRITE:
                found.append(_Outcome(Action.WRITE, row, stored.pop() if stored else None))
            elif row.at in stored:
                stored.remove(row.at)
        for stored in self._stored.values():
            found += (_Outcome(Action.DELETE, _Row(at, {}), at) for at in stored)
        for at in self._rejects:
            if self._kinds[at] != Kind.STORED_REJECT:
                found.append(_Outcome(Action.REJECT, _Row(at, {})))
            elif at in self._superseded:
                found.append(_Outcome(Action.SUPERSEDE, _Row(at, {})))
        return self._batch(found)

    def _in_order(self) -> list[int]:
        """No change counts as later than its key's next one in the same partition."""
        positions, times, earliest = self._positions, {}, dict[object, Position]()
        # A stored row comes after the record that it was made of, so a replay changes nothing.
        ranks = [
            2 * p.offset + (k == Kind.STORED) for p, k in zip(positions, self._kinds, strict=True)
        ]
        for at in sorted(range(len(ranks)), key=ranks.__getitem__, reverse=True):
            if self._kinds[at] not in (Kind.EARLIER, Kind.TRUNCATE):
                run = self._identities[at], positions[at].partition
                earliest[run] = time = min(earliest.get(run, positions[at]), positions[at])
                times[at] = *time[:3], ranks[at]
        return sorted(times, key=times.__getitem__)

    def _apply(self, at: int) -> None:
        kind, identity, position = self._kinds[at], self._identities[at], self._positions[at]
        is_truncated = any(map(position.is_before, self._truncates))
        row = None
        if kind == Kind.STORED:
            row = _Row(at, {})
        elif kind == Kind.WRITE and not is_truncated:
            row = self._completed(at)
            if row is None and not self._is_stored_already(at):
                kind = Kind.REJECT
        self._current.pop(identity, None)
        if kind in (Kind.REJECT, Kind.STORED_REJECT):
            self._rejects.append(at)
            self._latest.pop(identity, None)
            if identity is not None and is_truncated:
                self._superseded.add(at)
            self._open_rejects.setdefault(identity, []).append(at)
            return
        self._superseded.update(self._open_rejects.pop(identity, ()))
        if row and not is_truncated:
            self._keep(row)

    def _keep(self, row: _Row) -> None:
        self._current[self._identities[row.at]] = self._latest[self._identities[row.at]] = row

    def _completed(self, at: int) -> _Row | None:
        """None, with a reason, if there is no earlier value for a placeholder."""
        if not (columns := self._unavailable.get(at)):
            return _Row(at, {})
        identity, lender = self._identities[at], self._lenders[at]
        # A new primary key has a row already if Connect is sending its event again.
        earlier = self._current.get(identity)
        if earlier is None and lender != identity:
            earlier = self._latest.get(lender)
        if earlier is None:
            name = self._changes["row"].type[columns[0]].name
            self._reasons[at] = _NO_EARLIER_VALUE.format(name)
            return None
        return _Row(at, {each: earlier.borrowed.get(each, earlier.at) for each in columns})

    def _is_stored_already(self, at: int) -> bool:
        stored = self._stored.get(self._identities[at], ())
        return any(
            self._positions[each].partition == self._positions[at].partition
            and self._positions[each].offset >= self._positions[at].offset
            for each in stored
        )

    def _batch(self, found: list[_Outcome]) -> pa.RecordBatch:
        rows, ats = self._changes["row"], [each.row.at for each in found]
        taken = pa.array(ats, pa.int64())
        borrowing = {column for each in found for column in each.row.borrowed}
        fields = [
            values.take([each.row.borrowed.get(number, each.row.at) for each in found])
            if number in borrowing
            else values.take(taken)
            for number, values in enumerate(rows.flatten())
        ]
        is_reject = pa.array([each.action == Action.REJECT for each in found], pa.bool_())
        return pa.record_batch(
            [
                [each.action.value for each in found],
                self._changes["identity"].take(taken),
                self._kafka.field("key").take(pa.array([e.stored for e in found], pa.int64())),
                pc.if_else(is_reject, self._changes["value"].take(taken), None),
                [self._reasons[at] for at in ats],
                [at in self._superseded for at in ats],
                pa.StructArray.from_arrays(fields, fields=list(rows.type)),
            ],
            schema=outcomes_schema(rows.type),
        )
