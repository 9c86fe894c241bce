"""Decodes keys and values by the schema that each one names."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from kbroker.client.consumer import Message
from kbroker.client.registry_connection import RegistryClientError
from kbroker.client.schema_catalog import SchemaCatalog
from kbroker.client.schema_registry import without_context
from kbroker.errors import KbrokerError
from kbroker.schemas import json_records, json_search
from kbroker.schemas.framing import (
    ID_PREFIX_BYTES,
    KEY_ID_HEADER,
    VALUE_ID_HEADER,
    SchemaId,
    split_frame,
)
from kbroker.schemas.record_names import may_be_subject_of
from kbroker.schemas.schema import InvalidSchemaError, SchemaSource, WorkersBusyError
from kbroker.system.bulk import list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import paced
from kbroker.views.schema_calls import SchemaCalls

Field = Literal["key", "value"]

ID_HEADERS = {"key": KEY_ID_HEADER, "value": VALUE_ID_HEADER}
MAX_SCHEMAS_AT_ONCE = 500
_INTEGER_BYTES = 8
_MAX_REMEMBERED_SUBJECTS = 10_000


class Decoded(NamedTuple):
    schema_id: SchemaId
    text: str | None = None  # JSON.
    error: str | None = None


class DecodedMessage(NamedTuple):
    """A key or value that names no schema is None here."""

    message: Message
    key: Decoded | None = None
    value: Decoded | None = None

    def to_json(self, content: dict[str, Any]) -> str:
        """The JSON object `content`, with the decoded forms as further fields."""
        parts = [json.dumps(content)[:-1]]
        for field, decoded in ("key", self.key), ("value", self.value):
            if decoded is None:
                continue
            if isinstance(decoded.schema_id, int):
                parts.append(f'"{field}_schema_id": {decoded.schema_id}')
            else:
                parts.append(f'"{field}_schema_guid": "{decoded.schema_id}"')
            if decoded.text is None:
                parts.append(f'"{field}_decode_error": {json.dumps(decoded.error)}')
            else:
                parts.append(f'"{field}_decoded": {decoded.text}')
        return ", ".join(parts) + "}"


class _Framed(NamedTuple):
    position: int
    payload: bytes
    has_prefix: bool  # Other data can start as an id does. A header leaves no doubt.


class _UndecodableError(Exception):
    pass


class RecordDecoder:
    """For the records of one topic. If the registry or the workers fail, it raises `KbrokerError`,
    or with `is_lenient` gives that as each record's error."""

    def __init__(
        self,
        topic: str,
        catalog: SchemaCatalog,
        calls: SchemaCalls,
        *,
        is_ascii: bool = True,
        is_lenient: bool = False,
        trusts_ids: bool = False,
        trust_option: str = "trust_schema_ids=true",
        max_chars: float = float("inf"),
    ) -> None:
        self._topic, self._catalog, self._calls = topic, catalog, calls
        self._is_ascii, self._is_lenient, self._chars_left = is_ascii, is_lenient, max_chars
        self._trusts_ids, self._trust_option = trusts_ids, trust_option
        self._failure: str | None = None
        self._subjects: dict[tuple[int, Field], list[str]] = {}

    async def decode(self, messages: Sequence[Message]) -> list[DecodedMessage]:
        keys, values = await self._decode(messages, "key"), await self._decode(messages, "value")
        joined = (DecodedMessage(m, keys.get(n), values.get(n)) for n, m in enumerate(messages))
        return await paced(list_in_steps(joined))

    async def with_key(
        self, messages: Sequence[Message], readings: Sequence[str]
    ) -> tuple[set[int], list[str]]:
        """The positions of the messages whose decoded key is one of these JSON texts, and the error
        of each key that could not be compared."""
        outcomes = await self._apply(json_records.equal_to, readings, messages, "key")
        errors = [str(each) for _, each in outcomes.values() if isinstance(each, Exception)]
        return {position for position, (_, each) in outcomes.items() if each is True}, errors

    async def compare_values(
        self, messages: Sequence[Message], wanted: json_search.WantedJson
    ) -> dict[int, bool | Exception]:
        """Whether each value that names a schema matches, or why it is unknown, by position."""
        outcomes = await self._apply(json_search.matching, wanted, messages, "value")
        return {position: each for position, (_, each) in outcomes.items()}

    async def _decode(self, messages: Sequence[Message], field: Field) -> dict[int, Decoded]:
        outcomes = await self._apply(json_records.to_json, self._is_ascii, messages, field)
        return {
            position: Decoded(schema_id, outcome)
            if isinstance(outcome, str)
            else Decoded(schema_id, error=str(outcome))
            for position, (schema_id, outcome) in outcomes.items()
        }

    async def _apply(
        self,
        function: Callable[..., list[Any]],
        option: object,
        messages: Sequence[Message],
        field: Field,
    ) -> dict[int, tuple[SchemaId, Any]]:
        """The result or the error for each message whose field names a schema, by position."""
        outcomes: dict[int, tuple[SchemaId, Any]] = {}
        for count, (schema_id, group) in enumerate((await _by_schema(messages, field)).items()):
            try:
                if count >= MAX_SCHEMAS_AT_ONCE and self._is_lenient:
                    raise _UndecodableError("these records name too many schemas; ask for fewer")
                results = await self._apply_schema(function, option, schema_id, group, field)
            except _UndecodableError as error:
                results = [error] * len(group)
            outcomes |= {f.position: (schema_id, r) for f, r in zip(group, results, strict=True)}
        return outcomes

    async def _apply_schema(
        self,
        function: Callable[..., list[Any]],
        option: object,
        schema_id: SchemaId,
        group: list[_Framed],
        field: Field,
    ) -> list[Any]:
        if self._failure:
            raise _UndecodableError(self._failure)
        try:
            source = await self._catalog.source_of(schema_id, f"{self._topic}-{field}")
            if source is None:
                raise _UndecodableError(f"the registry has no schema {schema_id}")
            doubts = {} if self._trusts_ids else await self._doubts(schema_id, group, field)
            payloads = [each.payload for each in group if each.position not in doubts]
            results = iter(await self._run(function, option, schema_id, source, payloads))
            return [doubts.get(each.position) or next(results) for each in group]
        except InvalidSchemaError as error:
            raise _UndecodableError(f"schema {schema_id} cannot be used: {error}") from None
        except (KbrokerError, WorkersBusyError) as error:
            if isinstance(error, RegistryClientError) and error.status == 403:
                raise _UndecodableError(f"this user may not read schema {schema_id}") from None
            if not self._is_lenient:
                raise KbrokerError(str(error)) from None
            if isinstance(error, RegistryClientError):  # Each further try could wait as long.
                self._failure = str(error)
            raise _UndecodableError(str(error)) from None

    async def _run(
        self,
        function: Callable[..., list[Any]],
        option: object,
        schema_id: SchemaId,
        source: SchemaSource,
        payloads: list[bytes],
    ) -> list[Any]:
        results: list[Any] = []
        async for batch in self._calls.batches(function, source, payloads, len, option):
            for each in batch:
                if isinstance(each, Exception):
                    each = _UndecodableError(f"schema {schema_id} does not decode it: {each}")
                self._chars_left -= len(each) if isinstance(each, str) else 0
                results.append(each)
            if self._chars_left < 0:
                self._failure = "the decoded records are too large together; ask for fewer"
                return results + [_UndecodableError(self._failure)] * (len(payloads) - len(results))
        return results

    async def _doubts(
        self, schema_id: SchemaId, group: list[_Framed], field: Field
    ) -> dict[int, Exception]:
        """A 64-bit integer below 2**56 starts as an id does, and its last three bytes may well
        decode. So may a longer binary key. The schema's subjects tell such data from a record."""
        prefixed = [each for each in group if each.has_prefix]
        short = [each for each in prefixed if len(each.payload) == _INTEGER_BYTES - ID_PREFIX_BYTES]
        if not isinstance(schema_id, int) or not (prefixed if field == "key" else short):
            return {}
        own = f"{self._topic}-{field}"
        if own not in (subjects := self._subjects.get((schema_id, field), [])):
            subjects = list(map(without_context, await self._catalog.subjects_of(schema_id, own)))
            if len(self._subjects) >= _MAX_REMEMBERED_SUBJECTS:
                self._subjects.clear()
            self._subjects[schema_id, field] = subjects
        if any(may_be_subject_of(self._topic, field, each) for each in subjects):
            return {}
        is_for_values = subjects and all(each.endswith("-value") for each in subjects)
        error = _UndecodableError(
            f"it may be plain binary data, as schema {schema_id} is not of subject {own!r}; "
            f"to decode it all the same, give {self._trust_option}"
        )
        return {
            each.position: error
            for each in (prefixed if field == "key" and is_for_values else short)
        }


async def _by_schema(messages: Sequence[Message], field: Field) -> dict[SchemaId, list[_Framed]]:
    groups: dict[SchemaId, list[_Framed]] = {}
    pacer, header_name = Pacer(), ID_HEADERS[field]
    for position, message in enumerate(messages):
        data = message.key if field == "key" else message.value
        header = next((v for name, v in reversed(message.headers) if name == header_name), None)
        if data is not None and (found := split_frame(data, header)):
            schema_id, payload = found
            if not isinstance(schema_id, int) or schema_id > 0:
                groups.setdefault(schema_id, []).append(_Framed(position, payload, header is None))
        await pacer.breathe()
    return groups
