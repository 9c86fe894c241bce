"""Refuses a batch unless each record has a schema of its topic's subject.

An ordinary batch passes on its distinct ids, which compiled code collects. Any other is read record
by record, once this node has caught up with the registry, and that reading gives every error.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kbroker.config.topic import TopicConfig
from kbroker.extensions.registry.schema_lookup import SchemaLookup
from kbroker.extensions.registry.settings import RECORD_VALIDATION, context_of, strategies_of
from kbroker.extensions.registry.subject_rule import SubjectRule
from kbroker.log.schema_ids import FoundIds, SchemaIdScanner
from kbroker.log.validation import MAX_REPORTED_RECORDS, RecordValidationError
from kbroker.protocol.batch import HEADER_BYTES, BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.record_scanner import HeaderWatch
from kbroker.protocol.records import scanner_of
from kbroker.schemas.framing import GUID_PREFIX_BYTES, SchemaId, split_frame
from kbroker.schemas.operations import first_invalid
from kbroker.schemas.protobuf.message_indexes import MAX_INDEX_BYTES
from kbroker.schemas.record_names import Indexes
from kbroker.schemas.schema import InvalidSchemaError
from kbroker.security.authorizer import Authorizer
from kbroker.system.printable import printable
from kbroker.system.steps import Steps

# One call of a worker decodes at most this much, which keeps it far below its bound on CPU time.
_MAX_CALL_RECORDS, _MAX_CALL_BYTES = 1000, 128 * 1024
_MAX_UNDECODABLE_RECORDS = 32  # Finding each takes a call.
_MAX_CAUSE_CHARS = 500
_MAX_PREFIX_BYTES = GUID_PREFIX_BYTES + MAX_INDEX_BYTES
_WORK_PER_RECORD = 128


class _Part(NamedTuple):
    """A record's key or value that is not null."""

    record: int
    rule: SubjectRule
    data: memoryview
    id_header: bytes | None

    def fault(self, objection: str) -> tuple[int, str]:
        """The objection may quote a record or a schema, and logs show it."""
        return self.record, f"The {self.rule.part} of record {self.record} {printable(objection)}"


class SchemaCheck:
    def __init__(self, lookup: SchemaLookup, topic: str, config: TopicConfig) -> None:
        self._lookup = lookup
        self._decodes = config[RECORD_VALIDATION]
        self._rules = [
            SubjectRule(lookup, topic, context_of(config), strategy, is_key=is_key)
            for is_key, strategy in zip((True, False), strategies_of(config), strict=True)
            if strategy
        ]

    def passes_at_once(self, batch: bytes, record_count: int) -> bool:
        if self._decodes:
            return False
        scanner, found = self._id_scanner(batch, HEADER_BYTES, record_count)
        return scanner.scan_step() and not scanner.records_left and self._takes_all(found)

    def check_records(self, config: TopicConfig, header: BatchHeader, body: bytes) -> Steps[None]:
        if not (yield from self._has_known_ids(header, body)):
            yield from self._check_ids(header, body)
        if self._decodes:
            yield None  # The fast path gives up here, before it has copied any record.
            yield from self._check_payloads(header, body)

    def check_append(
        self,
        topic: str,
        header: BatchHeader,
        transactional_id: str | None,
        authorizer: Authorizer | None,
    ) -> None:
        """The broker's own writes are held to the schemas too, so nothing depends on the writer."""

    def _id_scanner(
        self, data: bytes, position: int, count: int
    ) -> tuple[SchemaIdScanner, dict[bool, FoundIds]]:
        found = {rule.is_key: FoundIds() for rule in self._rules}
        return SchemaIdScanner(data, position, count, found.get(True), found.get(False)), found

    def _takes_all(self, found: dict[bool, FoundIds]) -> bool:
        for rule in self._rules:
            for prefix in found[rule.is_key].prefixes:
                if not ((framed := split_frame(prefix)) and rule.is_known_to_take(framed[0])):
                    return False
        return True

    def _has_known_ids(self, header: BatchHeader, body: bytes) -> Steps[bool]:
        scanner, found = self._id_scanner(body, 0, header.record_count)
        while scanner.scan_step():
            if not scanner.records_left:
                return self._takes_all(found)
            yield None
        return False

    def _check_ids(self, header: BatchHeader, body: bytes) -> Steps[None]:
        faults, is_current = dict[int, str](), False
        objections: dict[tuple[SubjectRule, SchemaId, Indexes], str | None] = {}
        for part in self._parts(header, body):
            if part is None:
                yield None
                continue
            rule = part.rule
            if framed := split_frame(part.data[:_MAX_PREFIX_BYTES].tobytes(), part.id_header):
                schema_id, indexes = framed[0], rule.indexes_of(*framed)
                if (rule, schema_id, indexes) not in objections:
                    if not (is_current or rule.is_known_to_take(schema_id, indexes)):
                        yield from self._lookup.catch_up()  # Once, however many ids are unknown.
                        is_current, indexes = True, rule.indexes_of(*framed)
                    objection = yield from rule.objection_to(schema_id, indexes)
                    objections[rule, schema_id, indexes] = objection
                    yield None
                objection = objections[rule, schema_id, indexes]
            elif part.id_header is None:
                objection = (
                    "does not begin with a schema id. Write it with a registry's serializer."
                )
            else:
                objection = f"has no schema id in its header {rule.header.decode()}."
            if objection:
                faults.setdefault(*part.fault(objection))
                if len(faults) == MAX_REPORTED_RECORDS:
                    break
        _refuse_any(faults)

    def _check_payloads(self, header: BatchHeader, body: bytes) -> Steps[None]:
        faults = dict[int, str]()
        waiting = defaultdict[tuple[SubjectRule, SchemaId], list[tuple[_Part, bytes]]](list)
        count = size = 0
        for part in self._parts(header, body):
            if part is None:
                yield None
                continue
            framed = split_frame(part.data.tobytes(), part.id_header)
            assert framed
            waiting[part.rule, framed[0]].append((part, framed[1]))
            count, size = count + 1, size + len(framed[1])
            if count >= _MAX_CALL_RECORDS or size >= _MAX_CALL_BYTES:
                for (rule, schema_id), parts in waiting.items():
                    yield from self._decode(rule, schema_id, parts, faults)
                waiting.clear()
                count = size = 0
        for (rule, schema_id), parts in waiting.items():
            yield from self._decode(rule, schema_id, parts, faults)
        _refuse_any(faults)

    def _decode(
        self,
        rule: SubjectRule,
        schema_id: SchemaId,
        parts: list[tuple[_Part, bytes]],
        faults: dict[int, str],
    ) -> Steps[None]:
        while parts:
            try:
                if (source := self._lookup.state.source_of(schema_id, rule.context)) is None:
                    raise InvalidSchemaError("It was deleted.")
                found = yield from self._lookup.run(first_invalid, source, [p for _, p in parts])
            except InvalidSchemaError as error:
                if len(parts) == 1:
                    objection = f"cannot be checked by schema {schema_id}: {error}"
                    _refuse_any(dict([parts[0][0].fault(objection)]) | faults)
                # It is not known which record is at fault, if any is.
                records = f"records {parts[0][0].record} to {parts[-1][0].record}"
                message = f"The {rule.part}s of {records} cannot be checked by schema {schema_id}"
                raise ApiError(Error.INVALID_RECORD, printable(f"{message}: {error}")) from None
            if found is None:
                return
            index, cause = found
            objection = f"does not decode by schema {schema_id}: {cause[:_MAX_CAUSE_CHARS]}"
            faults.setdefault(*parts[index][0].fault(objection))
            if len(faults) >= _MAX_UNDECODABLE_RECORDS:
                _refuse_any(faults)
            parts = parts[index + 1 :]

    def _parts(self, header: BatchHeader, body: bytes) -> Iterator[_Part | None]:
        """None marks the end of a step."""
        scanner, view = scanner_of(header, body), memoryview(body)
        scanner.watch(watch := HeaderWatch(tuple(rule.header for rule in self._rules)))
        while not scanner.is_done:
            while scanner.next_record():
                scanner.spend(_WORK_PER_RECORD)
                for rule in self._rules:
                    start = scanner.key_start if rule.is_key else scanner.value_start
                    size = scanner.key_size if rule.is_key else scanner.value_size
                    if size >= 0:
                        data = view[start : start + size]
                        yield _Part(scanner.scanned - 1, rule, data, watch.found.get(rule.header))
            if not scanner.is_done:
                yield None


def _refuse_any(faults: dict[int, str]) -> None:
    if faults:
        raise RecordValidationError(Error.INVALID_RECORD, sorted(faults.items()))
