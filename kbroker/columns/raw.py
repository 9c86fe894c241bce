"""Records as Kafka holds them, and the parts of them that every table keeps."""

import pyarrow as pa

RAW_SCHEMA = pa.schema(
    [
        ("topic", pa.string()),
        ("partition", pa.int32()),
        ("offset", pa.int64()),
        ("timestamp", pa.timestamp("us", "UTC")),
        ("key", pa.binary()),
        ("value", pa.binary()),
        ("headers", pa.list_(pa.struct([("key", pa.string()), ("value", pa.binary())]))),
    ]
)
KAFKA_FIELD = pa.field("_kafka", pa.struct([each for each in RAW_SCHEMA if each.name != "value"]))
REJECTED_SCHEMA = pa.schema([KAFKA_FIELD, ("value", pa.binary()), ("reason", pa.string())])


def kafka_column(raw: pa.RecordBatch) -> pa.StructArray:
    """The column `_kafka` of these raw records."""
    fields = list(KAFKA_FIELD.type)
    arrays = [raw[each.name].cast(each.type) for each in fields]
    return pa.StructArray.from_arrays(arrays, fields=fields)
