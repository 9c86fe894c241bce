"""Builds replies. A handler returns JSON values, or a response for anything else."""

import json
from collections.abc import Iterable

from aiohttp import web

from kbroker.extensions.registry import references
from kbroker.extensions.registry.api.call import Call
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.fields import Json
from kbroker.extensions.registry.media_types import V1_JSON
from kbroker.extensions.registry.versions import SchemaVersion
from kbroker.system.steps import Steps, paced

_ENCODER = json.JSONEncoder(separators=(",", ":"))


def json_reply(value: object) -> web.Response:
    return web.Response(body=encoded(value), content_type=V1_JSON)


def encoded(value: object) -> bytes:
    return _ENCODER.encode(value).encode()


def text_reply(text: str) -> web.Response:
    return web.Response(body=text.encode(errors="replace"), content_type=V1_JSON)


async def list_reply(entries: Iterable[object]) -> web.Response:
    return web.Response(body=await paced(_encoded_list(entries)), content_type=V1_JSON)


def _encoded_list(entries: Iterable[object]) -> Steps[bytearray]:
    body = bytearray(b"[")
    for entry in entries:
        if len(body) > 1:
            body += b","
        body += encoded(entry)
        yield None
    body += b"]"
    return body


async def described(call: Call, version: SchemaVersion, fields: Json | None = None) -> Json:
    """A version's fields, or the given ones, in the request's `format` and `referenceFormat`."""
    fields = fields or version.fields()
    if not call.request.query_string:
        return fields
    if call.text("findTags"):
        raise no_schema_tags()
    if format_name := call.text("format"):
        fields["schema"] = await call.work.formatted(version.content, version.subject, format_name)
    if call.text("referenceFormat") == "qualified":
        for shown, held in zip(
            fields.get("references", ()), version.content.references, strict=True
        ):
            shown["subject"] = references.subject_of(held, version.subject)
    return fields


def no_schema_tags() -> RegistryError:
    return RegistryError(42205, "This registry does not read or edit the tags inside a schema")
