import gzip
import json
from collections import defaultdict

import pytest

from kbroker import pipeline
from kbroker.pipeline import PipelineError
from tests.support.csv_samples import CLEAN, EXPECTED, SAVED_AS, STATEMENT


@pytest.fixture
def load(spark, orders, tmp_path):
    def load(name, content, **options):
        (tmp_path / name).write_bytes(content)
        result = pipeline.load(spark, tmp_path / name, orders.name, **options, **orders.at)
        found = sorted((each.key, each.value) for each in orders.read())
        assert result.records == len(found)
        return found

    return load


def test_csv_files_load_as_the_clean_one_does(spark, orders, tmp_path, caplog):
    """tests/files has the reader's cases. Here its bytes come through Spark."""
    contents = [*SAVED_AS.values()]
    contents.remove(SAVED_AS["a comma ends each line"])  # That one has a fourth column.
    for number, content in enumerate([*contents, b""]):
        (tmp_path / f"my [orders] {number}% é+.csv").write_bytes(content)
    (tmp_path / "orders.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    result = pipeline.load(spark, tmp_path, orders.name, key="zip", **orders.at)
    found = sorted((each.key, each.value) for each in orders.read())
    assert found == sorted(EXPECTED * (len(contents) + 1))
    assert result.records == len(found)
    assert "skipping what is above the header" in caplog.text


def test_the_options_of_csv(load):
    content = "Konto;1\nŁódź;1.234,5\nSuma;1.234,5\n".encode("cp1250")
    options = {"encoding": "cp1250", "skip_rows": 1, "skip_footer": 1, "decimal_comma": True}
    assert load("a.csv", content, no_header=True, key="column_1", **options) == [
        ("Łódź".encode(), '{"column_1":"Łódź","column_2":1234.5}'.encode())
    ]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_the_producer_follows_the_topics_size_limit(load, orders, ending):
    line = "{},{}\n" if ending == "csv" else '{{"n":{},"text":"{}"}}\n'
    lines = [line.format(n, "x" * (2_000_000 if n == 6 else 1)) for n in range(10)]
    content = ("n,text\n" * (ending == "csv") + "".join(lines)).encode()
    with pytest.raises(PipelineError, match=r'"n":6.* takes 2,000,092 bytes.* max.message.bytes'):
        load(f"a.{ending}", content, key="n")
    assert not orders.exists()
    orders.create(settings={"max.message.bytes": "2000092"})
    assert [json.loads(value)["n"] for _, value in load(f"a.{ending}", content, key="n")] == [
        *range(10)
    ]


def test_batches_fit_a_small_limit(load, orders):
    orders.create(settings={"max.message.bytes": "2000"})
    assert len(load("a.jsonl", b'{"n":1}\n' * 3000, key="n")) == 3000


def test_json_lines_are_sent_as_they_are(load):
    content = b'\xef\xbb\xbf{"id": "007", "n": 1.10}\r\n\r\n{"id": 8}'
    expected = [(b"007", b'{"id": "007", "n": 1.10}'), (b"8", b'{"id": 8}')]
    assert load("orders.jsonl", content, key="id") == expected


def test_parquet(spark, orders, tmp_path):
    rows = spark.createDataFrame([(7, None), (8, [1.5])], "`order.id` INT, prices ARRAY<DOUBLE>")
    rows.write.parquet(str(tmp_path / "orders"))
    pipeline.load(spark, tmp_path / "orders", orders.name, key="order.id", **orders.at)
    assert {each.key: json.loads(each.value) for each in orders.read()} == {
        b"7": {"order.id": 7, "prices": None},
        b"8": {"order.id": 8, "prices": [1.5]},
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", STATEMENT.encode(), "give --skip-rows 2"),
        ("a.csv", b"zip,b\n" + b"1,2\n" * 400_000 + b"1,2,3\n", "line 400002, is a row without"),
        ("_a.csv", b"zip,b\n1,2\n", "_a.csv"),
        ("a.jsonl", b"{'zip': 1}", "no JSON object"),
        ("a.csv", b"Zip,b\n1,2\n", "no column 'zip': choose one of 'Zip'"),
        ("a.csv", b"", "is empty"),
        ("a.csv", b"PK\3\4...", "a workbook"),
        ("a.jsonl", b'[\n{"zip": 1}\n]', "no JSON object, '\\['"),
        ("a.jsonl", b'{"zip": 1}{"zip": 2}', "no JSON object"),
        ("a.jsonl", '{"zip": 1}'.encode("utf-16"), "UTF-16"),
        ("a.jsonl", b'{"other": 1}', "No line has a field 'zip'"),
        ("a.parquet", b"zip\n1\n", "Parquet"),
        ("a.bin", b"zip\n1\n", "shows no format"),
    ],
    ids=lambda each: each[:20],
)
def test_a_faulty_file_is_refused_before_anything_is_sent(load, orders, name, content, message):
    with pytest.raises(PipelineError, match=message) as refusal:
        load(name, content, key="zip")
    assert "\n" not in str(refusal.value)
    assert not orders.exists()


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_each_keys_order_is_kept_across_files_and_splits(spark, orders, tmp_path, ending):
    header, row = ("key,n\n", "%d,%d\n") if ending == "csv" else ("", '{"key":%d,"n":%d}\n')
    # Spark starts on the largest file, which here comes last.
    for name, numbers in ("a", range(500)), ("b", range(500, 5000)):
        lines = "".join(row % (n % 11, n) for n in numbers)
        (tmp_path / f"{name}.{ending}").write_text(header + lines)
    spark.conf.set("spark.sql.files.maxPartitionBytes", 10_000)
    try:
        pipeline.load(spark, tmp_path, orders.name, key="key", **orders.at)
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    by_key = defaultdict(list)
    for each in orders.read():
        by_key[int(each.key)].append(json.loads(each.value)["n"])
    assert by_key == {key: list(range(key, 5000, 11)) for key in range(11)}
