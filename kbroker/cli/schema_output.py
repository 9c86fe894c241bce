"""Decodes the records that `consume` and `find` print."""

import argparse
from collections.abc import AsyncIterator, Iterable
from itertools import islice

from kbroker.cli.output import print_note
from kbroker.client.consumer import Message
from kbroker.client.schema_catalog import SchemaCatalog
from kbroker.schemas.workers import SchemaRunner
from kbroker.views.record_decoder import DecodedMessage, RecordDecoder
from kbroker.views.schema_calls import SchemaCalls

_RECORDS_AT_ONCE = 500
_MAX_NOTES = 10


class SchemaReader:
    def __init__(self, options: argparse.Namespace, catalog: SchemaCatalog, run: SchemaRunner):
        self._options, self._catalog = options, catalog
        calls = SchemaCalls(run)
        self.decoder = RecordDecoder(
            options.topic,
            catalog,
            calls,
            is_ascii=options.json,
            trusts_ids=options.trust_schema_ids,
            trust_option="--trust-schema-ids",
        )
        # Plain `consume` shows no keys, so it needs none of their schemas.
        self._shows_keys = options.json or getattr(options, "long", True)
        self._noted: set[object] = set()

    async def read(self, messages: Iterable[Message]) -> AsyncIterator[DecodedMessage]:
        rest = iter(messages)
        while batch := list(islice(rest, _RECORDS_AT_ONCE)):
            if not self._shows_keys:
                batch = [each._replace(key=None) for each in batch]
            for each in await self.decoder.decode(batch):
                if not self._options.json:
                    self._note_errors(each)
                yield each

    async def key_to_decode(self) -> str | None:
        """The key that `find` must compare with decoded keys, if any."""
        options = self._options
        has_subject = options.key is not None and await self._catalog.version(
            f"{options.topic}-key", None
        )
        key: str | None = options.key if has_subject else options.decoded_key
        return key

    def _note_errors(self, decoded: DecodedMessage) -> None:
        for field, each in ("key", decoded.key), ("value", decoded.value):
            if not (each and each.error) or len(self._noted) >= _MAX_NOTES:
                continue
            if (field, each.schema_id) not in self._noted:
                self._noted.add((field, each.schema_id))
                place = f"{decoded.message.partition}:{decoded.message.offset}"
                print_note(f"the {field} at {place} is shown as bytes: {each.error}")
