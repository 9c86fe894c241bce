"""Raw Arrow batches, made without a broker."""

import pyarrow as pa

from kbroker.columns.raw import RAW_SCHEMA


def raw_batch(values, first_offset=0, headers=None):
    """`headers` has a list of pairs for some positions."""
    return pa.RecordBatch.from_pylist(
        [
            {
                "topic": "orders",
                "partition": 0,
                "offset": first_offset + position,
                "timestamp": 1_700_000_000_000_000,
                "key": b"k",
                "value": value,
                "headers": (headers or {}).get(position, []),
            }
            for position, value in enumerate(values)
        ],
        RAW_SCHEMA,
    )


def outcomes(decoded):
    """By offset, each record's fields or the reason for its rejection."""
    rows, rejected = decoded.rows.to_pylist(), decoded.rejected.to_pylist()
    found = {row.pop("_kafka")["offset"]: row for row in rows}
    assert list(found) == sorted(found)
    found |= {each["_kafka"]["offset"]: each["reason"] for each in rejected}
    assert len(found) == len(rows) + len(rejected)
    return [found[offset] for offset in sorted(found)]
