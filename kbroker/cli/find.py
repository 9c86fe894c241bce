"""`kbroker find`: search a topic for records."""

import os
import sys

from kbroker.cli import record_text, schema_options
from kbroker.cli.output import counted, print_note
from kbroker.cli.run_client import Options, with_cluster
from kbroker.client import search
from kbroker.client.search_cursor import parse_cursor, parse_offsets, resolve_time
from kbroker.errors import ConfigError, KbrokerError
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.views.record_filter import RecordFilter, parse_fields, parse_headers, parse_hex


@with_cluster
async def find(cluster: ClusterClient, options: Options) -> None:
    try:
        query, wanted = _query(options), _filter(options)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    reader, matcher = schema_options.reader(options), None
    if reader:
        wanted = wanted._replace(decoded_key=await reader.key_to_decode())
    elif options.decoded_key is not None:
        raise ConfigError("--decoded-key needs --schema-registry")
    if not wanted.is_empty:
        from kbroker.views.record_matcher import RecordMatcher
        from kbroker.views.schema_calls import SchemaCalls

        calls = SchemaCalls(schema_options.runner())
        matcher = RecordMatcher(wanted, calls, reader.decoder if reader else None)
        query = matcher.narrow(query)
    found = await search.find(cluster, options.topic, query)
    show = record_text.to_json if options.json else record_text.long_line
    if reader:
        async for decoded in reader.read(found.messages):
            _print(show(decoded.message, decoded))
    else:
        for message in found.messages:
            _print(show(message))
    sys.stdout.flush()
    if matcher:
        for field, count in matcher.undecoded.items():
            print_note(f"{counted(count, field)} could not be decoded; for one, {matcher.cause}")
    _report(query, found)


def _query(options: Options) -> search.SearchQuery:
    if options.newest and options.id is not None:
        raise ValueError("--newest does not combine with --id")
    query = search.SearchQuery(
        key=None if options.key is None else os.fsencode(options.key),
        partitions=options.partition or (),
        id=None if options.id is None else parse_offsets(options.id),
        cursor=None if options.cursor is None else parse_cursor(options.cursor),
        limit=options.limit,
        scan=options.scan,
    )
    cursor = query.cursor or search.Cursor({})
    query.newest = options.newest and not cursor.is_backward  # So the same command can go on.
    if options.key_hex is not None:
        query.key = parse_hex(options.key_hex)
    if options.from_time is not None:
        query.from_ms = resolve_time(options.from_time, cursor.from_ms)
    if options.to_time is not None:
        query.to_ms = resolve_time(options.to_time, cursor.to_ms)
    return query


def _filter(options: Options) -> RecordFilter:
    is_text = options.value_hex is None
    part = os.fsencode(options.value or "") if is_text else parse_hex(options.value_hex)
    headers, fields = parse_headers(options.header or ()), parse_fields(options.field or ())
    return RecordFilter(part, is_text, headers, fields)


def _report(query: search.SearchQuery, found: search.SearchResult) -> None:
    if found.unreadable:
        print_note(f"passed over {counted(found.unreadable, 'malformed batch')}")
    if found.is_finished:
        if not found.messages:
            raise KbrokerError("no committed record matches")
        return
    if found.remaining_before is None:
        left, cursor = counted(found.remaining, "offset"), str(found.cursor)
    else:
        left, cursor = counted(found.remaining_before, "earlier offset"), str(found.previous)
    news = f"stopped with {left} to go; go on with --cursor {cursor}"
    if query.key is not None and found.scanned and len(found.messages) < query.limit:
        news += ", or set key.index.enable=true on the topic"
    if not found.messages:
        raise KbrokerError(f"no match so far: {news}")
    print_note(news)


def _print(line: str) -> None:
    sys.stdout.buffer.write(line.encode(sys.stdout.encoding, "backslashreplace") + b"\n")
