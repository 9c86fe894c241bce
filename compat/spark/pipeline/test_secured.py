from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.secured import secured_settings
from kbroker import pipeline
from kbroker.testing import EmbeddedBroker
from tests.support.oauth import WITH_OAUTH, librdkafka_login
from tests.support.secured import java_settings


def test_jobs_reach_a_broker_with_tls_and_sasl(spark, tmp_path, topic):
    settings, authority = secured_settings(tmp_path)
    (rows := tmp_path / "rows.jsonl").write_text('{"id": 1}\n{"id": 2}\n')
    archive = str(tmp_path / "archive")
    with KbrokerProcess(settings) as broker:
        at = {
            "bootstrap_servers": broker.bootstrap_servers,
            "kafka_options": java_settings("admin", authority),
        }
        pipeline.load(spark, rows, topic, **at)
        pipeline.archive(spark, archive, topics=topic, once=True, **at)
        pipeline.replay(spark, archive, **at)
        pipeline.archive(spark, archive, topics=topic, once=True, **at)
    found = sorted(bytes(row.value) for row in spark.read.parquet(archive).collect())
    assert found == [b'{"id": 1}', b'{"id": 1}', b'{"id": 2}', b'{"id": 2}']


def test_jobs_log_in_with_client_credentials_in_librdkafkas_settings(spark, tmp_path, topic):
    (rows := tmp_path / "rows.jsonl").write_text('{"id": 1}\n')
    archive = str(tmp_path / "archive")
    with EmbeddedBroker(WITH_OAUTH) as broker:
        at = {
            "bootstrap_servers": broker.bootstrap_servers,
            "kafka_options": librdkafka_login(broker.oauth_token_url),
        }
        pipeline.load(spark, rows, topic, **at)
        pipeline.archive(spark, archive, topics=topic, once=True, **at)
        pipeline.replay(spark, archive, **at)
        assert [each.value for each in broker.read(topic)] == [b'{"id": 1}'] * 2
