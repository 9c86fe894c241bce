"""Encodes posted records by the subjects that their request names."""

from typing import Any

from kbroker.client.registry_connection import RegistryClientError
from kbroker.errors import ConfigError, KbrokerError
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.record_schemas import new_calls
from kbroker.extensions.http.request_context import RequestContext, fields_of
from kbroker.protocol.records import Record
from kbroker.schemas.schema import InvalidSchemaError
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import paced
from kbroker.views import exact_json
from kbroker.views.record_decoder import Field
from kbroker.views.record_encoder import FieldEncoder, Readings, missing


async def encode(
    context: RequestContext, body: dict[str, Any], field: Field, records: list[Record]
) -> list[Record]:
    """`records` are those of the body, before this field is encoded."""
    encoder = await _encoder(context, field, body[f"{field}_schema"])
    each_readings = (_readings(field, *pair) for pair in enumerate(body["records"]))
    readings = await paced(list_in_steps(each_readings, 16))
    try:
        encoded, misfit = await encoder.encode(records, readings)
    except KbrokerError as error:
        raise HttpError(400 if isinstance(error, ConfigError) else 503, str(error)) from None
    if misfit:
        raise HttpError(400, f"record {len(encoded)}: {misfit}")
    return encoded


async def _encoder(context: RequestContext, field: Field, given: object) -> FieldEncoder:
    choice = fields_of(given, f"{field}_schema", subject=str, version=int, message=str)
    subject = choice.get("subject", f"{context.named('topic')}-{field}")
    version, catalog = choice.get("version"), context.new_catalog(context.authorizer)
    try:
        schema = await catalog.version(subject, version) if catalog else None
    except InvalidSchemaError as error:
        raise HttpError(400, f"subject {subject!r} cannot be used: {error}") from None
    except RegistryClientError as error:
        status = {403: 403, 422: 400}.get(error.status, 503)
        raise HttpError(status, str(error)) from None
    if schema is None:
        raise HttpError(404, missing(subject, version))
    return FieldEncoder(field, schema, choice.get("message"), new_calls(context.threads))


def _readings(field: Field, position: int, content: dict[str, Any]) -> Readings:
    if (decoded := f"{field}_decoded") in content:
        return [exact_json.dumps(content[decoded])]
    if content.get(f"{field}_base64") is not None:
        raise HttpError(400, f"record {position}: {field}_schema encodes JSON, not {field}_base64")
    return () if content.get(field) is None else [exact_json.dumps(content[field])]
