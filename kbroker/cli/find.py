"""`kbroker find`: search a topic for records."""

import os
import sys

from kbroker.cli import record_text, schema_options
from kbroker.cli.output import counted
from kbroker.cli.run_client import Options, with_cluster
from kbroker.client import search
from kbroker.config.times import epoch_ms
from kbroker.errors import ConfigError, KbrokerError
from kbroker.rpc.cluster_client import ClusterClient


@with_cluster
async def find(cluster: ClusterClient, options: Options) -> None:
    try:
        query = search.SearchQuery(
            key=None if options.key is None else os.fsencode(options.key),
            from_ms=options.from_time and epoch_ms(options.from_time),
            to_ms=options.to_time and epoch_ms(options.to_time),
            partitions=options.partition or (),
            id=None if options.id is None else search.parse_offsets(options.id),
            cursor=None if options.cursor is None else search.parse_offsets(options.cursor),
            limit=options.limit,
            scan=options.scan,
        )
    except ValueError as error:
        raise ConfigError(str(error)) from None
    reader = schema_options.reader(options)
    if not reader and options.decoded_key is not None:
        raise ConfigError("--decoded-key needs --schema-registry")
    if reader and (key := await reader.key_to_decode()) is not None:
        found, uses_index = await reader.find_by_key(cluster, query, key), False
    else:
        found, uses_index = await search.find(cluster, options.topic, query), True
    show = record_text.to_json if options.json else record_text.long_line
    if reader:
        async for decoded in reader.read(found.messages):
            _print(show(decoded.message, decoded))
    else:
        for message in found.messages:
            _print(show(message))
    sys.stdout.flush()
    if found.unreadable:
        print(
            f"kbroker: passed over {counted(found.unreadable, 'malformed batch')}", file=sys.stderr
        )
    if not found.remaining:
        if not found.messages:
            raise KbrokerError("no committed record matches")
        return
    is_scan = options.key is not None and found.scanned and len(found.messages) < options.limit
    news = (
        f"stopped with {counted(found.remaining, 'offset')} to go; "
        f"go on with --cursor {search.format_offsets(found.cursor)}"
    ) + ", or set key.index.enable=true on the topic" * bool(is_scan and uses_index)
    if not found.messages:
        raise KbrokerError(f"no match so far: {news}")
    print(f"kbroker: {news}", file=sys.stderr)


def _print(line: str) -> None:
    sys.stdout.buffer.write(line.encode(sys.stdout.encoding, "backslashreplace") + b"\n")
