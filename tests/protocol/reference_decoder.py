"""The plain decoder of release 0.1.0, in unbounded integers. The scanner is held to it."""

from kbroker.protocol import varint
from kbroker.protocol.batch import LOG_APPEND_TIME
from kbroker.protocol.errors import MalformedError
from kbroker.protocol.records import Record


def decode(header, body):
    """Returns the records before the first fault, and whether there was no fault."""
    records, pos = [], 0
    for _ in range(header.record_count):
        try:
            record, pos = _read_record(body, pos, header)
        except (IndexError, MalformedError):
            return records, False
        records.append(record)
    return records, pos == len(body)


def _read_record(body, pos, header):
    length, pos = read_signed(body, pos)
    end = pos + length
    timestamp_delta, pos = read_signed(body, pos + 1)
    offset_delta, pos = read_signed(body, pos)
    key, pos = _read_sized(body, pos)
    value, pos = _read_sized(body, pos)
    header_count, pos = read_signed(body, pos)
    headers = []
    for _ in range(header_count):
        name, pos = _read_sized(body, pos)
        content, pos = _read_sized(body, pos)
        if name is None:
            raise MalformedError("a header has no name")
        headers.append((name, content))
    if header_count < 0 or pos != end or end > len(body):
        raise MalformedError("a record's parts do not fill it")
    if header.attributes & LOG_APPEND_TIME:
        timestamp = header.max_timestamp
    else:
        timestamp = (header.base_timestamp + timestamp_delta + 2**63) % 2**64 - 2**63
    return Record(key, value, timestamp, headers, header.base_offset + offset_delta), end


def _read_sized(body, pos):
    size, pos = read_signed(body, pos)
    if size < 0:
        return None, pos
    return body[pos : pos + size], pos + size


def read_signed(buf, pos):
    value, pos = varint.read_unsigned(buf, pos)
    return (value >> 1) ^ -(value & 1), pos
