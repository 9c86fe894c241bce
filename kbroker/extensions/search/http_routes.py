"""The HTTP route that reads and finds records, with its OpenAPI description."""

import base64
from typing import Any

from kbroker.client import search
from kbroker.client.consumer import Message
from kbroker.config import times
from kbroker.config.value_types import split_list
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.json_text import JsonText
from kbroker.extensions.http.openapi import RECORD_HEADER, SCHEMA_FIELDS
from kbroker.extensions.http.record_routes import MAX_RECORDS
from kbroker.extensions.http.record_schemas import new_calls
from kbroker.extensions.http.request_context import RequestContext, flag, number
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
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import paced
from kbroker.views import record_json

_PATH = "/v1/topics/{topic}/records"
_MAX_DECODED_CHARS = 32 * 1024 * 1024
_WITH_NEWEST = {"newest", "limit", "partition", "trust_schema_ids"}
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
    **SCHEMA_FIELDS,
)
PATHS = {
    _PATH: {
        "get": operation(
            "Read or find committed records. While `remaining` is above 0, go on with `cursor`.",
            object_of(
                records=list_of(_RECORD),
                cursor=TEXT,
                remaining=NUMBER,
                scanned=NUMBER,
                unreadable=NUMBER,
            ),
            key=(TEXT, "Only records with this key."),
            key_base64=(TEXT, "The same, for a key that is not text."),
            tag=(TEXT, "Only records whose `tag` header is one of these, such as `a,b`."),
            from_=(TEXT, f"From this time on: {times.TIME_FORMS}."),
            to=(TEXT, "Up to, and not including, this time."),
            partition=(NUMBER, "Only this partition."),
            offset=(NUMBER, "From this offset on."),
            id=(TEXT, "One record, as PARTITION:OFFSET."),
            cursor=(TEXT, "From an earlier reply. Give the same key, tag, times and partition."),
            newest=(FLAG, "The last records."),
            limit=(NUMBER, "100 unless given; at most 10000."),
            scan=(NUMBER, "The most records to go through without an index; 1000000."),
            trust_schema_ids=(FLAG, "Also decode what could be a 64-bit integer or a binary key."),
        )
    }
}


async def read(context: RequestContext) -> object:
    given, query = context.parameter, search.SearchQuery()
    query.key = given("key", str.encode) or given("key_base64", _decoded)
    query.tags = given("tag", split_list) or ()
    query.from_ms, query.to_ms = given("from", _time_ms), given("to", _time_ms)
    partition = given("partition", number(0, 2**31 - 1))
    query.partitions = [] if partition is None else [partition]
    query.offset = given("offset", number(0, 2**62)) or 0
    query.id = given("id", search.parse_offsets)
    query.cursor = given("cursor", search.parse_offsets)
    query.newest = bool(given("newest", flag))
    query.limit = given("limit", number(1, MAX_RECORDS)) or query.limit
    query.scan = given("scan", number(1, 2**62)) or query.scan
    trusts_ids = bool(given("trust_schema_ids", flag))
    if query.newest and context.request.query.keys() - _WITH_NEWEST:
        raise HttpError(400, "newest combines only with limit and partition")
    found = await search.find(context.cluster, context.named("topic"), query)
    return {
        "records": await _records(context, found.messages, trusts_ids),
        "cursor": search.format_offsets(found.cursor),
        "remaining": found.remaining,
        "scanned": found.scanned,
        "unreadable": found.unreadable,
    }


async def _records(context: RequestContext, messages: list[Message], trusts_ids: bool) -> list[Any]:
    if not messages or not (catalog := context.new_catalog(context.authorizer)):
        return await paced(list_in_steps(map(_as_json, messages)), context.threads)
    from kbroker.views.record_decoder import RecordDecoder

    topic, calls = context.named("topic"), new_calls(context.threads)
    decoder = RecordDecoder(
        topic, catalog, calls, is_lenient=True, trusts_ids=trusts_ids, max_chars=_MAX_DECODED_CHARS
    )
    decoded = await decoder.decode(messages)
    texts = (JsonText(each.to_json(_as_json(each.message))) for each in decoded)
    return await paced(list_in_steps(texts, 64), context.threads)


def _as_json(message: Message) -> dict[str, Any]:
    """Headers as they are posted, and as a list too where an object cannot hold them."""
    content = record_json.as_json(message)
    listed = content["headers"]
    content["headers"] = {each["key"]: each["value"] for each in listed if "value" in each}
    return content if len(content["headers"]) == len(listed) else content | {"header_list": listed}


def _time_ms(text: str) -> int:
    return times.epoch_ms(times.moment(text))


def _decoded(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


ROUTES = {("GET", _PATH): read}
