import shutil
from pathlib import Path

import pytest
from pyspark.errors import StreamingQueryException

from compat.spark.pipeline.topics import (
    DAY_MS,
    MIDNIGHT_MS,
    Message,
    Topic,
    by_partition,
    messages_in,
    numbered,
)
from kbroker import pipeline
from kbroker.pipeline import PipelineError
from kbroker.pipeline.failures import explained, root_cause

AWKWARD = [
    Message(None, None),
    Message(b"", b"", MIDNIGHT_MS - 1),
    Message(b"\xff\0", bytes(range(256)), headers=(("a", b"1"), ("a", None), ("é", b"\xff"))),
    Message(b"late", b"x", MIDNIGHT_MS + DAY_MS, partition=1),
]


def archive(spark, topic, folder, **options):
    return pipeline.archive(spark, folder, topics=topic.name, once=True, **topic.at, **options)


def parquet_files(folder):
    return {file: file.stat().st_mtime_ns for file in Path(folder).rglob("*.parquet")}


@pytest.mark.parametrize("kind", ["broker", pytest.param("real_kafka", marks=pytest.mark.release)])
def test_committed_records_are_archived_verified_and_replayed(spark, request, tmp_path, kind):
    broker = request.getfixturevalue(kind)
    orders, folder = Topic(broker).create(2).write(AWKWARD), str(tmp_path / "archive")
    orders.write_transaction(numbered(5), commit=False)
    orders.write_transaction(numbered(2, first=5), commit=True)
    expected = by_partition(AWKWARD + numbered(2, first=5))

    result = archive(spark, orders, folder)
    assert (result.records, result.lost) == (6, [])
    assert messages_in(spark.read.parquet(folder)) == expected
    dates = sorted(each.name for each in Path(folder, f"topic={orders.name}").iterdir())
    assert dates == ["date=2023-11-14", "date=2023-11-15", "date=2023-11-16"]
    assert orders.committed(result.group) == [12, 1]

    verified = pipeline.verify(spark, folder, **orders.at)
    assert (verified.same, verified.findings) == (6, [])

    copy = Topic(broker)
    assert pipeline.replay(spark, folder, to_topic=copy.name, **orders.at).records == 6
    assert copy.read() == expected


def test_a_rerun_adds_only_what_is_new_and_rewrites_no_file(spark, orders, folder):
    archive(spark, orders.create(3).write(numbered(30, 3)), folder)
    first_files = parquet_files(folder)
    assert len(first_files) == 1
    assert archive(spark, orders, folder).records == 0
    assert archive(spark, orders.write(numbered(9, 3, first=30)), folder).records == 9
    assert first_files.items() < parquet_files(folder).items()
    assert pipeline.verify(spark, folder, **orders.at).same == 39


def test_a_running_job_takes_a_topic_that_appears_later(spark, broker, tmp_path):
    first, later = Topic(broker, "log.007").create().write(numbered(3)), Topic(broker, "log.b")
    Topic(broker, "other").create().write(numbered(1))

    def has_both():
        if not later.exists() and first.committed("lag") == [3]:
            later.create().write(numbered(4))
        return later.exists() and later.committed("lag") == [4]

    options = {"pattern": r"log\..*", "interval_s": 0.1, "group": "lag", "should_stop": has_both}
    assert pipeline.archive(spark, tmp_path, **options, **first.at).records == 7
    counts = spark.read.parquet(str(tmp_path)).groupBy("topic").count().collect()
    assert dict(counts) == {"log.007": 3, "log.b": 4}


def test_offsets_that_were_removed_first_are_reported_exactly(spark, orders, folder):
    orders.create(2).write(numbered(10, 2)).delete_below(2)
    assert archive(spark, orders, folder).lost == []
    orders.write(numbered(20, 2, first=10))
    orders.delete_below(8, partition=0)
    orders.delete_below(15, partition=1)
    result = archive(spark, orders, folder)
    assert result.lost == [(orders.name, 0, 5, 7), (orders.name, 1, 5, 14)]
    assert result.records == 7
    assert archive(spark, orders, folder).lost == []
    assert pipeline.verify(spark, folder, **orders.at).findings == [
        ("lost", orders.name, 0, 3, 5, 7),
        ("lost", orders.name, 1, 10, 5, 14),
    ]


def test_a_topic_that_was_created_again_is_not_taken_for_the_old_one(spark, orders, folder):
    archive(spark, orders.create().write(numbered(5)), folder)
    files = parquet_files(folder)
    orders.delete().create().write(numbered(8, first=100))
    with pytest.raises(PipelineError, match=r"created again.*new folder"):
        archive(spark, orders, folder)
    assert parquet_files(folder) == files
    with pytest.raises(PipelineError, match="created again"):
        pipeline.verify(spark, folder, **orders.at)


def test_a_running_job_stops_at_a_topic_that_was_created_again(spark, orders, folder):
    orders.create().write(numbered(5))
    recreated = []

    def recreate():
        if not recreated and orders.committed("lag") == [5]:
            recreated.append(orders.delete().create().write(numbered(8, first=100)))
        return bool(recreated) and orders.committed("lag") == [8]

    options = {"pattern": orders.name, "interval_s": 0.1, "group": "lag", "should_stop": recreate}
    with pytest.raises(PipelineError, match="created again"):
        pipeline.archive(spark, folder, **options, **orders.at)


def test_a_log_that_lost_its_end_is_refused(spark, broker, orders, folder, tmp_path):
    orders.create().write(numbered(2))
    broker.stop()
    shutil.copytree(broker.data_dir, tmp_path / "backup")
    broker.start()
    archive(spark, orders.write(numbered(3)), folder)
    broker.stop()
    shutil.rmtree(broker.data_dir)
    shutil.copytree(tmp_path / "backup", broker.data_dir)
    broker.start()
    with pytest.raises(PipelineError, match="ends at offset 2 and was archived up to 5"):
        archive(spark, orders, folder)


def test_an_unknown_topic_is_named_and_nothing_is_created(spark, orders, folder):
    with pytest.raises(PipelineError, match=f"There is no topic '{orders.name}'"):
        archive(spark, orders, folder)
    assert not orders.exists()
    assert not Path(folder).exists()


def test_a_folder_with_other_files_is_left_alone(spark, orders, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(PipelineError, match="holds other files"):
        archive(spark, orders.create(), tmp_path)
    assert [each.name for each in tmp_path.iterdir()] == ["notes.txt"]


def test_decoding_refuses_a_path_that_spark_takes_for_a_pattern(spark, orders, folder):
    with pytest.raises(PipelineError, match="to decode, choose a path without"):
        archive(spark, orders.create(), folder, decode="json", schema="n INT")
    assert not Path(folder).exists()


def test_a_failed_stream_is_told_without_its_ids():
    text = "[STREAM_FAILED] Query [id = 1, runId = 2] terminated with exception: Disk full"
    assert root_cause(StreamingQueryException(text)) == "Disk full"


def test_a_broker_that_stays_down_is_named_as_the_cause():
    """Spark retries for three minutes before it says this."""
    text = "TimeoutException: Timed out waiting for a node assignment. Call: listNodes"
    with pytest.raises(PipelineError, match="the broker no longer answers"), explained("Archiving"):
        raise StreamingQueryException(text)
