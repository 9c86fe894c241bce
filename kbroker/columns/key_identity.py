"""Tells which keys are the same one.

A key that names or carries its schema gets other bytes whenever that schema changes, so its
identity is its decoded value, as canonical JSON. Any other key's identity is its bytes.
"""

import json
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.client.schema_registry import SchemaRegistryClient, without_context
from kbroker.columns import typed
from kbroker.columns.connect_json import ENVELOPE_START, envelope_of
from kbroker.schemas.framing import GUID_MAGIC, SchemaId, split_frame
from kbroker.schemas.schema import InvalidSchemaError, SchemaSource, SchemaType

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str).encode


class KeyIdentities:
    def __init__(
        self, registry: SchemaRegistryClient | None, topic: str, *, are_primary_keys: bool
    ) -> None:
        """Debezium's primary keys are structs in every format, so plain JSON is decoded too."""
        self._registry = registry
        self._subject = f"{topic}-key"
        self._are_primary_keys = are_primary_keys

    def of(self, keys: pa.BinaryArray) -> pa.BinaryArray:
        """Null for no key."""
        keys = keys.cast(pa.binary())
        is_json = pc.starts_with(keys, b"{" if self._are_primary_keys else ENVELOPE_START)
        has_magic = pc.less(keys, pa.scalar(bytes([GUID_MAGIC + 1])))
        # Without the subject, such keys are numbers or other binary data.
        are_framed = has_magic.true_count and self._has_subject()
        if not (is_json.true_count or are_framed):
            return keys
        identities = keys.to_pylist()
        for at in pc.indices_nonzero(is_json).to_pylist():
            identities[at] = self._of_json(identities[at])
        groups: dict[SchemaId, dict[int, bytes]] = {}
        for at in pc.indices_nonzero(has_magic).to_pylist() if are_framed else ():
            if found := split_frame(identities[at]):
                groups.setdefault(found[0], {})[at] = found[1]
        for schema_id, payloads in groups.items():
            with suppress(InvalidSchemaError):
                for at, identity in self._of_payloads(schema_id, payloads).items():
                    identities[at] = identity
        return pa.array(identities, pa.binary())

    def _of_json(self, key: bytes) -> bytes | None:
        if b'"payload"' in key and (found := envelope_of(key)):
            with suppress(RecursionError):
                return None if found.payload is None else self._text(found.payload)
        return self._of_document(key) if self._are_primary_keys else key

    def _of_document(self, text: bytes) -> bytes:
        with suppress(ValueError, RecursionError):
            return self._text(json.loads(text, parse_float=str))
        return text

    def _of_payloads(self, schema_id: SchemaId, payloads: dict[int, bytes]) -> dict[int, bytes]:
        if (source := self._source(schema_id)) is None:
            return {}
        if source.type is SchemaType.JSON:
            return {at: self._of_document(payload) for at, payload in payloads.items()}
        table, faults = typed.decode_payloads(source, list(payloads.values()))
        decoded = [at for index, at in enumerate(payloads) if index not in faults]
        identities = dict(zip(decoded, map(self._text, table.to_pylist()), strict=True))
        if source.type is SchemaType.PROTOBUF:  # Each message of a file has keys of its own.
            for at in decoded:
                if index_bytes := payloads[at][0]:
                    identities[at] += payloads[at][: 1 + index_bytes // 2]
        return identities

    def _has_subject(self) -> bool:
        return bool(self._registry and self._registry.describe(self._subject, deleted=True))

    def _source(self, schema_id: SchemaId) -> SchemaSource | None:
        """Only the versions of one subject describe the same keys."""
        assert self._registry
        source = self._registry.source_of(schema_id, self._subject)
        if source and isinstance(schema_id, int):
            subjects = self._registry.subjects_of(schema_id, self._subject)
            return source if self._subject in map(without_context, subjects) else None
        return source

    def _text(self, value: Any) -> bytes:
        """A field that a schema gains does not change the keys that leave it null."""
        if isinstance(value, dict) and not self._are_primary_keys:
            value = {name: each for name, each in value.items() if each is not None}
        return _canonical(value).encode()
