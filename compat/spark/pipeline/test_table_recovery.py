"""Each record is in the table or in its rejected table once, wherever a run ends."""

import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from deltalake import DeltaTable

from compat.spark.pipeline import programs
from compat.spark.pipeline.tables import as_json, keep_table, offsets_in, rejected, values_in
from compat.spark.pipeline.topics import Topic
from kbroker.pipeline import PipelineError
from kbroker.pipeline.tables.delta_log import Transaction
from kbroker.pipeline.tables.source import Source
from kbroker.pipeline.tables.tracked_table import TrackedTable
from kbroker.schemas.framing import frame
from kbroker.testing import EmbeddedBroker
from tests.support.waiting import wait_until

ORDER = '{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]}'


class Interrupted(Exception):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "orders"


@contextmanager
def interrupted_after(commits):
    commit, made = Transaction.commit, []

    def counted(*arguments, **options):
        commit(*arguments, **options)
        made.append(True)
        if len(made) == commits:
            raise Interrupted

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Transaction, "commit", counted)
        yield


def test_a_batch_and_a_retry_that_end_between_their_two_commits(spark, path, tmp_path):
    def offsets():
        return offsets_in(path), offsets_in(rejected(path))

    with EmbeddedBroker() as broker:
        url = broker.schema_registry_url
        orders = Topic(broker).create().write(as_json({"id": 1}, frame(1, b"\x04"), b"{"))
        with interrupted_after(3):  # The first two create the tables.
            keep_table(spark, orders, path, schema_registry=url)
        assert offsets() == ([], [1, 2])
        keep_table(spark, orders, path, schema_registry=url)
        assert offsets() == ([0], [1, 2])
        older = shutil.copytree(path, tmp_path / "older")

        with SchemaRegistryClient({"url": url}) as registry:
            assert registry.register_schema(f"{orders.name}-value", Schema(ORDER)) == 1
        with interrupted_after(1):
            keep_table(spark, orders, path, schema_registry=url, retry_rejected=True)
        assert offsets() == ([0, 1], [1, 2])
        result = keep_table(spark, orders, path, schema_registry=url, retry_rejected=True)
        assert (result.recovered, result.rejected, offsets()) == (0, 1, ([0, 1], [2]))
        assert values_in(path) == [{"id": 1}, {"id": 2}]

        shutil.copytree(rejected(path), rejected(older))
        with pytest.raises(PipelineError, match="to a newer copy"):
            keep_table(spark, orders, older)


def test_the_log_fences_a_job_where_no_lock_does(spark, orders, path):
    keep_table(spark, orders.create(), path)
    first, second = TrackedTable(spark, path), TrackedTable(spark, path)
    assert first.load() and second.load()
    begun = first.begin()
    second.commit(second.begin(), second.progress)
    with pytest.raises(PipelineError, match="Another job"):
        first.commit(begun, first.progress.advanced({(orders.name, 0): 5}))
    with pytest.raises(PipelineError, match="Another job"):
        first.begin()
    assert DeltaTable(path).transaction_version("kbroker.end.0") == 0


def test_retention_that_overtakes_a_planned_batch_is_reported(spark, orders, path, monkeypatch):
    orders.create().write(as_json(*[{"id": 1}] * 5))
    records = Source.records
    monkeypatch.setattr(Source, "records", lambda *a: orders.delete_below(2) or records(*a))
    assert keep_table(spark, orders, path).lost == [(orders.name, 0, 0, 1)]
    assert offsets_in(path) == [2, 3, 4]


@pytest.mark.release
@pytest.mark.timeout(900)
def test_kills_in_mid_batch(broker, orders, path):
    count, batch = 60_000, 4000
    values = [{"id": n, f"field{n // 9000}": n} if n % 1000 else b"{" for n in range(count)]
    orders.create(3).write(as_json(*values, partitions=3))
    arguments = ["--topic", orders.name, "--to", path, "--max-batch-records", batch]
    job = programs.command("table", orders, *arguments, "--interval", "0s", "--group", "lag")

    def wait_for(condition, process):
        wait_until(lambda: process.poll() is not None or condition(), programs.JVM_TIMEOUT_S, 0.01)
        assert process.poll() is None

    def wait_for_two_more(pattern, process):
        before = len(list(path.parent.glob(pattern)))
        wait_for(lambda: len(list(path.parent.glob(pattern))) >= before + 2, process)

    for pattern in "orders/*.parquet", "orders.rejected/_delta_log/*.json", "*/*.parquet":
        with programs.running(job) as process:
            wait_for_two_more(pattern, process)
    with programs.running(job, stdout=subprocess.PIPE) as process:
        wait_for_two_more("orders/_delta_log/*.json", process)
        broker.kill()
        broker.start()
        wait_for(lambda: sum(orders.committed("lag")) == count, process)
        process.send_signal(signal.SIGTERM)
        assert process.stdout.read().startswith("Wrote ")
        assert process.wait() == 0

    assert sorted(row["id"] for row in values_in(path)) == [n for n in range(count) if n % 1000]
    assert sorted(offsets_in(rejected(path))) == [n // 3 for n in range(0, count, 1000)]
