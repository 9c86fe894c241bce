"""The table job beside a hand-written Spark job that knows the schema and writes the same rows."""

import io
import json
import random
import tempfile
import time

import fastavro
import pyarrow.compute as pc
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from deltalake import DeltaTable
from pyspark.sql import functions as F
from pyspark.sql.avro.functions import from_avro

from compat.bench.row import expect, scaled
from compat.bench.spark import spark_session
from compat.bench.stock_client import CheckedProducer
from compat.bench.topics import temporary_topic
from compat.harness.broker_process import HOST
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports
from kbroker import pipeline
from kbroker.schemas.framing import frame

TITLE = "Appending to a Delta table"
LOADS = {"Avro": [3], "JSON": [1, 10]}  # In millions of records.
PARTITIONS = 4
_DISTINCT = 100_000  # Also what the producer's queue holds.
_WARM_UP_MILLIONS = 0.5
_FIELDS = {
    "id": "long",
    "customer": "string",
    "product": "string",
    "quantity": "long",
    "price": "double",
    "paid": "boolean",
    "country": "string",
    "ordered_ms": "long",
}
_AVRO = {
    "type": "record",
    "name": "Order",
    "fields": [{"name": name, "type": kind} for name, kind in _FIELDS.items()],
}


def measure(scale, rounds):
    found, address = {}, f"{HOST}:{free_ports(1)[0]}"
    url = f"http://{address}"
    with KbrokerProcess({"schema.registry.listener": address}) as broker:
        for format, millions in LOADS.items():
            with temporary_topic(broker, PARTITIONS) as topic:
                arguments, count, total = (broker, url, topic, format), 0, 0
                for size in _WARM_UP_MILLIONS, *millions:  # The topic grows from size to size.
                    added = max(scaled(int(size * 1_000_000), scale) - count, 0)
                    count, total = count + added, total + _fill(*arguments, added)
                    if size == _WARM_UP_MILLIONS:
                        _compare(arguments, count, total, 1)
                    else:
                        line = _compare(arguments, count, total, rounds)
                        found[f"{size} million {format} records"] = line
    return found


def _compare(arguments, count, total, rounds):
    ours, theirs = [], []
    for turn in range(rounds):
        for job, rates in [(_by_kbroker, ours), (_by_hand, theirs)][:: -1 if turn % 2 else 1]:
            rates.append(count / _seconds(job, arguments, count, total))
    return {
        "`table` (per second)": ours,
        "By hand (per second)": theirs,
        "`table` / by hand": [a / b for a, b in zip(ours, theirs, strict=True)],
    }


def _orders(count):
    noise = random.Random(0)
    for _ in range(count):
        yield {
            "id": noise.randrange(10**9),
            "customer": f"customer-{noise.randrange(50_000)}",
            "product": noise.randbytes(8).hex(),
            "quantity": noise.randint(1, 9),
            "price": noise.randrange(10_000) / 100 + 0.005,
            "paid": noise.random() < 0.9,
            "country": noise.choice(["DE", "FR", "JP", "US"]),
            "ordered_ms": 1_700_000_000_000 + noise.randrange(10**9),
        }


def _fill(broker, registry_url, topic, format, count):
    """Returns the sum of the ids."""
    orders = list(_orders(min(count, _DISTINCT)))
    if format == "JSON":
        values = [json.dumps(each).encode() for each in orders]
    else:
        with SchemaRegistryClient({"url": registry_url}) as registry:
            schema_id = registry.register_schema(f"{topic.name}-value", Schema(json.dumps(_AVRO)))
        schema = fastavro.parse_schema(_AVRO)
        values = [frame(schema_id, _avro(schema, each)) for each in orders]
    total = 0
    with CheckedProducer(broker, topic) as producer:
        for sent in range(0, count, _DISTINCT):
            for order, value in zip(orders[: count - sent], values, strict=False):
                producer.produce(topic.name, value, order["customer"])
                total += order["id"]
            producer.flush()
    return total


def _avro(schema, order):
    fastavro.schemaless_writer(buffer := io.BytesIO(), schema, order)
    return buffer.getvalue()


def _seconds(job, arguments, count, total):
    spark = spark_session()
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        job(spark, f"{folder}/table", *arguments)
        elapsed_s = time.perf_counter() - started
        ids = DeltaTable(f"{folder}/table").to_pyarrow_dataset().to_table(["id"])["id"]
        expect((len(ids), pc.sum(ids).as_py()), (count, total), "the table's rows and their ids")
    return elapsed_s


def _by_kbroker(spark, path, broker, registry_url, topic, format):
    at = {"bootstrap_servers": broker.bootstrap_servers, "schema_registry": registry_url}
    pipeline.table(spark, path, topic=topic.name, once=True, **at)


def _by_hand(spark, path, broker, registry_url, topic, format):
    options = {
        "kafka.bootstrap.servers": broker.bootstrap_servers,
        "kafka.isolation.level": "read_committed",
        "kafka.max.poll.records": 10_000,
        "includeHeaders": True,
        "startingOffsets": "earliest",
    }
    records = spark.readStream.load(format="kafka", subscribe=topic.name, **options)
    if format == "JSON":
        columns = ", ".join(f"{name} {kind}" for name, kind in _FIELDS.items())
        data = F.from_json(F.col("value").cast("string"), columns)
    else:
        data = from_avro(F.expr("substring(value, 6)"), json.dumps(_AVRO))
    kafka = F.struct("topic", "partition", "offset", "timestamp", "key", "headers")
    rows = records.select(data.alias("data"), kafka.alias("_kafka")).select("data.*", "_kafka")
    writer = rows.writeStream.format("delta").trigger(availableNow=True)
    writer.start(path, checkpointLocation=f"{path}/_checkpoint").awaitTermination()
