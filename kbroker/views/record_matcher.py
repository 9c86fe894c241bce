"""Picks the records that meet a `RecordFilter`. JSON is parsed only in the schema workers."""

from collections import Counter
from dataclasses import replace

from kbroker.client.consumer import Message
from kbroker.client.search import SearchQuery
from kbroker.rpc.errors import ClientError
from kbroker.schemas import json_search
from kbroker.schemas.framing import split_frame
from kbroker.schemas.json_search import WantedJson
from kbroker.schemas.schema import WorkersBusyError
from kbroker.system.bulk import contains_in_steps, filter_in_steps
from kbroker.system.steps import Steps, paced
from kbroker.views.record_decoder import Field, RecordDecoder
from kbroker.views.record_encoder import typed_readings
from kbroker.views.record_filter import RecordFilter
from kbroker.views.schema_calls import SchemaCalls

_RECORDS_AT_ONCE = 2000


class RecordMatcher:
    def __init__(
        self, wanted: RecordFilter, calls: SchemaCalls, decoder: RecordDecoder | None
    ) -> None:
        self._wanted, self._calls, self._decoder = wanted, calls, decoder
        self.undecoded: Counter[Field] = Counter()  # These may match, for all that is known.
        self.cause: str | None = None  # For one of them.

    def narrow(self, query: SearchQuery) -> SearchQuery:
        wanted = self._wanted
        return replace(
            query,
            # One key has many encodings: one for each version of its schema, with the id in a
            # prefix or a header, and in JSON with any spacing and order.
            key=query.key if wanted.decoded_key is None else None,
            select=self._select,
            header_parts=[
                part for name, value in wanted.headers for part in (name.encode(), value) if part
            ],
            value_part=wanted.value_part,
            passes_framed=wanted.is_text and self._decoder is not None,
        )

    async def _select(self, messages: list[Message]) -> list[Message]:
        matches = []
        for first in range(0, len(messages), _RECORDS_AT_ONCE):
            some = messages[first : first + _RECORDS_AT_ONCE]
            some = await paced(filter_in_steps(self._has_headers, some))
            matches += await self._by_value(await self._by_key(some))
        return matches

    def _has_headers(self, message: Message) -> bool:
        return all(
            any(name == wanted and data in (None, value) for name, value in message.headers)
            for wanted, data in self._wanted.headers
        )

    async def _by_key(self, messages: list[Message]) -> list[Message]:
        if (key := self._wanted.decoded_key) is None or not self._decoder:
            return messages
        equal, errors = await self._decoder.with_key(messages, typed_readings(key))
        for error in errors:
            self._note("key", error)
        plain = key.encode(errors="surrogateescape")
        return [each for n, each in enumerate(messages) if n in equal or each.key == plain]

    async def _by_value(self, messages: list[Message]) -> list[Message]:
        wanted = self._wanted
        if not (wanted.value_part or wanted.fields):
            return messages
        messages = [each for each in messages if each.value is not None]
        with_part = await paced(self._with_part(messages))
        outcomes: dict[int, bool | Exception] = {}
        if not wanted.fields:
            outcomes = dict.fromkeys(with_part, True)
        if self._decoder:
            candidates = range(len(messages)) if wanted.is_text else sorted(with_part)
            left = [n for n in candidates if n not in outcomes]
            part = wanted.value_part if wanted.is_text else b""
            decoded = await self._decoder.compare_values(
                [messages[n] for n in left], WantedJson(part, wanted.fields)
            )
            outcomes |= {left[position]: each for position, each in decoded.items()}
        plain = sorted(with_part - outcomes.keys())
        compared = await self._compare_plain([messages[n].value or b"" for n in plain])
        outcomes |= zip(plain, compared, strict=True)
        for each in outcomes.values():
            if isinstance(each, Exception):
                self._note("value", str(each))
        return [each for n, each in enumerate(messages) if outcomes.get(n) is True]

    def _with_part(self, messages: list[Message]) -> Steps[set[int]]:
        positions = set()
        for position, message in enumerate(messages):
            value = message.value or b""
            if (yield from contains_in_steps(value, self._wanted.value_part, 0, len(value))):
                positions.add(position)
            yield None
        return positions

    async def _compare_plain(self, values: list[bytes]) -> list[bool | Exception]:
        if not values:
            return []
        outcomes, wanted = [], WantedJson(fields=self._wanted.fields)
        try:
            async for batch in self._calls.batches(json_search.matching, None, values, len, wanted):
                outcomes += batch
        except WorkersBusyError as busy:
            error = ClientError(str(busy))
            error.is_retriable = True
            raise error from None
        if self._decoder:
            return outcomes
        unknown = LookupError("it seems to name a schema, and there is no registry to ask")
        pairs = zip(values, outcomes, strict=True)
        return [unknown if split_frame(value) else outcome for value, outcome in pairs]

    def _note(self, field: Field, cause: str) -> None:
        self.undecoded[field] += 1
        self.cause = self.cause or cause
