"""A run takes only batches that the full validation leaves as they are, and all usual ones."""

import random
from itertools import product

import pytest

from kbroker.config.topic import TopicConfig
from kbroker.log.validation import only_batch, validate
from kbroker.protocol.batch import CRC_COVERS_FROM, HEADER_BYTES, TRANSACTIONAL, read_header, seal
from kbroker.protocol.records import Record, build_batch
from kbroker.system.steps import unpaced
from tests.support.compiled import both_forms

batch_run = both_forms("kbroker.log.batch_run")
NOW_MS = 10**12
PLAIN, COMPACTED = TopicConfig({}), TopicConfig({"cleanup.policy": "compact"})


def random_records(rng, sizes):
    def field():
        return rng.choice([None, *map(bytes, sizes)])

    return [
        Record(
            field(),
            field(),
            NOW_MS - rng.choice([0, 1, 70, 10**4, 10**7]),
            headers=[(b"name", field()) for _ in range(rng.choice([0, 0, 1, 3]))],
        )
        for _ in range(rng.randrange(1, 5))
    ]


def test_usual_batches_are_taken(batch_run):
    rng = random.Random(0)
    for _ in range(200):
        records = random_records(rng, [0, 63, 64, 8191, 8192, 20_000])
        batch = build_batch(records)
        assert batch_run.BatchRun(PLAIN, False).add(batch, NOW_MS)
        has_keys = all(each.key is not None for each in records)
        assert batch_run.BatchRun(COMPACTED, False).add(batch, NOW_MS) == has_keys


def test_damaged_records_are_taken_only_if_the_full_validation_agrees(batch_run):
    rng, taken = random.Random(0), 0
    for _ in range(5000):
        batch = build_batch(random_records(rng, [0, 1, 2]))
        body = bytearray(batch[HEADER_BYTES:])
        place = rng.randrange(len(body))
        new = rng.choices([0, 1, 2, 3, 4, 0x7F, 0x80, 0x81, 0xFF], k=rng.choice([0, 1, 1, 1, 2]))
        body[place : place + 1] = new
        batch, config = seal(read_header(batch), body), rng.choice([PLAIN, COMPACTED])
        if batch_run.BatchRun(config, False).add(batch, NOW_MS):
            taken += 1
            assert unpaced(validate(*only_batch(batch), config, NOW_MS)) == only_batch(batch)
    assert 200 < taken < 2500


@pytest.mark.parametrize(
    ("first", "second", "is_joined"),
    [
        ({}, {}, True),
        ({}, {"base_sequence": 0}, False),
        ({}, {"base_sequence": 3}, False),
        ({}, {"producer_id": 8}, False),
        ({}, {"producer_epoch": 1}, False),
        ({}, {"attributes": TRANSACTIONAL}, False),
        ({"attributes": TRANSACTIONAL}, {"attributes": TRANSACTIONAL}, False),
    ],
)
def test_only_a_producers_next_batch_continues_its_run(batch_run, first, second, is_joined):
    records, own = [Record(None, b"x", 1)] * 2, {"producer_id": 7, "producer_epoch": 0}
    one = build_batch(records, **own | {"base_sequence": 0} | first)
    other = build_batch(records, **own | {"base_sequence": 2} | second)
    run = batch_run.BatchRun(PLAIN, True)
    assert (run.add(one, NOW_MS), run.add(other, NOW_MS)) == (True, is_joined)
    assert run.joined() == bytes(one) + bytes(other) * is_joined


def test_a_header_is_read_as_the_full_validation_reads_it(batch_run):
    own = {"producer_id": 2**62 + 5, "producer_epoch": 0x7F80, "base_sequence": 2**31 - 1}
    sound, taken = build_batch([Record(b"k", b"x", NOW_MS)] * 2, **own), 0
    for place, bit in product(range(HEADER_BYTES), [0x01, 0x80]):
        batch = memoryview(bytearray(sound))
        batch[place] ^= bit
        if place >= CRC_COVERS_FROM:
            batch = seal(read_header(batch), batch[HEADER_BYTES:])
        run, header = batch_run.BatchRun(PLAIN, False), read_header(batch)
        if run.add(batch, NOW_MS):
            taken += 1
            assert unpaced(validate(*only_batch(batch), PLAIN, NOW_MS)) == (batch, run.header)
            (kept,) = run.metadata
            assert (kept.first_sequence, kept.timestamp) == (header.base_sequence, NOW_MS)
            assert kept.last_sequence == (header.base_sequence + 1) % 2**31
    # Each change of the leader epoch, the producer's id or its epoch; all but the sequence's sign.
    assert taken == 2 * (4 + 8 + 2 + 4) - 1


def test_a_run_has_a_bounded_number_of_batches(batch_run):
    run, batch = batch_run.BatchRun(PLAIN, True), build_batch([Record(None, b"x", 1)])
    assert [run.add(batch, NOW_MS) for _ in range(33)] == [True] * 32 + [False]
