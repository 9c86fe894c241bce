"""The parameters of the HTTP route that reads and finds records."""

import base64
from collections.abc import Callable, Sequence
from typing import TypeVar

from kbroker.client.search import Cursor, SearchQuery
from kbroker.client.search_cursor import parse_cursor, parse_offsets, resolve_time
from kbroker.config.value_types import split_list
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.record_routes import MAX_RECORDS
from kbroker.extensions.http.request_context import RequestInputs, flag, number
from kbroker.views.record_filter import RecordFilter, parse_fields, parse_headers, parse_hex

T = TypeVar("T")

_EXCLUSIVE = ("key", "key_hex"), ("key_base64", "key_hex"), ("value", "value_hex")


def search_query(inputs: RequestInputs) -> SearchQuery:
    given, query = inputs.parameter, SearchQuery()
    for names in _EXCLUSIVE:
        if all(inputs.request.query.get(name) for name in names):
            raise HttpError(400, f"{names[1]}: search by text or by hex, not both")
    query.key = (
        given("key", str.encode) or given("key_base64", _decoded) or given("key_hex", parse_hex)
    )
    query.tags = given("tag", split_list) or ()
    query.cursor = given("cursor", parse_cursor)
    cursor = query.cursor or Cursor({})
    query.from_ms = given("from", lambda text: resolve_time(text, cursor.from_ms))
    query.to_ms = given("to", lambda text: resolve_time(text, cursor.to_ms))
    partition = given("partition", number(0, 2**31 - 1))
    query.partitions = [] if partition is None else [partition]
    query.offset = given("offset", number(0, 2**62)) or 0
    query.id = given("id", parse_offsets)
    query.newest = bool(given("newest", flag))
    query.limit = given("limit", number(1, MAX_RECORDS)) or query.limit
    query.scan = given("scan", number(1, 2**62)) or query.scan
    if query.newest and query.id:
        raise HttpError(400, "id: it names one record, so it does not combine with the newest")
    return query


def record_filter(inputs: RequestInputs) -> RecordFilter:
    binary = inputs.parameter("value_hex", parse_hex)
    return RecordFilter(
        binary or inputs.parameter("value", str.encode) or b"",
        not binary,
        _repeated(inputs, "header", parse_headers),
        _repeated(inputs, "field", parse_fields),
    )


def _repeated(inputs: RequestInputs, name: str, parse: Callable[[Sequence[str]], T]) -> T:
    try:
        return parse([each for each in inputs.request.query.getall(name, ()) if each])
    except ValueError as error:
        raise HttpError(400, f"{name}: {error}") from None


def _decoded(text: str) -> bytes:
    return base64.b64decode(text, validate=True)
