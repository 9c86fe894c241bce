import csv
import json
import math
import os
import re
import resource
import signal
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from io import BytesIO, StringIO

import duckdb
import pyarrow as pa
import pytest
from pyarrow import parquet

from kbroker.columns.raw import KAFKA_FIELD
from kbroker.frames.file_formats import write_csv, write_jsonl
from kbroker.protocol.records import Record, build_batch
from tests.support import requests
from tests.support.commands import Commands
from tests.support.schema_records import InProcess
from tests.support.waiting import wait_until
from tests.support.wire import Wire

ENDINGS = "parquet", "csv", "jsonl"


@pytest.fixture
def command(kafka_broker, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return InProcess(capsys, tmp_path, "--bootstrap", kafka_broker.bootstrap_servers)


def written(write, **columns):
    rows = pa.record_batch(columns)
    rows = rows.append_column(KAFKA_FIELD, pa.nulls(len(rows), KAFKA_FIELD.type))
    write(file := BytesIO(), rows.schema, [rows])
    return file.getvalue().decode()


def cells(text):
    assert text.startswith("\ufeff")
    return list(csv.DictReader(StringIO(text[1:], newline="")))


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_column_that_the_last_record_adds(kafka_broker, command, tiny_chunks, ending):
    for value in {"n": -1, "city": "Zürich"}, {"n": 2}, {"n": 0.5, "new": True}:
        kafka_broker.produce("t", value)
    name = f"t.{ending}"
    [outcome] = command.json("export", "t", "--to", name)
    assert (outcome["rows"], outcome["bytes"]) == (3, os.path.getsize(name))
    found = duckdb.sql(f"SELECT n, city, new FROM '{name}'").fetchall()
    assert found == [(-1, "Zürich", None), (2, None, None), (0.5, None, True)]
    assert os.listdir() == [name]


def test_an_empty_topic_gives_files_without_rows(kafka_broker, command, tmp_path):
    kafka_broker.create_topic("t")
    for ending in ENDINGS:
        assert command("export", "t", "--to", f"t.{ending}").startswith("Exported 0 rows")
    assert parquet.read_table("t.parquet").column_names == ["_kafka"]
    assert (tmp_path / "t.csv").read_text("utf-8-sig").startswith('"_kafka.topic",')
    assert (tmp_path / "t.jsonl").read_text() == ""


def test_the_flags_select(kafka_broker, command):
    kafka_broker.create_topic("t", 2)
    for n, key in enumerate("abbcde"):
        for partition in 0, 1:
            kafka_broker.produce(
                "t", {"n": n}, key=key, partition=partition, timestamp_ms=10**12 + n
            )

    def exported(*flags):
        command("export", "t", "--to", "t.parquet", "--partition", 1, *flags)
        return parquet.read_table("t.parquet")["n"].to_pylist()

    assert exported("--from-offset", 1, "--to-offset", 4, "--last-per-key") == [2, 3]
    assert exported("--from", 10**12 + 3, "--to-time", 10**12 + 5) == [3, 4]


def test_rejected_records_go_to_a_file_beside_it(kafka_broker, command, tmp_path, tiny_chunks):
    for value in {"n": 2**53 + 1, "tags": []}, {"n": 0.5}, b"\xffbroken", {"tags": [1]}:
        kafka_broker.produce("t", value)
    code, output, errors = command.run("export", "t", "--to", "t.csv")
    assert code == 3 and output.startswith("Exported 2 rows ")
    assert "2 records did not fit; see t.csv.rejected. The first is offset 1 of t-0" in errors
    rejected = list(map(json.loads, (tmp_path / "t.csv.rejected").read_text().splitlines()))
    assert [(each["_kafka"]["offset"], each["value"]) for each in rejected] == [
        (1, '{"n": 0.5}'),
        (2, "base64:/2Jyb2tlbg=="),
    ]
    assert [each["tags"] for each in cells((tmp_path / "t.csv").read_text())] == ["[]", "[1]"]
    assert command.run("export", "t", "--to", "t.csv", "--allow-rejected") == (0, output, errors)
    command("export", "t", "--to", "t.csv", "--from-offset", 3)
    assert os.listdir() == ["t.csv"]


def test_a_replaced_file_keeps_its_mode_and_its_links(kafka_broker, command, tmp_path):
    kafka_broker.produce("t", {"n": 1})
    (private := tmp_path / "private.csv").touch(0o600)
    os.symlink(private, "link.csv")
    command("export", "t", "--to", "link.csv")
    assert private.stat().st_mode & 0o777 == 0o600 and len(cells(private.read_text())) == 1


def test_a_wrong_place_is_refused_before_anything_is_read(command):
    os.mkdir("folder.csv")
    assert "must end in one of" in command.error("export", "t", "--to", "t.xlsx", code=2)
    assert "is not a file" in command.error("export", "t", "--to", "folder.csv", code=2)
    assert "cannot write no/t.csv: No such" in command.error("export", "t", "--to", "no/t.csv")
    assert os.listdir() == ["folder.csv"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_write_that_fails_leaves_the_old_files(kafka_broker, command, tmp_path, ending):
    kafka_broker.produce("t", b"{", *({"noise": os.urandom(500).hex()} for _ in range(100)))
    old = {f"t.{ending}": "rows", f"t.{ending}.rejected": "rejected"}
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        complaint = command.error("export", "t", "--to", f"t.{ending}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert complaint == f"kbroker: cannot write t.{ending}: File too large"
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == old


def test_a_stopped_export_leaves_the_old_file(kafka_broker, tmp_path):
    kafka_broker.produce("t", {"n": 1})
    kafka_broker.delay_next("Fetch", 3600)
    (file := tmp_path / "t.csv").write_text("old")
    line = Commands(kafka_broker.bootstrap_servers).line("export", "t", "--to", file)
    with subprocess.Popen(line, stderr=subprocess.PIPE) as process:
        wait_until(lambda: not kafka_broker.pending_faults)
        process.send_signal(signal.SIGTERM)
        assert (process.wait(), process.stderr.read()) == (130, b"")
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == "old"


_PEAK_OF_ARROW = """if True:
    import sys, pyarrow
    from kbroker.cli.main import main
    from kbroker.frames import last_values, topic_reader
    topic_reader.CHUNK_BYTES = last_values.MAX_INDEX_BYTES = 256 * 1024
    for flags in [], ["--last-per-key"]:
        assert main([*sys.argv[1:], *flags]) == 0
    print(pyarrow.default_memory_pool().max_memory())
"""


def test_memory_holds_a_small_part_of_the_topic(kafka_broker, tmp_path):
    kafka_broker.create_topic("t")
    value = json.dumps({"text": "x" * 1000}).encode()
    with Wire(kafka_broker.bootstrap_servers) as wire:
        for start in range(0, 20_000, 100):  # 20 MB of keys, and as much of values.
            records = [Record(b"%01000d" % n, value, 1) for n in range(start, start + 100)]
            assert not requests.produce(wire, "t", build_batch(records)).error_code
    kafka_broker.produce("t", {"last": 1}, key="last")
    file = tmp_path / "t.parquet"
    arguments = "export", "t", "--to", file, "--bootstrap", kafka_broker.bootstrap_servers
    output = subprocess.check_output([sys.executable, "-c", _PEAK_OF_ARROW, *arguments])
    assert output.count(b"Exported 20,001 rows") == 2 and int(output.split()[-1]) < 10_000_000
    assert parquet.read_schema(file).names == ["text", "last", "_kafka"]


def test_text_stays_text_in_a_spreadsheet():
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " \u200b=1", "\t1", "\r1", "\uff1d1"]
    marked = [*formulas, "007", "1234567890123456", "1E5", "'", "'=1"]
    plain = ["a=1", "12", "0", "Zoë", 'a,"b"\nc', ""]
    texts = marked + plain
    columns = {"=header": texts, "bytes": [b"=1"] * len(texts), "n": [-5] * len(texts)}
    text = written(write_csv, **columns)
    assert [row["'=header"] for row in cells(text)] == [f"'{each}" for each in marked] + plain
    assert text.count(',"\'=1",-5,') == len(texts)


def test_no_formula_starts_where_a_spreadsheet_cuts_at_semicolons():
    texts = ["a;=1", 'a;"=1', "a; \t+1;@b", "a\r\n-1", "a;\n=1", "a;;=1", "a;'b", "';'=1", "a; b"]
    lists = [[each] for each in texts]
    text = written(write_csv, n=[1] * len(texts), text=texts, list=lists, **{"x;=1": texts})
    cut = [cell for row in csv.reader(StringIO(text, newline=""), delimiter=";") for cell in row]
    assert [cell for cell in cut if cell.lstrip().startswith(tuple("=+-@"))] == []
    assert [re.sub(r"(^|[;\r\n])'", r"\1", row["text"]) for row in cells(text)] == texts
    assert [json.loads(row["list"]) for row in cells(text)] == lists
    assert '"a; b"' in text


def test_csv_tells_null_from_empty_and_keeps_numbers():
    text = written(write_csv, text=[None, ""], x=[-1.5, -math.inf], exact=[Decimal("-0.10"), None])
    assert text.splitlines()[1:] == [',"-1.5",-0.10,,,,,,', '"","\'-inf",,,,,,,']


def test_nested_and_binary_values_lose_nothing():
    time, day = datetime(2026, 3, 1, 12, 0, 0, 5, UTC), date(2026, 3, 1)
    inner = {"time": time, "day": day, "exact": Decimal("1.10"), "id": 2**63 - 1, "none": None}
    columns = {
        "inner": pa.array([[inner, inner | {"none": "é"}]]),
        "floats": [[0.1, math.nan, -math.inf]],
        "bytes": [[b"", "é".encode(), b"\xff", b"\0", b"base64:"]],
        "map": pa.array([{7: day}], pa.map_(pa.int64(), pa.date32())),
    }
    inner |= {"time": "2026-03-01 12:00:00.000005Z", "day": "2026-03-01", "exact": "1.10"}
    expected = {
        "inner": [inner, inner | {"none": "é"}],
        "floats": [0.1, "NaN", "-Infinity"],
        "bytes": ["", "é", "base64:/w==", "base64:AA==", "base64:YmFzZTY0Og=="],
        "map": {"7": "2026-03-01"},
    }
    assert json.loads(written(write_jsonl, **columns)) == expected | {"_kafka": None}
    [row] = cells(written(write_csv, **columns))
    assert {name: json.loads(row[name]) for name in columns} == expected


def test_the_arrow_extra_is_enough(kafka_broker, tmp_path):
    kafka_broker.produce("t", {"n": 1}, key="k")
    absent = "aiohttp", "avro", "google", "jsonschema", "numpy", "pandas", "pyspark"
    for name in absent:
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    code = "import sys; from kbroker.cli.main import main; sys.exit(main())"
    arguments = "export", "t", "--to", "t.csv", "--last-per-key"
    line = [sys.executable, "-c", code, *arguments, "--bootstrap", kafka_broker.bootstrap_servers]
    assert subprocess.check_output(line, cwd=tmp_path).startswith(b"Exported 1 row ")
