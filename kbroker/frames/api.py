"""`kbroker.to_arrow`. It can be imported, and its help read, without pyarrow."""

import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.config.setting import as_text
from kbroker.errors import ConfigError
from kbroker.frames.extra import arrow_extra
from kbroker.frames.selection import select

if TYPE_CHECKING:
    import pyarrow as pa


def to_arrow(
    topic: str,
    bootstrap_servers: str | None = None,
    *,
    partitions: Iterable[int] | None = None,
    from_time: datetime | str | None = None,
    to_time: datetime | str | None = None,
    from_offset: int | Mapping[int, int] | None = None,
    to_offset: int | Mapping[int, int] | None = None,
    last_per_key: bool = False,
    rejected: Literal["raise", "skip", "return"] = "raise",
    schema_registry: str | Literal[False] | None = None,
    kafka_options: Mapping[str, object] | None = None,
) -> "pa.Table":
    """Reads the topic's committed records, up to its present end, into a `pyarrow.Table`.

    A record's fields are the columns, and the struct `_kafka` comes last. The rows are in the order
    of partitions and offsets. A range includes its start and not its end. A time may be text such
    as "2h", and an offset may be given for each partition. `last_per_key` keeps the last value of
    each key, unless that is a tombstone.

    A record that does not fit raises `KbrokerError`. With `rejected="skip"` it is left out. With
    `rejected="return"` the result is a pair of tables: the rows, and the rejected records.

    `bootstrap_servers` defaults to $KBROKER_BOOTSTRAP, and `schema_registry` to
    $KBROKER_SCHEMA_REGISTRY. `kafka_options` are client properties, for TLS and SASL.
    """
    with arrow_extra("kbroker.to_arrow"):
        from kbroker.frames.in_memory import read_table
        from kbroker.frames.rows import RowReader
        from kbroker.frames.topic_reader import TopicReader

    if rejected not in ("raise", "skip", "return"):
        raise ConfigError(f"rejected must be 'raise', 'skip' or 'return', not {rejected!r}")
    times, offsets = (from_time, to_time), (from_offset, to_offset)
    selection = select(topic, partitions, times, offsets, last_per_key)
    settings = {k.removeprefix("kafka."): as_text(v) for k, v in (kafka_options or {}).items()}
    if bootstrap_servers is None:
        given = settings.get("bootstrap.servers") or os.environ.get("KBROKER_BOOTSTRAP")
        bootstrap_servers = given or "localhost:9092"
    if schema_registry is None:
        schema_registry = os.environ.get("KBROKER_SCHEMA_REGISTRY")
    registry = SchemaRegistryClient(schema_registry, settings) if schema_registry else None
    reader = RowReader(TopicReader(selection, bootstrap_servers, settings), registry)
    rows, misfits = read_table(reader, rejected)
    return (rows, misfits) if rejected == "return" else rows
