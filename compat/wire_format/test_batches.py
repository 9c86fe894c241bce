"""Record batches in every codec, written by one side and read by the other."""

import base64
import json
import random

import pytest

from compat.wire_format.judge import to_base64
from kbroker.protocol.batch import HEADER_BYTES, TRANSACTIONAL, checksum, read_header, stamp
from kbroker.protocol.compression import Codec
from kbroker.protocol.records import Record, build_batch, read_records, scanner_of

# Either side of each step in a length's width, and past the block of snappy and of lz4.
SIZES = (0, 1, 63, 64, 8191, 8192, 70_000)
SEEDS = range(12)

each_codec = pytest.mark.parametrize("codec", Codec, ids=lambda codec: codec.name.lower())


def generated_batch(codec, seed):
    """The judge's description of a batch."""
    rng = random.Random(seed)

    def content():
        size = rng.choice(SIZES)
        return rng.choice([None, rng.randbytes(size), b"x" * size])

    def record(offset):
        headers = [(rng.choice(["", "h", "é🙂"]).encode(), content()) for _ in range(offset % 3)]
        return Record(content(), content(), rng.randrange(2 ** rng.choice([1, 41, 63])), headers)

    base_offset = rng.choice([0, rng.randrange(2**62)])
    offsets = range(base_offset, base_offset + rng.choice([1, 2, 10]))
    records = [record(offset)._replace(offset=offset) for offset in offsets]
    return {
        "codec": codec.name.lower(),
        "last_offset": offsets[-1],
        "max_timestamp": max(record.timestamp for record in records),
        "leader_epoch": rng.randrange(2**31),
        "producer": [rng.randrange(2**63), rng.randrange(2**15), rng.randrange(2**31)],
        "transactional": rng.random() < 0.5,
        "records": records,
    }


def written_by_us(codec, described):
    producer_id, epoch, sequence = described["producer"]
    batch = build_batch(
        described["records"],
        attributes=codec | TRANSACTIONAL * described["transactional"],
        producer_id=producer_id,
        producer_epoch=epoch,
        base_sequence=sequence,
    )
    stamp(batch, described["records"][0].offset, described["leader_epoch"])
    return batch


@each_codec
def test_kafka_reads_our_batches(codec, judge):
    for seed in SEEDS:
        described = generated_batch(codec, seed)
        read = judge.ask("read_batch", data=written_by_us(codec, described))
        assert read == json.loads(json.dumps(described, default=to_base64)), f"seed {seed}"


@each_codec
def test_we_read_kafkas_batches(codec, judge):
    for seed in SEEDS:
        described = generated_batch(codec, seed)
        batch = base64.b64decode(judge.ask("write_batch", **described))
        ours = written_by_us(codec, described)
        assert list(read_records(batch)) == described["records"], f"seed {seed}"
        # Two compressors need not agree on the bytes, and so on their length and checksum.
        expected = read_header(ours)._replace(length=len(batch) - 12, crc=checksum(batch))
        assert read_header(batch) == expected, f"seed {seed}"
        if codec is Codec.NONE:
            assert batch == ours, f"seed {seed}"
            scanner = scanner_of(expected, bytes(batch[HEADER_BYTES:]))
            scanner.check_lengths()
            assert scanner.is_done, f"seed {seed}"
