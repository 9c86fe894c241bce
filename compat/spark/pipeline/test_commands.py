"""What the commands print, and how they exit."""

import json
import logging
import os

import pytest

from compat.spark.pipeline import programs
from compat.spark.pipeline.avro_orders import FIRST, SWAPPED, value
from compat.spark.pipeline.tables import as_json
from compat.spark.pipeline.topics import Message, Topic, numbered
from kbroker import pipeline
from kbroker.cli.main import main


@pytest.fixture
def run(spark, broker, capsys, caplog, monkeypatch):
    """In this process and on its Spark, which spares each command the start of a JVM."""
    monkeypatch.setattr(pipeline, "spark_session", lambda *_, **__: spark)
    monkeypatch.setattr(spark, "stop", lambda: None)
    for name in "py4j", "kbroker.pipeline":
        caplog.set_level(logging.INFO, name)  # It restores the levels, which a command changes.

    def run(*arguments):
        code = main(["pipeline", *map(str, arguments), "--bootstrap", broker.bootstrap_servers])
        return code, capsys.readouterr().out

    return run


def test_each_job_ends_with_its_counts(run, tmp_path):
    file, archive = tmp_path / "orders.csv", tmp_path / "archive"
    file.write_text("who,n\n\x1b[2J,1\nann,2\nann,3\n")
    loaded = run("load", "--from", file, "--topic", "orders", "--key", "who")
    assert loaded == (0, "Loaded 3 records from 1 file into orders.\n")
    archived = run("archive", "--topics", "orders", "--to", archive, "--once")
    assert archived == (0, "Archived 3 records in 1 batch.\n")
    code, table = run(
        "stats", "--topics", "orders", "--window", "9999w", "--to-topic", "s", "--once"
    )
    assert code == 0
    assert table.splitlines()[1].split()[:3] == ["orders", "1", "3"]
    assert table.endswith("ann (2)\n")
    verified = run("verify", "--archive", archive)
    assert verified == (0, "3 records the same, 0 no longer in the log, 0 findings.\n")
    code, text = run("replay", "--archive", archive, "--to-topic", "copy", "--from", "1h", "--json")
    assert (code, json.loads(text)) == (0, {"records": 3, "topics": {"copy": 3}, "shifted": 0})


def test_table_ends_with_its_counts(run, orders, tmp_path):
    orders.create().write(as_json({"id": 1}, {"id": 2}, b"{"))
    path = tmp_path / "orders"
    assert run("table", "--topic", orders.name, "--to", path, "--once") == (
        0,
        f"Wrote 2 records in 1 batch.\n1 record did not fit: see {path}.rejected.\n",
    )


def test_verify_exits_1_on_a_finding(run, orders, tmp_path):
    archive = "archive", "--topics", orders.create().name, "--to", tmp_path, "--once"
    run(*archive)
    orders.write(numbered(5)).delete_below(3)
    assert f"Lost: {orders.name}-0 offsets 0 to 2 were removed" in run(*archive)[1]
    code, text = run("verify", "--archive", tmp_path)
    assert code == 1
    assert text.splitlines()[1].split() == ["lost", orders.name, "0", "3", "0", "2"]


def test_the_flags_of_schema_ids_reach_both_jobs(run, orders, tmp_path):
    values = value(SWAPPED, 2, id=1, total=5), value(FIRST, 1, id=1, total=5)
    orders.create().write(Message(None, each) for each in values)
    decoding = "--decode", "avro", "--schema", FIRST, "--registry-prefix", "--schema-id", 1
    _, text = run("archive", "--topics", orders.name, "--to", tmp_path, "--once", *decoding)
    assert "1 record did not decode" in text
    [file] = tmp_path.glob("_quarantine/topic=*/*/*.parquet")
    file.unlink()
    code, text = run("verify", "--archive", tmp_path, "--schema-id", 2)
    assert code == 1
    assert [line.split()[0] for line in text.splitlines()[1:3]] == ["ambiguous", "unreadable"]
    assert f"Missing or damaged: '{file.relative_to(tmp_path)}'" in text


def only_line(ended):
    assert (ended.returncode, ended.stdout) == (1, "")
    [line] = (each for each in ended.stderr.splitlines() if each != "starting Spark")
    return line


def test_an_unknown_topic_gives_one_line(orders, tmp_path):
    ended = programs.run("archive", orders, "--topics", "typo", "--to", tmp_path)
    assert "There is no topic 'typo'" in only_line(ended)


def test_a_broker_that_is_down_gives_one_line(broker, tmp_path):
    broker.stop()
    ended = programs.run("verify", Topic(broker), "--archive", tmp_path)
    assert f"No broker answers at {broker.bootstrap_servers}" in only_line(ended)


@pytest.mark.parametrize(
    ("variable", "cause"), [("JAVA_HOME", "Java"), ("KBROKER_SPARK_JARS_DIR", "spark-sql-kafka")]
)
def test_a_missing_part_gives_one_line(orders, tmp_path, variable, cause):
    environment = os.environ | {variable: str(tmp_path)}
    assert cause in only_line(programs.run("verify", orders, "--archive", "a", env=environment))
