"""The benchmark runs, notices wrong answers and reports the right way round. Nothing is timed."""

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
from compat.bench.publish import PAGE, block, publish, published_results
from compat.bench.row import CHECKED, INTERPRETED, NO_SYNC, Figure, Result, WrongAnswer
from compat.bench.rows import ON_REQUEST, RECORDS, ROWS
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
