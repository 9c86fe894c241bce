"""The benchmark runs, notices wrong answers and reports the right way round. Nothing is timed."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from compat.bench import load
from compat.bench.__main__ import WITHOUT_KAFKA
from compat.bench.bystander import STALL, Bystander
from compat.bench.connection import Connection
from compat.bench.producer_stream import ProducerStream
from compat.bench.publish import PAGE, block, publish, published_results
from compat.bench.row import CHECKED, INTERPRETED, NO_SYNC, Figure, Result, WrongAnswer
from compat.bench.rows import AT_DEFAULTS, ON_REQUEST, RECORDS, ROWS, slowed
from compat.bench.slow_sync import SYNC_MS, SlowSyncKbroker, SlowSyncs
from compat.bench.stream import Stream
from compat.bench.table import tables
from compat.bench.topics import temporary_topic
from compat.harness.kafka_jars import kafka_jars
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.programs import require
from tests.support.waiting import wait_until

PNG_SIGNATURE = b"\x89PNG"
COST = Figure("Cost", "s")
RATE = Figure("Rate", "per second", more_is_better=True)


@pytest.mark.release
@pytest.mark.timeout(900)
def test_every_row_runs_on_both_brokers(tmp_path):
    # These skip where the benchmark would exit.
    require("java")
    require("etcd")
    kafka_jars()
    chart = tmp_path / "chart.png"
    command = [sys.executable, "-m", "compat.bench", "--rounds=1", "--scale=0.005", "--chart"]
    only = [f"--only={n}" for n in (*(row.name for row in ROWS + ON_REQUEST), *WITHOUT_KAFKA)]
    checkout = Path(__file__).parents[2]

    output = subprocess.check_output([*command, chart, *only], cwd=checkout, text=True)

    for figure in (figure for row in ROWS + ON_REQUEST for figure in row.figures):
        assert f"| {figure.title} " in output
    assert all(f"| {each.TITLE} " in output for each in WITHOUT_KAFKA.values())
    assert chart.read_bytes().startswith(PNG_SIGNATURE)


def test_the_rows_at_defaults_run_on_kbroker():
    require("cc")
    require("java")
    require("etcd")
    kafka_jars()
    options = "--only=defaults", "--kbroker-only", "--rounds=1", "--scale=0.005"
    command = [sys.executable, "-m", "compat.bench", *options]

    output = subprocess.check_output(command, cwd=PAGE.parents[1], text=True)

    labels = [figure.label for row in AT_DEFAULTS for figure in row.figures]
    assert re.findall(r"^\| (.*\)) +\| [\d.,]+ +\|$", output, re.MULTILINE) == labels
    _, slowed_us = re.findall(r"A bare sync took ([\d.,]+)", output)
    assert float(slowed_us.replace(",", "")) >= SYNC_MS * 1000


def test_every_kind_of_sync_is_slowed_and_no_plain_write(tmp_path):
    syncs = SlowSyncs(tmp_path)
    program = """if True:
        import os
        plain, synced = (os.open("file", os.O_WRONLY | os.O_CREAT | f) for f in (0, os.O_DSYNC))
        for file in plain, synced:
            os.write(file, b"a")
            os.writev(file, [b"a"])
            os.pwrite(file, b"a", 0)
            os.pwritev(file, [b"a"], 0)
        os.pwritev(plain, [b"a"], 0, os.RWF_DSYNC)
        os.fsync(plain)
        os.fdatasync(plain)
    """
    environment = os.environ | syncs.environment
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
    assert syncs.count == 7


def test_a_slowed_row_gives_no_figure_if_its_writes_are_not_synced():
    (row,) = [each for each in slowed.ROWS if each.name == "flush-slowed"]
    with SlowSyncKbroker({"durability": "os"}) as broker, pytest.raises(WrongAnswer, match="syncs"):
        row.measure(broker, 1)


def test_other_records_than_those_sent_are_noticed(real_kafka):
    with temporary_topic(real_kafka, 2) as topic:
        # The two differ only in their producer ids and times.
        sent, unsent = (ProducerStream(real_kafka, topic, [[0, 1]] * 3, (1, 5)) for _ in range(2))
        load.write(real_kafka, [sent], 3)
        sent.check_stored(real_kafka)
        with pytest.raises(WrongAnswer, match="does not hold what was written"):
            unsent.check_stored(real_kafka)


def test_one_changed_byte_in_a_fetched_batch_is_noticed(real_kafka):
    with temporary_topic(real_kafka) as topic, Connection(real_kafka) as connection:
        stream = Stream(topic)
        load.write(real_kafka, [stream], 3)
        connection.send(stream.fetch_frame(0))
        reply = bytearray(connection.receive())

    assert stream.check_fetched(0, reply) == 3
    reply[len(reply) // 2 + 20] ^= 1
    with pytest.raises(WrongAnswer, match="not what was written"):
        stream.check_fetched(0, reply)


def test_refused_write_gives_no_figure(real_kafka):
    with temporary_topic(real_kafka) as topic, pytest.raises(WrongAnswer, match="Produce"):
        load.write(real_kafka, [Stream(topic, record_bytes=2_000_000)], 1)


@pytest.mark.parametrize(
    ("figure", "ours", "cells"),
    [
        (COST, [1, 2, 3], ["2.00 (1.00 to 3.00)", "8.00 (7.00 to 9.00)", "0.250", "kbroker"]),
        (RATE, [1, 2, 3], ["2.00 (1.00 to 3.00)", "8.00 (7.00 to 9.00)", "0.250", "Kafka"]),
        (COST, [2, 4, 7.5], ["4.00 (2.00 to 7.50)", "8.00 (7.00 to 9.00)", "0.500", "level"]),
    ],
)
def test_table_names_a_winner_only_when_the_rounds_do_not_overlap(figure, ours, cells):
    (table,) = tables([Result(NO_SYNC, figure, {"kbroker": ours, "Kafka": [9, 7, 8]})]).values()
    line = table.splitlines()[-1]
    assert [cell.strip() for cell in line.split("|")[2:-1]] == cells


def test_publishing_replaces_the_measured_table_and_leaves_the_rest(tmp_path):
    require("java")
    page = Path(shutil.copy(PAGE, tmp_path))
    old, new = RECORDS[0].figures[0], RECORDS[1].figures[0]
    rounds = {"kbroker": [1500, 1000, 2500], "Kafka": [0.25], INTERPRETED: [7]}
    for figure in old, new:
        (table,) = tables([Result(CHECKED, figure, rounds)]).values()
        publish({CHECKED.title: (table, 3)}, page)

    text, original = page.read_text(), PAGE.read_text()
    written, replaced = block(text, CHECKED.title), block(original, CHECKED.title)
    assert table in written[1] and old.label not in written[1]
    assert text.replace(written[0], "") == original.replace(replaced[0], "")
    charted = published_results(text)
    assert [(r.figure, r.ratio) for r in charted if r.setup == CHECKED] == [(new, 6000)]
    assert NO_SYNC in {each.setup for each in charted}
    assert (tmp_path / "bench.png").read_bytes().startswith(PNG_SIGNATURE)


def test_the_page_has_a_block_for_every_table():
    titles = {row.setup.title for row in ROWS + ON_REQUEST}
    titles |= {module.TITLE for module in WITHOUT_KAFKA.values()}
    assert set(re.findall("<!-- table: (.*) -->", PAGE.read_text())) == titles


def test_a_part_of_a_table_is_not_published():
    command = [sys.executable, "-m", "compat.bench", "--publish", "--only=compaction"]
    run = subprocess.run(command, cwd=PAGE.parents[1], capture_output=True, text=True)
    assert run.returncode == 2 and "every row of a table" in run.stderr


def test_the_bystander_sees_a_broker_that_stands_still():
    with KbrokerProcess() as broker:
        bystander = Bystander(broker, linger_s=0)
        with bystander.watching("frozen"):
            broker.freeze()
            wait_until(lambda: psutil.Process(broker.pid).status() == psutil.STATUS_STOPPED)
            time.sleep(0.3)
            broker.thaw()
    # Only a lower bound, with room for a last reply that the bystander reads late.
    assert bystander.figures["frozen"][STALL] >= 100
