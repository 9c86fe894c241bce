"""Decodes a selection's records into rows, with the decoder that a table uses."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import NamedTuple, TypeVar

import pyarrow as pa

from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.columns.decoder import RecordDecoder
from kbroker.columns.evolution import MisfitError
from kbroker.columns.raw import KAFKA_FIELD, REJECTED_SCHEMA, kafka_column
from kbroker.frames.last_values import last_values
from kbroker.frames.topic_reader import TopicReader

T = TypeVar("T")

_NO_KEY = "it has no key, so it is no key's last value"
_BY_PLACE = [((KAFKA_FIELD.name, name), "ascending") for name in ("partition", "offset")]


class Chunk(NamedTuple):
    rows: pa.RecordBatch  # In the columns that were known by then.
    rejected: pa.RecordBatch


class RowReader:
    def __init__(
        self, records: TopicReader, registry: SchemaRegistryClient | None, folder: str | None = None
    ) -> None:
        """`folder` takes the temporary files."""
        self.columns = pa.schema([])  # They grow as chunks are read.
        self._records = records
        self._decoder = RecordDecoder(registry)
        self._folder = folder

    def read(self, use: Callable[[Iterable[Chunk]], T]) -> T:
        """`use` takes all chunks, and then conforms their rows to `columns`.

        That fails if a column of integers became one of doubles after a row with an integer that no
        double holds. Its record's bytes are gone by then, so the topic is read once more with the
        final columns, which rejects that record.
        """
        try:
            with closing(self._chunks(evolve=True)) as chunks:
                return use(chunks)
        except MisfitError:
            with closing(self._chunks(evolve=False)) as chunks:
                return use(chunks)

    def _chunks(self, *, evolve: bool) -> Generator[Chunk, None, None]:
        with closing(self._records.chunks()) as fetched:
            if self._records.selection.last_per_key:
                for raw in last_values(fetched, self._folder):
                    yield self._decode_keyed(raw, evolve)
            else:
                for raw in fetched:
                    yield self._decode(raw, evolve)

    def _decode(self, raw: pa.RecordBatch, evolve: bool) -> Chunk:
        decoded = self._decoder.decode(raw, self.columns, evolve=evolve)
        self.columns = decoded.columns
        return Chunk(decoded.rows, decoded.rejected)

    def _decode_keyed(self, raw: pa.RecordBatch, evolve: bool) -> Chunk:
        if not raw["key"].null_count:
            return self._decode(raw, evolve)
        rows, rejected = self._decode(raw.filter(raw["key"].is_valid()), evolve)
        keyless = raw.filter(raw["key"].is_null())
        parts = [kafka_column(keyless), keyless["value"], pa.repeat(_NO_KEY, len(keyless))]
        rejected = pa.concat_batches([rejected, pa.record_batch(parts, schema=REJECTED_SCHEMA)])
        return Chunk(rows, rejected.sort_by(_BY_PLACE))


def first_rejection(rejected: pa.RecordBatch | pa.Table) -> str:
    """Names the first record, and says why it does not fit."""
    place = rejected[KAFKA_FIELD.name][0]
    topic, partition, offset = (place[name].as_py() for name in ("topic", "partition", "offset"))
    return f"offset {offset} of {topic}-{partition}: {rejected['reason'][0].as_py()}"
