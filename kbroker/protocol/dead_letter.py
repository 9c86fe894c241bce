"""The headers of a dead letter, as Kafka writes them (KIP-1191)."""

from collections.abc import Generator, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from kbroker.protocol.records import EncodedHeaders, Header, Record, encode_headers

REJECTED = "Offset rejected by client."
EXHAUSTED = "Offset delivery count exceeded the threshold."
_PREFIX = "__dlq.errors."
# kbroker's own. A name and an offset alone could mean a record of a re-created topic.
TOPIC_ID = f"{_PREFIX}topic.id"


class DeadLetterOrigin(NamedTuple):
    topic: str
    partition: int
    offset: int
    group: str


def headers_for(origin: DeadLetterOrigin, deliveries: int, cause: str) -> list[tuple[bytes, bytes]]:
    fields = origin._asdict() | {"delivery.count": deliveries, "message": cause}
    return [(f"{_PREFIX}{name}".encode(), str(value).encode()) for name, value in fields.items()]


def origin_in(headers: Iterable[tuple[str, bytes | None]]) -> DeadLetterOrigin | None:
    given = dict(headers)
    try:
        topic, index, offset, group = (
            (given[_PREFIX + n] or b"").decode() for n in DeadLetterOrigin._fields
        )
        origin = DeadLetterOrigin(topic, int(index), int(offset), group)
    except (KeyError, ValueError):
        return None
    return origin if 0 <= origin.partition < 2**31 and 0 <= origin.offset < 2**62 else None


def with_origin(record: Record, origin: Sequence[Header]) -> Generator[None, None, Record]:
    """Puts these headers first, in place of an earlier letter's. Yields wherever it may pause."""
    if not isinstance(record.headers, EncodedHeaders):
        return record._replace(headers=[*origin, *without_origin(record).headers])
    prefix = _PREFIX.encode()
    own = (None if each[0].startswith(prefix) else each for each in record.headers)
    return record._replace(headers=(yield from encode_headers(chain(origin, own))))


def without_origin(record: Record) -> Record:
    prefix = _PREFIX.encode()
    return record._replace(headers=[h for h in record.headers if not h[0].startswith(prefix)])
