"""Hands records to a `SchemaRunner` in batches, so that a costly record fails alone."""

from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from typing import Any, TypeVar

from kbroker.schemas.schema import InvalidRecordError, SchemaSource, TooCostlyError
from kbroker.schemas.workers import SchemaRunner

T = TypeVar("T")

_MAX_BATCH_RECORDS = 500
_MAX_BATCH_BYTES = 128 * 1024


class SchemaCalls:
    def __init__(self, run: SchemaRunner, max_overruns: float = float("inf")) -> None:
        """After `max_overruns` calls that reach a worker's bounds, the rest fail untried."""
        self._run, self._overruns_left = run, max_overruns

    async def batches(
        self,
        function: Callable[..., list[Any]],
        source: SchemaSource | None,
        items: Sequence[T],
        size_of: Callable[[T], int],
        option: object,
    ) -> AsyncGenerator[list[Any], None]:
        """Yields the results of `function(source, items, option)` in order. An item's result may be
        an `InvalidRecordError`. Raises `InvalidSchemaError` and `WorkersBusyError`."""
        await self._call(function, source, [], option)  # A costly schema is not a record's fault.
        for batch in _batches(items, size_of):
            try:
                yield await self._call(function, source, batch, option)
            except TooCostlyError:
                for each in batch:
                    yield await self._call(function, source, [each], option)

    async def _call(
        self,
        function: Callable[..., list[Any]],
        source: SchemaSource | None,
        items: list[T],
        option: object,
    ) -> list[Any]:
        if self._overruns_left <= 0:
            return [InvalidRecordError("it was not tried, as others took too long")] * len(items)
        try:
            return await self._run(function, source, items, option)
        except TooCostlyError:
            self._overruns_left -= 1
            if len(items) != 1:
                raise
            return [InvalidRecordError("it takes too much time or memory, or is nested too deeply")]


def _batches(items: Sequence[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for item in items:
        size += size_of(item)
        if batch and (size > _MAX_BATCH_BYTES or len(batch) == _MAX_BATCH_RECORDS):
            yield batch
            batch, size = [], size_of(item)
        batch.append(item)
    if batch:
        yield batch
