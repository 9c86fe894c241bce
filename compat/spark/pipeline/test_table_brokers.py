"""The table job on other brokers than a plain kbroker, and while it runs on."""

import shutil

import pytest

from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.secured import secured_settings
from compat.spark.pipeline.tables import as_json, keep_table, offsets_in, values_in
from compat.spark.pipeline.topics import Topic
from kbroker import pipeline
from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.pipeline import PipelineError
from kbroker.schemas.framing import frame
from kbroker.schemas.schema import SchemaSource, SchemaType
from kbroker.testing import EmbeddedBroker
from tests.support.secured import java_settings


def test_a_login_is_used_and_not_stored(spark, tmp_path, topic):
    settings, authority = secured_settings(tmp_path)
    (rows := tmp_path / "rows.jsonl").write_text('{"id": 1}\n')
    login = java_settings("admin", authority) | {"basic.auth.user.info": "ann:her-secret"}
    with KbrokerProcess(settings) as broker:
        at = {"bootstrap_servers": broker.bootstrap_servers, "kafka_options": login}
        pipeline.load(spark, rows, topic, **at)
        pipeline.table(spark, tmp_path / "table", topic=topic, once=True, **at)
    assert values_in(tmp_path / "table") == [{"id": 1}]
    logs = "".join(file.read_text() for file in tmp_path.glob("table*/_delta_log/*.json"))
    assert topic in logs
    assert [word for word in ("password", "secret", "127.0.0.1") if word in logs] == []


@pytest.mark.parametrize("away", ["registry", pytest.param("broker", marks=pytest.mark.release)])
def test_a_running_job_waits_out_an_outage(spark, tmp_path, caplog, away):
    with EmbeddedBroker() as broker, EmbeddedBroker() as registry:
        orders, url, path = Topic(broker).create(), registry.schema_registry_url, tmp_path / "t"
        schema_id, _ = SchemaRegistryClient(url).register(
            f"{orders.name}-value", SchemaSource(SchemaType.AVRO, '"long"')
        )

        def between_batches():
            orders.write(as_json(frame(schema_id, b"\x04")))
            with {"broker": broker, "registry": registry}[away].stopped():
                while "will be tried again" not in caplog.text:
                    yield False
            while not offsets_in(path):
                yield False
            yield True

        steps = between_batches()
        running = {"once": False, "interval_s": 0, "should_stop": lambda: next(steps)}
        result = keep_table(spark, orders, path, schema_registry=url, **running)
    assert (result.records, result.rejected, values_in(path)) == (1, 0, [{"value": 2}])
    assert {"broker": "does not answer", "registry": "cannot reach"}[away] in caplog.text


@pytest.mark.release
def test_a_running_job_on_real_kafka_stops_at_a_recreated_topic(spark, real_kafka, tmp_path):
    orders, path = Topic(real_kafka).create(2), tmp_path / "orders"
    orders.write_transaction(as_json({"id": -1}), commit=False)

    def between_batches():
        for n in 1, 2:
            orders.write_transaction(as_json({"id": n}, {"id": n}, partitions=2), commit=True)
            while len(offsets_in(path)) < 2 * n:
                yield False
        orders.delete().create(2).write(as_json(*[{"id": 0}] * 20, partitions=2))
        while True:
            yield False

    with pytest.raises(PipelineError, match="created again"):
        steps = between_batches()
        keep_table(spark, orders, path, once=False, interval_s=0, should_stop=lambda: next(steps))
    assert [row["id"] for row in values_in(path)] == [1, 2, 1, 2]


@pytest.mark.release
def test_a_log_that_became_shorter_is_refused(spark, tmp_path):
    with EmbeddedBroker(data_dir=tmp_path / "data") as broker:
        orders = Topic(broker).create().write(as_json({"id": 1}))
        with broker.stopped():
            shutil.copytree(tmp_path / "data", tmp_path / "older")
        keep_table(spark, orders.write(as_json({"id": 2})), tmp_path / "orders")
    with (
        EmbeddedBroker(data_dir=tmp_path / "older") as broker,
        pytest.raises(PipelineError, match="ends at offset 1 and was read up to 2"),
    ):
        keep_table(spark, Topic(broker, orders.name), tmp_path / "orders")
