"""Runs the table job, and reads its tables without Spark."""

import json

from deltalake import DeltaTable

from compat.spark.pipeline.topics import Message
from kbroker import pipeline


def keep_table(spark, topic, path, **options):
    return pipeline.table(spark, path, topic=topic.name, **{"once": True, **topic.at, **options})


def as_json(*values, partitions=1):
    """Bytes and None are sent as they are."""
    encoded = (v if v is None or isinstance(v, bytes) else json.dumps(v).encode() for v in values)
    return [Message(b"key", value, partition=n % partitions) for n, value in enumerate(encoded)]


def rows_in(path):
    """By partition and then by offset."""
    rows = DeltaTable(path).to_pyarrow_table().to_pylist()
    return sorted(rows, key=lambda row: (row["_kafka"]["partition"], row["_kafka"]["offset"]))


def values_in(path):
    return [{name: v for name, v in row.items() if name != "_kafka"} for row in rows_in(path)]


def offsets_in(path):
    return [row["_kafka"]["offset"] for row in rows_in(path)]


def rejected(path):
    return f"{path}.rejected"
