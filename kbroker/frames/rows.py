"""Decodes a selection's records into rows, with the decoder that a table uses."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple, TypeVar

import pyarrow as pa

from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.columns.decoder import Decoded, RecordDecoder
from kbroker.columns.key_identity import KeyIdentities
from kbroker.columns.raw import KAFKA_FIELD, REJECTED_SCHEMA, kafka_column
from kbroker.frames.growing_columns import GrowingColumns
from kbroker.frames.last_values import IDENTITY, last_values
from kbroker.frames.topic_reader import TopicReader

T = TypeVar("T")

MAX_THREADS = 4
_NO_KEY = "the record has no key, and the last value of each key was asked for"
_BY_PLACE = [((KAFKA_FIELD.name, name), "ascending") for name in ("partition", "offset")]


class Chunk(NamedTuple):
    rows: pa.RecordBatch  # In the columns that were known by then.
    rejected: pa.RecordBatch


class _Guess(NamedTuple):
    raw: pa.RecordBatch
    columns: pa.Schema
    decoded: Future[Decoded]


class _ReadAgainError(Exception):
    pass


class RowReader:
    def __init__(
        self, records: TopicReader, registry: SchemaRegistryClient | None, folder: str | None = None
    ) -> None:
        """`folder` takes the temporary files."""
        self._records = records
        self._decoder = RecordDecoder(registry)
        self._keys = KeyIdentities(registry, records.selection.topic, are_primary_keys=False)
        self._folder = folder
        self._columns = GrowingColumns()
        # Arrow parses JSON without the GIL. Records with a schema are decoded with it.
        self._threads = 1 if registry else min(pa.cpu_count(), MAX_THREADS)

    @property
    def columns(self) -> pa.Schema:
        return self._columns.schema

    def read(self, use: Callable[[Iterable[Chunk]], T]) -> T:
        """`use` takes all chunks, and then conforms their rows to `columns`.

        If a nested column came late, earlier rows may have null for an empty array or object. Then
        `use` is broken off at the last chunk, and starts again on a read with the final columns.
        """
        with suppress(_ReadAgainError), closing(self._chunks(evolve=True)) as chunks:
            return use(chunks)
        with closing(self._chunks(evolve=False)) as chunks:
            return use(chunks)

    def _chunks(self, *, evolve: bool) -> Generator[Chunk, None, None]:
        """Threads decode the next chunks on the guess that the columns stay as they are."""
        with ExitStack() as stack:
            raws = stack.enter_context(closing(self._records.chunks()))
            if self._records.selection.last_per_key:
                keyed = (raw.append_column(IDENTITY, self._keys.of(raw["key"])) for raw in raws)
                raws = stack.enter_context(closing(last_values(keyed, self._folder)))
            pool = ThreadPoolExecutor(self._threads, "kbroker-decode")
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            guesses = deque[_Guess]()
            for raw in raws:
                decoded = pool.submit(self._decode, raw, self.columns, evolve)
                guesses.append(_Guess(raw, self.columns, decoded))
                if len(guesses) >= self._threads or not self.columns.names:
                    yield self._settle(guesses.popleft(), evolve)
            while guesses:
                yield self._settle(guesses.popleft(), evolve)
        if evolve and self._columns.may_have_lost_empties:
            raise _ReadAgainError

    def _settle(self, guess: _Guess, evolve: bool) -> Chunk:
        if guess.columns.equals(self.columns):
            decoded = guess.decoded.result()
        else:
            decoded = self._decode(guess.raw, self.columns, evolve)
        if not (allowed := self._columns.allowed(decoded.columns)).equals(decoded.columns):
            decoded = self._decode(guess.raw, allowed, False)
        self._columns.grow(decoded)
        return Chunk(decoded.rows, decoded.rejected)

    def _decode(self, raw: pa.RecordBatch, columns: pa.Schema, evolve: bool) -> Decoded:
        if not (self._records.selection.last_per_key and raw[IDENTITY].null_count):
            return self._decoder.decode(raw, columns, evolve=evolve)
        decoded = self._decoder.decode(raw.filter(raw[IDENTITY].is_valid()), columns, evolve=evolve)
        keyless = raw.filter(raw[IDENTITY].is_null())
        parts = [kafka_column(keyless), keyless["value"], pa.repeat(_NO_KEY, len(keyless))]
        both = [decoded.rejected, pa.record_batch(parts, schema=REJECTED_SCHEMA)]
        return decoded._replace(rejected=pa.concat_batches(both).sort_by(_BY_PLACE))


def first_rejection(rejected: pa.RecordBatch | pa.Table) -> str:
    """Names the first record, and says why it does not fit."""
    place = rejected[KAFKA_FIELD.name][0]
    topic, partition, offset = (place[name].as_py() for name in ("topic", "partition", "offset"))
    return f"offset {offset} of {topic}-{partition}: {rejected['reason'][0].as_py()}"
