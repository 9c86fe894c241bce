"""The HTTP route that reads and finds records, with its OpenAPI description."""

import base64
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from kbroker.client import search
from kbroker.client.consumer import Message
from kbroker.client.search_requests import MalformedName
from kbroker.config import times
from kbroker.errors import KbrokerError
from kbroker.extensions.http.json_text import JsonText
from kbroker.extensions.http.openapi import RECORD_HEADER, SCHEMA_FIELDS, SIZE_FIELDS
from kbroker.extensions.http.record_schemas import new_calls
from kbroker.extensions.http.request_context import RequestContext, flag
from kbroker.extensions.http.schemas import (
    FLAG,
    NUMBER,
    TEXT,
    list_of,
    map_of,
    object_of,
    operation,
    or_null,
)
from kbroker.extensions.search.http_inputs import record_filter, search_query
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import paced
from kbroker.views import record_json

if TYPE_CHECKING:
    from kbroker.client.schema_catalog import SchemaCatalog
    from kbroker.views.record_decoder import RecordDecoder

_PATH = "/v1/topics/{topic}/records"
_MAX_DECODED_CHARS = 32 * 1024 * 1024
_RECORD = object_of(
    " ".join(["key key_base64 value value_base64 header_list", *SCHEMA_FIELDS]),
    topic=TEXT,
    partition=NUMBER,
    offset=NUMBER,
    timestamp=NUMBER,
    key=or_null(TEXT),
    key_base64=TEXT,
    value=or_null(TEXT),
    value_base64=TEXT,
    headers=map_of(or_null(TEXT)),
    header_list=list_of(RECORD_HEADER),
    **SIZE_FIELDS,
    **SCHEMA_FIELDS,
)


def _meaning(schema: dict[str, Any], description: str) -> dict[str, Any]:
    return schema | {"description": description}


_PAGE = object_of(
    records=_meaning(list_of(_RECORD), "Oldest first, in either direction."),
    cursor=_meaning(TEXT, "For the records after these."),
    previous=_meaning(or_null(TEXT), "The cursor for those before them. Null at the start."),
    finished=_meaning(FLAG, "No offset is left to search in this request's direction."),
    remaining=_meaning(NUMBER, "The offsets after `cursor`."),
    remaining_before=_meaning(or_null(NUMBER), "Those before `previous`. Null going forward."),
    skipped=_meaning(NUMBER, "With `newest` and a cursor, the offsets that were passed over."),
    scanned=_meaning(NUMBER, "The records that were read without an index."),
    unreadable=_meaning(NUMBER, "The malformed batches that were passed over."),
    undecoded=_meaning(NUMBER, "The keys and values that could not be decoded to compare them."),
    undecoded_cause=_meaning(or_null(TEXT), "Why, for one of them."),
)
PATHS = {
    _PATH: {
        "get": operation(
            "Read or find committed records. Until `finished`, go on with `cursor`, or backward "
            "with `previous`.",
            _PAGE,
            key=(TEXT, "Only records with this key, as stored or as its subject decodes it."),
            key_base64=(TEXT, "Only records with this binary key."),
            key_hex=(TEXT, "The same, in hex."),
            value=(TEXT, "Only records with this text in their value, as stored or decoded."),
            value_hex=(TEXT, "Only records with these bytes in their value."),
            header=(list_of(TEXT), "Only records with this header: NAME or NAME=VALUE."),
            field=(list_of(TEXT), "Only values whose JSON has this field, such as `user.id=7`."),
            tag=(TEXT, "Only records whose `tag` header is one of these, such as `a,b`."),
            from_=(TEXT, f"From this time on: {times.TIME_FORMS}."),
            to=(TEXT, "Up to, and not including, this time."),
            partition=(NUMBER, "Only this partition."),
            offset=(NUMBER, "From this offset on."),
            id=(TEXT, "One record, as PARTITION:OFFSET."),
            cursor=(TEXT, "A reply's `cursor` or `previous`. Give the same filters and partition."),
            newest=(FLAG, "Search backward from the end; with a `cursor`, only as far as that."),
            limit=(NUMBER, "100 unless given; at most 10000."),
            scan=(NUMBER, "The most records to go through without an index; 1000000."),
            trust_schema_ids=(FLAG, "Also decode what could be a 64-bit integer or a binary key."),
        )
    }
}


async def read(context: RequestContext) -> object:
    topic, query, wanted = context.named("topic"), search_query(context), record_filter(context)
    trusts_ids = bool(context.parameter("trust_schema_ids", flag))
    decoder, matcher = None, None
    if catalog := context.new_catalog(context.authorizer):
        decoder = _new_decoder(context, catalog, trusts_ids)
        if (key := context.parameter("key", str)) and await _has_key_subject(catalog, topic):
            wanted = wanted._replace(decoded_key=key)
    if not wanted.is_empty:
        from kbroker.views.record_matcher import RecordMatcher

        matcher = RecordMatcher(wanted, new_calls(context.threads), decoder)
        query = matcher.narrow(query)
    found = await search.find(context.cluster, topic, query)
    return {
        "records": await _records(context, found.messages, decoder),
        "cursor": str(found.cursor),
        "previous": str(found.previous) if found.previous else None,
        "finished": found.is_finished,
        "remaining": found.remaining,
        "remaining_before": found.remaining_before,
        "skipped": found.skipped,
        "scanned": found.scanned,
        "unreadable": found.unreadable,
        "undecoded": matcher.undecoded.total() if matcher else 0,
        "undecoded_cause": matcher.cause if matcher else None,
    }


def _new_decoder(
    context: RequestContext, catalog: "SchemaCatalog", trusts_ids: bool
) -> "RecordDecoder":
    from kbroker.views.record_decoder import RecordDecoder

    return RecordDecoder(
        context.named("topic"),
        catalog,
        new_calls(context.threads),
        is_lenient=True,
        trusts_ids=trusts_ids,
        max_chars=_MAX_DECODED_CHARS,
    )


async def _has_key_subject(catalog: "SchemaCatalog", topic: str) -> bool:
    from kbroker.schemas.schema import InvalidSchemaError

    with suppress(KbrokerError, InvalidSchemaError):  # A read never fails because of the registry.
        return await catalog.version(f"{topic}-key", None) is not None
    return False


async def _records(
    context: RequestContext, messages: list[Message], decoder: "RecordDecoder | None"
) -> list[Any]:
    if not decoder:
        return await paced(list_in_steps(map(_as_json, messages)), context.threads)
    decoded = await decoder.decode(messages)
    texts = (JsonText(each.to_json(_as_json(each.message))) for each in decoded)
    return await paced(list_in_steps(texts, 64), context.threads)


def _as_json(message: Message) -> dict[str, Any]:
    """Headers as they are posted, and as a list too where an object cannot hold them."""
    content = record_json.as_json(message)
    for field, data in ("key", message.key), ("value", message.value):
        content[f"{field}_size"] = None if data is None else len(data)
    listed = content["headers"]
    content["headers"] = {each["key"]: each["value"] for each in listed if "value" in each}
    needs_list = len(content["headers"]) != len(listed)
    for (name, _), each in zip(message.headers, listed, strict=True):
        if isinstance(name, MalformedName):
            each["key_base64"] = base64.b64encode(name.stored).decode()
        # JavaScript moves names that are numbers to the front of an object.
        needs_list |= "key_base64" in each or name.isdigit()
    return content | {"header_list": listed} if needs_list else content


ROUTES = {("GET", _PATH): read}
