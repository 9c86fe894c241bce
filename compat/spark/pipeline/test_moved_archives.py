"""An archive that was moved or copied, or in which a batch was killed."""

import shutil
import uuid
from pathlib import Path

import duckdb
import pytest

from compat.harness.kbroker_process import KbrokerProcess
from compat.spark.pipeline.avro_orders import FIRST, SWAPPED, value
from compat.spark.pipeline.topics import DAY_MS, MIDNIGHT_MS, Message, Topic, numbered
from kbroker import pipeline
from kbroker.pipeline import PipelineError
from kbroker.pipeline.archive_folder import ArchiveFolder
from kbroker.pipeline.hadoop_paths import HadoopPath
from kbroker.pipeline.leftovers import Leftovers
from tests.support.snippets import ROOT, blocks

# A data directory of 0.1.0, and what that release archived of its two topics, in other folders.
# "avro" has FIRST with id 1, and then DISCOUNTED with id 2. "007" has, as 'id BIGINT, n DOUBLE',
# one good record, one whose n is 2**53 + 1, and two that are not JSON.
RELEASED = ROOT / "tests/releases/0.1.0-archives.tar.gz"


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(RELEASED, tmp_path)
    with KbrokerProcess(data_dir=tmp_path / "data") as broker:
        yield broker


def archive(spark, topic, folder, **options):
    return pipeline.archive(spark, folder, topics=topic.name, once=True, **topic.at, **options)


def parts(folder):
    return sorted(Path(folder).glob("topic=*/*/*.parquet"))


def plant(beside, content):
    """A file as a killed task leaves it."""
    file = beside.with_name(f"part-00000-{uuid.uuid4()}.c000.snappy.parquet")
    file.write_bytes(content)
    return file


def test_a_released_avro_archive_keeps_its_id_and_its_misread_is_found(spark, released, tmp_path):
    topic, folder = Topic(released, "avro"), tmp_path / "avro"
    values = value(SWAPPED, 3, id=3, total=30), value(FIRST, 1, id=4, total=40)
    assert archive(spark, topic.write(Message(None, v) for v in values), folder).quarantined == 1
    rows = spark.read.parquet(str(folder)).orderBy("offset").collect()
    assert [row.data and row.data.total for row in rows] == [1000, 50, None, 40]
    result = pipeline.verify(spark, folder, **topic.at)
    assert (result.same, result.findings) == (4, [("misread", "avro", 0, 1, 1, 1)])


def test_after_a_move_and_a_kill_the_docs_patterns_count_each_record_once(
    spark, released, tmp_path, monkeypatch
):
    topic, folder = Topic(released, "007"), (tmp_path / "json").rename(tmp_path / "archive")
    assert pipeline.verify(spark, folder, **topic.at).findings == [("misread", "007", 0, 1, 1, 1)]
    left, mine = [], []
    for [file] in parts(folder), parts(folder / "_quarantine"):
        whole = file.read_bytes()
        left += [plant(file, content) for content in (b"", whole[:-20], whole)]
        mine.append(file.with_name("_notes.txt"))
        mine[-1].write_text("mine")
    assert archive(spark, topic.write([Message(None, b"?")]), folder).quarantined == 1
    assert [file for file in left + mine if file.exists()] == mine

    monkeypatch.chdir(tmp_path)
    [code] = (each for each in blocks("docs/pipeline.md", "python") if "duckdb" in each)
    exec(code, found := {})
    for frame in found["records"].df(), found["frame"]:
        assert sorted(zip(frame["topic"], frame["offset"], strict=True)) == [
            ("007", offset) for offset in range(5)
        ]
    assert sorted(found["quarantined"].df()["offset"]) == [2, 3, 4]
    assert spark.read.parquet(str(folder)).count() == 5
    assert spark.read.parquet(str(folder / "_quarantine")).count() == 3


def test_verify_and_replay_read_a_copys_own_files(spark, broker, orders, folder, tmp_path):
    days = [Message(None, b"%d" % n * 50, MIDNIGHT_MS + n * DAY_MS) for n in range(4)]
    archive(spark, orders.create().write(days), tmp_path / "original")
    shutil.copytree(tmp_path / "original", folder, ignore=shutil.ignore_patterns("*.crc"))
    target = Topic(broker)
    pipeline.replay(spark, folder, to_topic=target.name, **orders.at)
    assert target.read() == days

    deleted, emptied, changed, _ = damaged = parts(folder)
    deleted.unlink()
    emptied.write_bytes(b"")
    content = bytearray(changed.read_bytes())
    content[content.index(b"2", 100)] ^= 1
    changed.write_bytes(content)
    orders.delete_below(1)  # The log no longer shows that the first file is missing.
    result = pipeline.verify(spark, folder, **orders.at)
    assert result.unreadable_files == [str(each.relative_to(folder)) for each in damaged[:3]]
    assert result.findings == [
        ("missing", orders.name, 0, 2, 1, 2),
        ("unreadable", orders.name, -1, 0, -1, -1),
    ]
    with pytest.raises(PipelineError, match="is missing or damaged"):
        pipeline.replay(spark, folder, to_topic=target.name, **orders.at)


def test_a_move_is_finished_after_a_kill_and_a_partial_copy_is_refused(
    spark, orders, folder, tmp_path, monkeypatch
):
    original = tmp_path / "original"
    interval = "spark.sql.streaming.fileSink.log.compactInterval"
    spark.conf.set(interval, 2)
    try:
        archive(spark, orders.create().write(numbered(3)), original, max_batch_records=1)
    finally:
        spark.conf.unset(interval)
    for lacking in "_spark_metadata", "_checkpoint", "1.compact":
        copy = tmp_path / f"no{lacking}"
        shutil.copytree(original, copy, ignore=shutil.ignore_patterns(lacking))
        before = sorted(copy.rglob("*"))
        with pytest.raises(PipelineError, match=r"is incomplete|lacks batch 1"):
            archive(spark, orders, copy)
        assert sorted(copy.rglob("*")) == before

    original.rename(folder)
    rename = HadoopPath.rename

    def killed_at_the_compact_file(self, to):
        if to.uri.endswith(".compact"):
            raise KeyboardInterrupt
        rename(self, to)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(HadoopPath, "rename", killed_at_the_compact_file)
        archive(spark, orders, folder)
    assert ArchiveFolder(spark, folder).records().count() == 3
    assert archive(spark, orders.write(numbered(1, first=3)), folder).records == 1
    assert spark.read.parquet(folder).count() == 4


def test_no_file_of_a_running_batch_and_no_only_copy_is_deleted(spark, orders, tmp_path):
    archive(spark, orders.create().write(numbered(2)), tmp_path)
    [committed] = parts(tmp_path)
    other, partly = plant(committed, b""), plant(committed, b"")
    for file, shift in (other, 10), (partly, 1):
        rows = f'SELECT * REPLACE ("offset" + {shift} AS "offset") FROM read_parquet(?)'
        duckdb.sql(rows, params=[str(committed)]).write_parquet(str(file))
    running = plant(committed, b"")
    begun = shutil.copy(tmp_path / "_checkpoint/offsets/0", tmp_path / "_checkpoint/offsets/1")
    sink = ArchiveFolder(spark, tmp_path).sink
    Leftovers(sink).remove()
    assert running.exists()

    begun.unlink()
    Leftovers(sink).remove()
    assert parts(tmp_path) == sorted([committed, other])
    assert partly.with_name(f"_{partly.name}.uncommitted").exists()


def test_stats_removes_a_killed_attempt_at_a_batch_that_now_has_no_rows(spark, orders, tmp_path):
    options = {"topics": orders.create().write(numbered(1)).name, "group": "lag", **orders.at}
    (tmp_path / "_stats").write_text("windows of 60 s")
    left = tmp_path / "batch=0/_temporary/0/part-00000.snappy.parquet"
    left.parent.mkdir(parents=True)
    left.touch()
    pipeline.stats(spark, tmp_path, should_stop=lambda: orders.committed("lag") == [1], **options)
    assert not left.exists()
