"""Encodes the input of `produce` by the schemas of its subjects."""

import argparse
import json
from collections.abc import Mapping, Sequence
from typing import Self

from kbroker.cli.output import print_note
from kbroker.client.schema_catalog import SchemaCatalog
from kbroker.errors import KbrokerError
from kbroker.protocol.records import Record
from kbroker.schemas import operations
from kbroker.schemas.framing import split_frame
from kbroker.schemas.schema import InvalidRecordError, InvalidSchemaError
from kbroker.schemas.workers import SchemaRunner
from kbroker.views.record_decoder import ID_HEADERS, Field
from kbroker.views.record_encoder import FieldEncoder, Readings, missing, typed_readings
from kbroker.views.record_json import field_texts
from kbroker.views.schema_calls import SchemaCalls

Placed = list[tuple[int | None, Record]]


class InputEncoder:
    def __init__(
        self,
        options: argparse.Namespace,
        chosen: Mapping[str, bool],
        encoders: list[FieldEncoder],
        run: SchemaRunner,
    ) -> None:
        self._options, self._chosen, self._encoders, self._run = options, chosen, encoders, run
        self._noted: set[Field] = set()

    @classmethod
    async def open(
        cls,
        options: argparse.Namespace,
        chosen: Mapping[str, bool],
        catalog: SchemaCatalog,
        run: SchemaRunner,
    ) -> Self | None:
        """`chosen` says whether a flag asks for the key, and for the value, to be encoded."""
        encoders, calls = [], SchemaCalls(run)
        wanted: list[tuple[Field, str | None, int | None, str | None]] = [
            ("key", options.key_subject, options.key_schema_version, options.key_message),
            ("value", options.subject, options.schema_version, options.message),
        ]
        for field, given, version, message in wanted:
            subject = f"{options.topic}-{field}" if given is None else given
            try:
                schema = await catalog.version(subject, version)
            except InvalidSchemaError as error:
                raise KbrokerError(f"subject {subject!r} cannot be used: {error}") from None
            if schema:
                encoders.append(FieldEncoder(field, schema, message, calls))
                await encoders[-1].encode([], [])  # Reports an unusable schema before any input.
            elif chosen[field]:
                raise KbrokerError(missing(subject, version))
            elif field == "value" and options.format != "records":
                if options.schema_registry and not encoders:
                    raise KbrokerError(
                        f"{missing(subject, None)}; register it, name another with --subject, or "
                        "leave out --schema-registry"
                    )
                print_note(f"{missing(subject, None)}, so values are written as they are")
        return cls(options, chosen, encoders, run) if encoders else None

    @property
    def encodes_lines(self) -> bool:
        """Whether each whole line is a value in JSON."""
        options = self._options
        is_whole = options.format in (None, "lines") and options.key_separator is None
        return is_whole and any(each.field == "value" for each in self._encoders)

    async def encode(self, placed: Placed, lines: list[bytes]) -> tuple[Placed, str | None]:
        """Returns the records before the first misfit, and its error. `lines` are their lines."""
        records, fault = [record for _, record in placed], None
        for encoder in self._encoders:
            readings = []
            for record, line in zip(records, lines, strict=False):
                try:
                    readings.append(self._readings(encoder, record, line))
                except UnicodeError:
                    fault = f"the {encoder.field} is not UTF-8, so it cannot be encoded as JSON"
                    break
            records, misfit = await encoder.encode(records[: len(readings)], readings)
            fault = misfit or fault
        return [(index, record) for (index, _), record in zip(placed, records, strict=False)], fault

    async def field_types(self, names: Sequence[str]) -> dict[str, set[str]]:
        """The JSON types that the value's schema takes for these fields."""
        for field, schema, message, _ in self._encoders:
            if field == "value":
                try:
                    return await self._run(operations.field_types, schema.source, names, message)
                except (InvalidRecordError, InvalidSchemaError) as error:
                    raise KbrokerError(
                        f"subject {schema.subject!r} cannot be used: {error}"
                    ) from None
        return {}

    async def encode_rows(self, records: list[Record]) -> tuple[list[Record], str | None]:
        """As `encode`, for rows of CSV. A key is a cell, so it is a string if that fits."""
        fault = None
        for encoder in self._encoders:
            if encoder.field == "key":
                keys = (each.key and each.key.decode() for each in records)
                readings = [[json.dumps(key), key] if key else [] for key in keys]
            else:
                readings = [[(each.value or b"").decode()] for each in records]
            records, misfit = await encoder.encode(records, readings)
            fault = misfit or fault
        return records, fault

    def _readings(self, encoder: FieldEncoder, record: Record, line: bytes) -> Readings:
        options, field = self._options, encoder.field
        if (data := record.key if field == "key" else record.value) is None:
            return ()
        if field == "key" and options.key_field is not None:
            return [field_texts(line.decode())[options.key_field]]
        if options.format == "records" and (field == "value" or options.key is None):
            given = field_texts(line.decode())
            if self._chosen[field] and f"{field}_decoded" in given:
                return [given[f"{field}_decoded"]]
            if given.get(f"{field}_base64", "null") == "null" and given[field][0] != '"':
                return [given[field]]
            if not self._chosen[field]:  # A copy keeps its bytes.
                self._note_if_plain(encoder, record, data)
                return ()
        return typed_readings(data.decode()) if field == "key" else [data.decode()]

    def _note_if_plain(self, encoder: FieldEncoder, record: Record, data: bytes) -> None:
        field = encoder.field
        header = dict(record.headers).get(ID_HEADERS[field].encode())
        if field not in self._noted and not split_frame(data, header):
            self._noted.add(field)
            flag = "--key-subject" if field == "key" else "--subject"
            print_note(
                f"a {field} without a schema is copied as it is; "
                f"to encode it, give {flag} {encoder.schema.subject}"
            )
