import random

from kbroker.protocol.batch import HEADER_BYTES
from kbroker.protocol.records import Record, build_batch
from kbroker.schemas.framing import KEY_ID_HEADER, VALUE_ID_HEADER, split_frame
from tests.support.compiled import both_forms

schema_ids = both_forms("kbroker.log.schema_ids")

NAMES = KEY_ID_HEADER.encode(), VALUE_ID_HEADER.encode()
GOOD = (
    None,
    b"\0\0\0\0\1",
    b"\0\0\0\0\2" + b"x" * 200,
    b"\0\xff\0\0\1.",
    b"\1" * 17,
    b"\1" + bytes(20),
)
BAD = b"", b"\0\0\0\1", b"\1" * 16, b"\2" * 20


def scan(module, records, sides=(True, True)):
    found = [module.FoundIds() if is_read else None for is_read in sides]
    batch = bytes(build_batch(records))
    scanner = module.SchemaIdScanner(batch, HEADER_BYTES, len(records), *found)
    while scanner.records_left:
        if not scanner.scan_step():
            return None
    return [{split_frame(prefix)[0] for prefix in each.prefixes} for each in found if each]


def ids_by_framing(records, sides):
    found = [
        [
            split_frame(r[side], dict(r.headers).get(NAMES[side]))
            for r in records
            if r[side] is not None
        ]
        for side in (0, 1)
        if sides[side]
    ]
    return [{each[0] for each in frames} for frames in found] if all(map(all, found)) else None


def test_it_finds_the_ids_that_the_framing_does(schema_ids):
    noise, outcomes = random.Random(0), set()
    names = [*NAMES, b"__key_schema_ix", b"__value_schema_ix", b""]

    def data():
        return noise.choice(BAD if noise.random() < 0.1 else GOOD)

    for _ in range(1500):
        records = [
            Record(
                data(),
                data(),
                1,
                [(noise.choice(names), data()) for _ in range(noise.randrange(4))],
            )
            for _ in range(noise.randint(1, 4))
        ]
        sides = noise.choice([(True, True), (True, False), (False, True)])
        expected = ids_by_framing(records, sides)
        assert scan(schema_ids, records, sides) == expected
        outcomes.add(expected is None)
    assert outcomes == {True, False}


def test_it_reads_a_long_batch_to_its_end_and_keeps_few_ids(schema_ids):
    many = [Record(None, GOOD[1], 1)] * 9000
    assert scan(schema_ids, [*many, Record(None, GOOD[2], 1)]) == [set(), {1, 2}]
    distinct = [Record(None, n.to_bytes(5), 1) for n in range(schema_ids.MAX_IDS + 1)]
    assert scan(schema_ids, distinct) is None
