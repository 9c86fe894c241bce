"""Encodes JSON by a version of a subject."""

import json
from collections.abc import Sequence
from contextlib import aclosing
from typing import NamedTuple

from kbroker.client.schema_registry import SubjectVersion
from kbroker.errors import ConfigError, KbrokerError
from kbroker.protocol.records import Record
from kbroker.schemas import json_records
from kbroker.schemas.framing import frame
from kbroker.schemas.schema import InvalidSchemaError, SchemaType, WorkersBusyError
from kbroker.views.record_decoder import ID_HEADERS, Field
from kbroker.views.schema_calls import SchemaCalls

# The JSON texts that a key or value may stand for, best first. With none, it stays as it is.
Readings = Sequence[str]


class FieldEncoder(NamedTuple):
    field: Field
    schema: SubjectVersion
    message_name: str | None
    calls: SchemaCalls

    async def encode(
        self, records: Sequence[Record], readings: Sequence[Readings]
    ) -> tuple[list[Record], str | None]:
        """Returns the records before the first misfit, and its error. Raises `KbrokerError`."""
        subject, version, schema_id, source = self.schema
        title = f"version {version} of subject {subject!r}"
        if self.message_name is not None and source.type is not SchemaType.PROTOBUF:
            raise ConfigError(f"{title} is not Protobuf, so it has no message to name")
        encoded = list(records)
        positions = iter([n for n, each in enumerate(readings) if each])
        wanted = [each for each in readings if each]
        batches = self.calls.batches(
            json_records.from_json, source, wanted, lambda each: len(each[0]), self.message_name
        )
        try:
            async with aclosing(batches):
                async for batch in batches:
                    for payload, n in zip(batch, positions, strict=False):
                        if not isinstance(payload, bytes):
                            return encoded[:n], f"the {self.field} does not fit {title}: {payload}"
                        encoded[n] = self._with_data(encoded[n], frame(schema_id, payload))
        except (InvalidSchemaError, WorkersBusyError) as error:
            raise KbrokerError(f"{title} cannot be used: {error}") from None
        return encoded, None

    def _with_data(self, record: Record, data: bytes) -> Record:
        """An id header would overrule the new prefix."""
        outdated = ID_HEADERS[self.field].encode()
        record = record._replace(headers=[each for each in record.headers if each[0] != outdated])
        return record._replace(key=data) if self.field == "key" else record._replace(value=data)


def typed_readings(text: str) -> Readings:
    """A key that a person types is JSON, or else a string without its quotes."""
    try:
        json.loads(text, parse_constant=int)  # NaN is not JSON, and `int` refuses it.
    except (ValueError, RecursionError):
        return [json.dumps(text)]
    return [text, json.dumps(text)]


def missing(subject: str, version: int | None) -> str:
    what = "" if version is None else f"version {version} of "
    return f"the schema registry has no {what}subject {subject!r}"
