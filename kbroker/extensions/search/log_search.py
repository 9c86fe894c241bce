"""Looks for records in a leader's log: by its key index where there is one, and else by a scan."""

from itertools import islice

from kbroker.extensions.search.key_indexer import KeyIndexer
from kbroker.log.aborted_transactions import is_aborted
from kbroker.log.batch_bodies import open_batch
from kbroker.log.log import Log
from kbroker.protocol.batch import CONTROL, BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.find_records import (
    FindRecordsRequest,
    FoundHeader,
    FoundPartition,
    FoundRecord,
    SearchedPartition,
)
from kbroker.protocol.record_scanner import HeaderWatch, RecordScanner
from kbroker.protocol.records import TAG_HEADER, Record, current_record, max_size_of
from kbroker.replication.local_reads import batch_at
from kbroker.replication.partition import Partition
from kbroker.schemas.framing import GUID_MAGIC, ID_MAGIC, VALUE_ID_HEADER
from kbroker.system import seams
from kbroker.system.bulk import contains_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, begin, paced

MAX_SEARCH_S = 5
MAX_FOUND_BYTES = 4 * 1024 * 1024
MAX_FOUND_HEADERS = 100_000  # A record with more counts as unreadable.
_MAX_PREFILTERED_BYTES = 256 * 1024
_WORK_PER_RECORD = 16
_MAX_HEADER_PARTS = 32
_VALUE_ID_HEADER = VALUE_ID_HEADER.encode()
_HITS_AT_ONCE = 256
_OVERHEAD_BYTES = 100  # Of a record or a header, in memory.


def size_of(record: FoundRecord) -> int:
    parts = record.key, record.value, *(h.name + (h.value or b"") for h in record.headers)
    return sum(len(part or b"") for part in parts)


class LogSearch:
    """Serves one request. It yields to other work, so it seeks again after each pause."""

    def __init__(
        self, request: FindRecordsRequest, indexer: KeyIndexer, max_bytes: float = MAX_FOUND_BYTES
    ) -> None:
        self._request = request
        self._tags = frozenset(request.tags)
        self._header_parts = request.header_parts[:_MAX_HEADER_PARTS]
        self._wants_parts = bool(self._header_parts or request.value_part)
        # What the body of a batch with a match must hold.
        value_part = None if request.passes_framed else request.value_part
        self._in_body = [each for each in (request.key, value_part, *self._header_parts) if each]
        self._indexer = indexer
        self._pacer = Pacer()
        self._deadline_s = seams.monotonic() + MAX_SEARCH_S
        self._remaining_bytes = min(max_bytes, MAX_FOUND_BYTES)

    async def search_partition(
        self, partition: Partition, wanted: SearchedPartition
    ) -> FoundPartition:
        found = FoundPartition(partition.index, next_offset=wanted.offset)
        found.end_offset = min(wanted.end_offset, partition.last_stable_offset)
        while True:
            if partition.error:
                raise ApiError(partition.error)
            if partition.log.config.is_compacted:
                # During a pause, a record may have been replaced with one past the earlier end.
                found.end_offset = min(wanted.end_offset, partition.last_stable_offset)
            found.next_offset = max(found.next_offset, partition.log.start_offset)
            if found.next_offset >= found.end_offset or self._must_stop(found):
                return found
            try:
                log, offset = partition.log, found.next_offset
                if await paced(log.indexed_from(offset)) == offset and not partition.error:
                    await self._advance(partition.log, found)
            except OSError as error:
                raise partition.storage.fail_read(error) from None
            await self._pacer.breathe()

    def _must_stop(self, found: FoundPartition) -> bool:
        return (
            len(found.records) >= self._request.max_records
            or found.scanned >= self._request.max_scanned
            or self._remaining_bytes <= 0
            or seams.monotonic() > self._deadline_s
        )

    async def _advance(self, log: Log, found: FoundPartition) -> None:
        """Searches to the end of one segment, or until a pause."""
        segment, key = log.segment_with(found.next_offset), self._request.key
        index = self._indexer.index_of(log, segment)
        if key is not None and index and found.next_offset < index.end_offset:
            try:
                offsets = list(islice(index.batches_with(key, found.next_offset), _HITS_AT_ONCE))
            except OSError:
                self._indexer.discard(log)
                return
            covered_below = offsets[-1] + 1 if len(offsets) == _HITS_AT_ONCE else index.end_offset
            batches, weight = (batch_at(segment, offset) for offset in offsets), 0
        else:
            covered_below, weight = log.end_of(segment), 1
            scan = segment.checked_batches(segment.position_of(found.next_offset))
            batches = (each[1:] for each in scan)
        for header, batch in batches:
            if header.base_offset >= found.end_offset:
                break
            found.scanned += weight * header.record_count
            is_full = begin(self._search_batch(log, header, batch, found), log.files.disk.threads)
            has_paused = not isinstance(is_full, bool)
            if is_full if isinstance(is_full, bool) else await is_full:
                return
            found.next_offset = min(header.last_offset + 1, found.end_offset)
            if has_paused or self._pacer.is_due or found.scanned >= self._request.max_scanned:
                return
        found.next_offset = min(covered_below, found.end_offset)

    def _search_batch(
        self, log: Log, header: BatchHeader, batch: memoryview, found: FoundPartition
    ) -> Steps[bool]:
        """Returns whether the search stopped inside the batch."""
        if header.attributes & CONTROL or header.max_timestamp < self._request.from_ms:
            return False
        if is_aborted(log, header):
            return False
        try:
            return (yield from self._scan((yield from open_batch(header, batch)), header, found))
        except ApiError as error:
            if error.code == Error.UNSUPPORTED_COMPRESSION_TYPE:
                message = f"The batch at offset {header.base_offset}: {error.message}"
                raise ApiError(error.code, message) from None
            found.unreadable += 1
            return False

    def _scan(
        self, scanner: RecordScanner, header: BatchHeader, found: FoundPartition
    ) -> Steps[bool]:
        request, key, body = self._request, self._request.key, scanner.body
        if len(body) <= _MAX_PREFILTERED_BYTES:
            for part in self._in_body:
                if part not in body:
                    return False
                if len(self._in_body) > 1:
                    yield None
        tags = HeaderWatch((TAG_HEADER,), self._tags)
        if self._tags:
            scanner.watch(tags)
        while not scanner.is_done:
            if not (scanner.next_record() if key is None else scanner.seek_key(key)):
                if not scanner.is_done:
                    yield None
                continue
            scanner.spend(_WORK_PER_RECORD)
            offset = header.base_offset + scanner.offset_delta
            if (
                found.next_offset <= offset < found.end_offset
                and request.from_ms <= scanner.timestamp < request.to_ms
                and (tags.found or not self._tags)
                and (not self._wants_parts or (yield from self._has_parts(scanner)))
            ):
                yield from self._take(current_record(scanner, header), found)
                if self._must_stop(found):
                    found.next_offset = offset + 1
                    return True
        return False

    def _has_parts(self, scanner: RecordScanner) -> Steps[bool]:
        body, headers = scanner.body, (scanner.headers_start, scanner.end)
        work = 2 * _WORK_PER_RECORD + (scanner.size >> 5)
        for part in self._header_parts:
            scanner.spend(work)
            if not (yield from contains_in_steps(body, part, *headers)):
                return False
        if not (part := self._request.value_part):
            return True
        if scanner.value_size <= 0:
            return False
        scanner.spend(work)
        start = scanner.value_start
        if self._request.passes_framed and (
            body[start] in (ID_MAGIC, GUID_MAGIC)
            or (yield from contains_in_steps(body, _VALUE_ID_HEADER, *headers))
        ):
            return True
        return (yield from contains_in_steps(body, part, start, start + scanner.value_size))

    def _take(self, record: Record, found: FoundPartition) -> Steps[None]:
        if len(record.headers) > MAX_FOUND_HEADERS:
            found.unreadable += 1
            return
        headers = []
        for each in record.headers:
            headers.append(FoundHeader(*each))
            yield None
        found.records.append(FoundRecord(record.offset, record.timestamp, *record[:2], headers))
        self._remaining_bytes -= max_size_of(record) + _OVERHEAD_BYTES * (1 + len(headers))
        yield None
