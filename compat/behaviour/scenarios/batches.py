"""Produce: what is checked in a batch, and what is changed."""

import itertools
import struct

import cramjam
import lz4.frame

from compat.behaviour.data import Topic, altered, batch, batch_at
from compat.behaviour.differences import (
    DECOMPRESSION_LIMIT,
    MALFORMED_RECORDS,
    NO_UNKNOWN_SERVER_ERROR,
)
from compat.behaviour.scenario import scenario
from kbroker.protocol import varint
from kbroker.protocol.batch import (
    CONTROL,
    DELETE_HORIZON,
    HEADER_BYTES,
    LOG_APPEND_TIME,
    TRANSACTIONAL,
)
from kbroker.protocol.compression import MAX_DECOMPRESSED_BYTES, Codec, compress, decompress
from kbroker.protocol.errors import Error
from kbroker.protocol.records import EncodedHeaders, Record, build_batch, encode_record

VERSIONS = [7, 13]  # Without and with errors for single records.
PLAIN_AND_PACKED = [Codec.NONE, Codec.GZIP]


def with_length(data, length):
    return data[:8] + struct.pack(">i", length) + data[12:]


@scenario(version=VERSIONS)
def framing(client, version):
    topic, good = Topic.create(client), batch(client, 2)
    topic.produce(b"", version)
    topic.produce(good[:11], version)
    topic.produce(good[:16], version)
    topic.produce(good[:40], version)
    topic.produce(good[:-1], version)
    topic.produce(good + good, version)
    topic.produce(good + good[:11], version)
    topic.produce(good + good[:-1], version)
    topic.produce(good + bytes(20), version)
    topic.produce(with_length(good, -1), version)
    topic.produce(with_length(good, 13), version)
    with client.differs(NO_UNKNOWN_SERVER_ERROR.shown_as({"*.error_code": Error.CORRUPT_MESSAGE})):
        topic.produce(with_length(good, 20)[:32], version)
    with client.differs(MALFORMED_RECORDS):
        topic.produce(with_length(good, 2**31 - 1), version)
    topic.fetch()


@scenario(magic=[0, 1, 3, -1])
def other_magic(client, magic):
    Topic.create(client).produce(altered(batch(client), magic=magic))


@scenario(version=VERSIONS, codec=PLAIN_AND_PACKED)
def header(client, version, codec):
    topic, good = Topic.create(client), batch(client, 2, attributes=codec)
    topic.produce(good[:17] + b"\0\0\0\0" + good[21:], version)
    topic.produce(altered(good, base_offset=5), version)
    topic.produce(altered(good, leader_epoch=9), version)
    topic.produce(altered(good, record_count=0, last_offset_delta=-1), version)
    topic.produce(altered(good, record_count=-1), version)
    topic.produce(altered(good, last_offset_delta=5), version)
    topic.produce(altered(good, attributes=codec | CONTROL), version)
    topic.produce(altered(good, producer_id=7, producer_epoch=0, base_sequence=-1), version)
    topic.fetch()


@scenario(codec=PLAIN_AND_PACKED, bits=[LOG_APPEND_TIME, 0x100])
def attributes(client, codec, bits):
    topic = Topic.create(client)
    topic.produce(batch(client, 2, attributes=codec | bits))
    topic.fetch()


@scenario(attributes=[5, 7, DELETE_HORIZON, DELETE_HORIZON | Codec.GZIP])
def attributes_that_no_producer_sets(client, attributes):
    topic, good = Topic.create(client), batch(client, attributes=attributes & Codec.GZIP)
    with client.differs(MALFORMED_RECORDS):
        topic.produce(altered(good, attributes=attributes))


@scenario
def transactional_without_a_transactional_id(client):
    header = {"producer_id": 7, "producer_epoch": 0, "base_sequence": 0}
    Topic.create(client).produce(batch(client, attributes=TRANSACTIONAL, **header))


@scenario(codec=PLAIN_AND_PACKED)
def records_that_do_not_fit_the_header(client, codec):
    topic, good = Topic.create(client), batch(client, 2, attributes=codec)
    body = batch(client, 2)[HEADER_BYTES:]
    topic.produce(altered(good, record_count=3, last_offset_delta=2))
    topic.produce(altered(good, record_count=1, last_offset_delta=0))
    topic.produce(altered(good, compress(codec, body[:-1])))
    topic.produce(altered(good, compress(codec, body + b"\0")))
    topic.produce(altered(good, compress(codec, b"\1" + body[1:])))
    topic.produce(altered(good, compress(codec, b"")))
    topic.fetch()


def out_of_step(client, codec):
    for deltas in (0, 2), (1, 0), (0, 0), (-1, 200):
        times = client.time_ms, client.time_ms + 5
        records = (Record(b"k", b"v", at, [(b"h", None)]) for at in times)
        body = b"".join(map(encode_record, records, deltas, [client.time_ms] * 2))
        yield altered(batch_at(*times), compress(codec, body), attributes=codec)


@scenario(codec=PLAIN_AND_PACKED)
def offset_deltas_out_of_step(client, codec):
    topic = Topic.create(client)
    for each in out_of_step(client, codec):
        with client.differs(MALFORMED_RECORDS):
            topic.produce(each)


@scenario(codecs=[(Codec.GZIP, "zstd"), (Codec.NONE, "lz4"), (Codec.ZSTD, "uncompressed")])
def offset_deltas_are_put_right_where_the_codec_changes(client, codecs):
    topic = Topic.create(client, configs={"compression.type": codecs[1]})
    for each in out_of_step(client, codecs[0]):
        topic.produce(each)
    topic.fetch()


@scenario(codec=list(Codec)[1:])
def bytes_that_do_not_decompress(client, codec):
    topic, good = Topic.create(client), batch(client, 2, attributes=codec)
    with client.differs(MALFORMED_RECORDS):
        topic.produce(altered(good, b"these bytes are not compressed"))
        topic.produce(altered(good, good[HEADER_BYTES:-12]))
    topic.fetch()


@scenario
def lz4_frames_that_java_reads_and_does_not(client):
    topic, good = Topic.create(client), batch(client, 3, size=100_000, attributes=Codec.LZ4)
    body = decompress(Codec.LZ4, good[HEADER_BYTES:])
    for flags in itertools.product([False, True], repeat=3):
        options = dict(
            zip(["block_checksum", "content_checksum", "store_size"], flags, strict=True)
        )
        topic.produce(altered(good, lz4.frame.compress(body, block_linked=False, **options)))
    with client.differs(MALFORMED_RECORDS):
        topic.produce(altered(good, lz4.frame.compress(body, block_linked=True)))
        topic.produce(altered(good, compress(Codec.LZ4, body[:9]) + compress(Codec.LZ4, body[9:])))


@scenario(codec=PLAIN_AND_PACKED)
def fields_inside_a_record(client, codec):
    """Each record has the length that it declares."""
    topic, good = Topic.create(client), batch(client, 1, attributes=codec)
    for fields in (
        b"\0\0\0\x7e\1\0",  # The key runs past the record.
        b"\0\0\0\1\x7e\0",  # So does the value.
        b"\0\0\0\1\1\1",  # A negative number of headers.
        b"\0\0\0\1\1\2\1\1",  # A header without a name.
        b"\0\0\0\1\1\4\0\1",  # Fewer headers than it says.
        b"\0\0\0\1\1\0\0",  # A byte is left over.
        b"\0\0\0\x81\x80\x80\x80\x80\0\1\0",  # A length of six bytes.
        b"\0\0\0\x81\x80\x80\x80\0\1\0",  # Five are allowed,
        b"\0\0\0\3\5\0",  # and any negative length is null.
    ):
        topic.produce(altered(good, compress(codec, varint.signed(len(fields)) + fields)))
    topic.fetch()


@scenario
def a_record_with_millions_of_headers(client):
    topic, count = Topic.create(client), 3_000_000
    record = Record(None, None, client.time_ms, EncodedHeaders(b"\0\1" * count, count))
    topic.produce(altered(build_batch([record], attributes=Codec.GZIP), max_timestamp=-1))


@scenario
def a_batch_that_decompresses_to_very_much(client):
    record = encode_record(Record(None, bytes(MAX_DECOMPRESSED_BYTES), 0), 0, 0)
    bomb = altered(batch(client, 1, attributes=Codec.ZSTD), compress(Codec.ZSTD, record))
    topic = Topic.create(client)
    with client.differs(DECOMPRESSION_LIMIT):
        topic.produce(bomb)


@scenario(codec=PLAIN_AND_PACKED)
def max_timestamp_comes_from_the_records(client, codec):
    topic, now = Topic.create(client), client.time_ms
    good = batch_at(now, now + 9, now + 3, attributes=codec)
    for claimed in -1, now - 1, now + 3, now + 50:
        topic.produce(altered(good, max_timestamp=claimed))
    topic.fetch()


@scenario
def compressed_bytes_are_stored_as_sent(client):
    topic, plain = Topic.create(client), batch(client, 3, size=100)
    bare_snappy = bytes(cramjam.snappy.compress_raw(plain[HEADER_BYTES:]))
    sent = [altered(plain, bare_snappy, attributes=Codec.SNAPPY)]
    sent += [batch(client, 3, size=100, attributes=codec) for codec in Codec]
    for index, data in enumerate(sent):
        topic.produce(data)
        stored = topic.fetch(3 * index).responses[0].partitions[0].records
        client.note("the same from the magic on", stored[16:] == data[16:])
