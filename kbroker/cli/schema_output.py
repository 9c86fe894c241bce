"""Decodes the records that `consume` and `find` print."""

import argparse
import os
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from itertools import islice

from kbroker.cli.output import counted, print_note
from kbroker.client import search
from kbroker.client.consumer import Message
from kbroker.client.schema_catalog import SchemaCatalog
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.schemas.workers import SchemaRunner
from kbroker.views.record_decoder import DecodedMessage, RecordDecoder
from kbroker.views.record_encoder import typed_readings
from kbroker.views.schema_calls import SchemaCalls

_RECORDS_AT_ONCE = 500
_PAGE_RECORDS = 10_000
_MAX_NOTES = 10


class SchemaReader:
    def __init__(self, options: argparse.Namespace, catalog: SchemaCatalog, run: SchemaRunner):
        self._options, self._catalog = options, catalog
        calls = SchemaCalls(run)
        self._decoder = RecordDecoder(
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
            for each in await self._decoder.decode(batch):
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

    async def find_by_key(
        self, cluster: ClusterClient, query: search.SearchQuery, key: str
    ) -> search.SearchResult:
        """Reads every record, since one key has many encodings: one for each version of its schema,
        with the id in a prefix or a header, and in JSON with any spacing and order."""
        readings, plain = typed_readings(key), os.fsencode(key)
        matches: list[Message] = []
        cursor, scanned, unreadable = query.cursor, 0, 0
        undecoded, cause = 0, ""
        while True:
            left = max(1, query.scan - scanned)
            page = replace(
                query, key=None, cursor=cursor, limit=min(left, _PAGE_RECORDS), scan=left
            )
            found = await search.find(cluster, self._options.topic, page)
            equal, errors = await self._decoder.with_key(found.messages, readings)
            undecoded, cause = undecoded + len(errors), errors[0] if errors else cause
            matches += [m for n, m in enumerate(found.messages) if n in equal or m.key == plain]
            # A leader also scans records that the page then has no room for.
            scanned += len(found.messages) or found.scanned
            cursor, remaining = found.cursor, found.remaining
            unreadable += found.unreadable
            while len(matches) > query.limit:
                left_out = matches.pop()
                remaining += cursor[left_out.partition] - left_out.offset
                cursor[left_out.partition] = left_out.offset
            if not remaining or len(matches) == query.limit or scanned >= query.scan:
                break
        if undecoded:
            print_note(f"{counted(undecoded, 'key')} could not be decoded; for one, {cause}")
        return search.SearchResult(matches, cursor, remaining, scanned, unreadable)

    def _note_errors(self, decoded: DecodedMessage) -> None:
        for field, each in ("key", decoded.key), ("value", decoded.value):
            if not (each and each.error) or len(self._noted) >= _MAX_NOTES:
                continue
            if (field, each.schema_id) not in self._noted:
                self._noted.add((field, each.schema_id))
                place = f"{decoded.message.partition}:{decoded.message.offset}"
                print_note(f"the {field} at {place} is shown as bytes: {each.error}")
