"""`produce --format csv`, and the topic's size limit in every format."""

import json

import pytest

from kbroker.client.producer import batch_bytes
from kbroker.protocol.records import Record, build_batch
from tests.support.commands import Commands
from tests.support.csv_samples import EXPECTED, SAVED_AS, STATEMENT
from tests.support.schema_records import InProcess

CSV = "produce", "t", "--format", "csv"
DATE = {"type": "int", "logicalType": "date"}
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}
AVRO_TYPES = {
    "zip": "string",
    "id": "long",
    "price": MONEY,
    "paid": "boolean",
    "day": DATE,
    "note": ["null", "string"],
    "tags": {"type": "array", "items": "string"},
}
JSON_TYPES = {
    "zip": {"$ref": "#/definitions/code"},
    "id": {"type": "integer"},
    "price": {"anyOf": [{"type": "number"}, {"type": "null"}]},
    "paid": {"enum": [True, False]},
    "day": {"type": "string"},
    "note": {"type": ["string", "null"]},
    "tags": {"type": "array"},
}
SCHEMAS = {
    "avsc": json.dumps(
        {
            "type": "record",
            "name": "Order",
            "fields": [{"name": name, "type": each} for name, each in AVRO_TYPES.items()],
        }
    ),
    "json": json.dumps({"properties": JSON_TYPES, "definitions": {"code": {"type": "string"}}}),
    "proto": """syntax = "proto3"; message Order { string zip = 1; int64 id = 2; double price = 3;
        bool paid = 4; string day = 5; optional string note = 6; repeated string tags = 7; }""",
}
ORDERS = (
    "zip;id;price;paid;day;note;tags\n"
    '12345;9007199254740993;1.234,50;TRUE;2026-01-05;12;"[""a""]"\n'
    "1.234;007;2;false;2026-01-06;;[]\n"
)


@pytest.fixture
def run(kafka_broker, capsys, tmp_path):
    return InProcess(capsys, tmp_path, "--bootstrap", kafka_broker.bootstrap_servers)


@pytest.fixture
def register(kafka_broker, capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("KBROKER_SCHEMA_REGISTRY", kafka_broker.schema_registry_url)

    def register(subject, ending, text):
        (file := tmp_path / f"schema.{ending}").write_text(text)
        InProcess(capsys, tmp_path)("schemas", "register", file, "--subject", subject)

    return register


def test_a_pipe_gives_the_records_of_load(kafka_broker):
    kbroker = Commands(kafka_broker.bootstrap_servers)
    output = kbroker(*CSV, "--key", "zip", "--header", "a=1", stdin=SAVED_AS["Windows-1252"])
    assert output == "Wrote 3 records to t.\n"
    assert [(each.key, each.value) for each in kafka_broker.read("t")] == EXPECTED
    assert [each.headers for each in kafka_broker.read("t")] == [[("a", b"1")]] * 3


def test_a_refusal_creates_no_topic_and_its_flag_settles_it(run, kafka_broker):
    assert "give --skip-rows 2 if so" in run.error(*CSV, stdin=STATEMENT)
    assert "line 5002" in run.error(*CSV, stdin="a,b\n" + "1,2\n" * 5000 + "3,4,5\n")
    assert run.json("topics", "list") == [[]]
    run(*CSV, "--skip-rows", 2, "--key-field", "Payee", stdin=STATEMENT)
    assert [each.key.decode() for each in kafka_broker.read("t")] == ["Café Nero", "Salary"]


def test_the_flags_of_csv_need_that_format(run):
    complaint = run.error("produce", "t", "--skip-rows", 0, stdin="a\n", code=2)
    assert "--skip-rows needs --format csv" in complaint


@pytest.mark.parametrize("ending", SCHEMAS)
def test_a_cell_gets_the_type_of_its_field(run, register, ending):
    register("t-value", ending, SCHEMAS[ending])
    register("t-key", "avsc", '"string"')
    run(*CSV, "--decimal-comma", "--key", "zip", stdin=ORDERS)
    found = run.json("consume", "t")
    assert [each["key_decoded"] for each in found] == ["12345", "1.234"]
    first, second = (each["value_decoded"] for each in found)
    assert (int(first.pop("id")), float(first.pop("price"))) == (9007199254740993, 1234.5)
    assert first == {"zip": "12345", "paid": True, "day": "2026-01-05", "note": "12", "tags": ["a"]}
    assert (second["zip"], int(second["id"]), second.get("note")) == ("1.234", 7, None)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2026-01-06", "20260106", "line 3: the value does not fit version 1"),
        (";007;", ";;", "line 3: the value does not fit version 1"),
        (";2;", ";2.345;", "line 3, has 2.345 in the column 'price'"),
        ("tags", "labels", "line 2: the value does not fit version 1"),
    ],
)
def test_a_misfit_sends_nothing(run, register, old, new, cause):
    register("t-value", "avsc", SCHEMAS["avsc"])
    assert cause in run.error(*CSV, stdin=ORDERS.replace("1.234,50", "1").replace(old, new))
    assert "no such topic" in run.error("topics", "describe", "t")


@pytest.mark.parametrize("form", ["lines", "jsonl", "csv"])
def test_a_file_follows_the_topics_size_limit(run, kafka_broker, form):
    line = "{},{}\n" if form == "csv" else '{{"n":{},"text":"{}"}}\n'
    lines = [line.format(n, "x" * (2_000_000 if n == 6 else 1)) for n in range(1, 11)]
    text = "n,text\n" * (form == "csv") + "".join(lines)
    complaint = run.error("produce", "small", "--format", form, stdin=text)
    assert f"line {6 + (form == 'csv')}: its record takes 2,000,091 bytes" in complaint
    assert kafka_broker.read("small") == []
    kafka_broker.create_topic("large", config={"max.message.bytes": 2_000_091})
    run("produce", "large", "--format", form, stdin=text)
    assert [json.loads(each.value)["n"] for each in kafka_broker.read("large")] == [*range(1, 11)]


def test_a_user_who_may_not_read_the_limit_still_writes(run, kafka_broker):
    kafka_broker.create_topic("t")
    kafka_broker.fail_next("DescribeConfigs", "TOPIC_AUTHORIZATION_FAILED")
    assert run(*CSV, stdin="a\n1\n") == "Wrote 1 record to t.\n"
    assert not kafka_broker.pending_faults


@pytest.mark.parametrize("size", [0, 56, 57, 63, 64, 8191, 8192, 2**20])
def test_a_batchs_size_is_exact(size):
    for record in Record(None, bytes(size), 0), Record(bytes(size), None, 0, [(b"a", bytes(size))]):
        assert batch_bytes(record) == len(build_batch([record]))
