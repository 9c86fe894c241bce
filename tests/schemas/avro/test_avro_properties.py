"""fastavro's own reader and writer judge the rules and the decoder, on random schemas."""

import io
import json
from contextlib import suppress

import fastavro
from hypothesis import given, settings
from hypothesis import strategies as st

from kbroker.schemas.schema import InvalidRecordError
from tests.schemas.avro.examples import Generator, field, parsed, record

seeded = settings(max_examples=300, derandomize=True, database=None, deadline=None)
generators = st.randoms(use_true_random=True).map(Generator)


def written(schema, datum):
    output = io.BytesIO()
    fastavro.schemaless_writer(output, schema, datum)
    return output.getvalue()


@seeded
@given(generators)
def test_a_backward_compatible_schema_reads_the_records_of_the_old_one(generator):
    old = generator.record()
    for _ in range(5):
        new = generator.changed(generator.changed(old))
        if not parsed(new).incompatibilities(parsed(old), "new", "old"):
            for _ in range(8):
                # Avro promotes bytes to a string, and leaves it to the writer that they are text.
                payload = io.BytesIO(written(old, generator.datum(old, text_bytes=True)))
                fastavro.schemaless_reader(payload, old, new)
                assert payload.read() == b""


@seeded
@given(generators)
def test_encoding_the_decoded_json_gives_the_same_bytes(generator):
    schema = record(field("value", generator.schema(4)))
    ours = parsed(schema)
    for _ in range(5):
        payload = written(schema, generator.datum(schema))
        text = json.dumps(ours.decode(payload), allow_nan=False)
        assert ours.encode(json.loads(text)) == payload


@seeded
@given(generators)
def test_damaged_bytes_are_refused_or_are_a_record_to_fastavro_too(generator):
    schema = record(field("value", generator.schema()))
    ours, random = parsed(schema), generator.random
    for _ in range(5):
        payload = bytearray(written(schema, generator.datum(schema)))
        at = random.randint(0, len(payload))
        payload[at : at + random.randint(0, 1)] = random.randbytes(random.randint(0, 1))
        with suppress(InvalidRecordError):
            ours.validate(payload)
            stream = io.BytesIO(payload)
            fastavro.schemaless_reader(stream, schema)
            assert stream.read() == b""
