import asyncio
import signal
import subprocess
import sys
import threading

import pyarrow as pa
import pytest

import kbroker
from kbroker.frames import topic_reader
from kbroker.frames.selection import Selection, select
from kbroker.testing import EmbeddedBroker
from tests.support import secured
from tests.support.certificates import Authority
from tests.support.compacted_topic import CompactedTopic
from tests.support.schema_records import Stock, avro_record
from tests.support.waiting import wait_until


def values(table):
    return table.drop_columns("_kafka").to_pylist()


def places(table):
    return [(each["partition"], each["offset"]) for each in table["_kafka"].to_pylist()]


def fetch_threads():
    return [each for each in threading.enumerate() if each.name == "kbroker-fetch"]


def test_an_empty_topic_gives_an_empty_table(kafka_broker, read):
    kafka_broker.create_topic("t", 2)
    for table in read(), read(last_per_key=True):
        assert table.column_names == ["_kafka"] and len(table) == 0


def test_later_records_add_and_widen_columns(kafka_broker, read, tiny_chunks):
    for value in {"n": 1, "at": {"x": 1}}, None, {"n": 1.5, "at": {"y": "b"}, "new": [True]}:
        kafka_broker.produce("t", value)
    table = read()
    assert table.schema.field("n").type == pa.float64()
    assert values(table) == [
        {"n": 1, "at": {"x": 1, "y": None}, "new": None},
        {"n": None, "at": None, "new": None},
        {"n": 1.5, "at": {"x": None, "y": "b"}, "new": [True]},
    ]


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
def test_the_table_does_not_depend_on_where_chunks_end(
    kafka_broker, read, monkeypatch, chunk_bytes
):
    monkeypatch.setattr(topic_reader, "CHUNK_BYTES", chunk_bytes)
    first = {"id": [{"n": 2**53 + 1}], "price": 1, "tags": []}
    last = {"id": [{"n": 2}], "price": 0.5, "tags": ["a"]}
    for value in first, first | {"id": [{"n": 0.5}]}, last, last | {"tags": "a"}:
        kafka_broker.produce("t", value)
    rows, rejected = read(rejected="return")
    assert values(rows) == [first, last] and places(rejected) == [(0, 1), (0, 3)]


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
@pytest.mark.parametrize("empty", [[], {}])
def test_an_empty_value_is_no_null_in_a_later_column_of_numbers(
    kafka_broker, read, monkeypatch, chunk_bytes, empty
):
    monkeypatch.setattr(topic_reader, "CHUNK_BYTES", chunk_bytes)
    last = {"o": {"id": 2, "x": 5}}
    for value in {"o": {"id": 1, "x": empty}}, last:
        kafka_broker.produce("t", value)
    rows, rejected = read(rejected="return")
    assert values(rows) == [last] and places(rejected) == [(0, 0)]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"partitions": [2, 0, 2], "to_offset": 1}, [(0, 0), (2, 0)]),
        ({"partitions": [1], "from_offset": 1, "to_offset": 99}, [(1, 1), (1, 2)]),
        ({"from_offset": {0: 2, 1: 9}, "to_offset": {2: 1}}, [(0, 2), (2, 0)]),
        ({"partitions": []}, []),
        ({"from_time": "2100-01-01"}, []),
    ],
)
def test_partitions_and_offsets_are_selected(kafka_broker, read, arguments, expected):
    kafka_broker.create_topic("t", 3)
    for partition in 2, 1, 0:
        kafka_broker.produce("t", {}, {}, {}, partition=partition)
    assert places(read(**arguments)) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"partitions": [1]}, "has no partition 1"),
        ({"to_offset": {3: 1}}, "has no partition 3"),
        ({"from_offset": -5}, "from 0 up, not -5"),
        ({"from_offset": {0: 2}, "to_offset": 1}, "ends before it starts"),
        ({"from_time": "1h", "to_time": "2h"}, "ends before it starts"),
        ({"from_time": "yesterday"}, "is not a time"),
        ({"to_time": 5}, "a time is a datetime"),
        ({"rejected": "ignore"}, "rejected must be"),
    ],
)
def test_a_wrong_argument_is_named(kafka_broker, read, arguments, message):
    kafka_broker.create_topic("t")
    with pytest.raises(kbroker.ConfigError, match=message):
        read(**arguments)


def test_a_missing_topic_is_named_and_not_created(read):
    for _ in range(2):
        with pytest.raises(kbroker.KbrokerError, match="no such topic"):
            read()


def test_a_record_that_does_not_fit_is_never_dropped_in_silence(kafka_broker, read, caplog):
    kafka_broker.produce("t", {"n": 1}, b"{broken", {"n": 2}, {"n": "two"})
    with pytest.raises(kbroker.KbrokerError, match=r"offset 1 of t-0: .*JSON.*rejected='skip'"):
        read()
    assert not fetch_threads()
    assert values(read(rejected="skip")) == [{"n": 1}, {"n": 2}]
    assert "skipped records: 2; the first is offset 1 of t-0" in caplog.text
    rows, rejected = read(rejected="return")
    assert places(rows) == [(0, 0), (0, 2)]
    assert rejected["value"].to_pylist() == [b"{broken", b'{"n": "two"}']


def test_each_record_is_decoded_by_its_own_schema(kafka_broker, read, monkeypatch):
    stock, discount = Stock(kafka_broker), {"type": "long", "default": 0}
    first = avro_record("Order", id="long", total="long")
    second = avro_record("Order", id="long", discount=discount, total="long")
    stock.write("t", (None, {"id": 1, "total": 7}), value_by=stock.avro(first))
    stock.write("t", (None, {"id": 2, "discount": 50, "total": 2000}), value_by=stock.avro(second))
    assert read(schema_registry=stock.url)["total"].to_pylist() == [7, 2000]
    monkeypatch.setenv("KBROKER_SCHEMA_REGISTRY", stock.url)
    monkeypatch.setenv("KBROKER_BOOTSTRAP", kafka_broker.bootstrap_servers)
    assert kbroker.to_arrow("t")["total"].to_pylist() == [7, 2000]
    with pytest.raises(kbroker.KbrokerError, match="schema_registry="):
        read(schema_registry=False)


def test_tls_and_sasl(tmp_path):
    authority = Authority(tmp_path)
    with EmbeddedBroker(
        secured.settings_for("SASL_SSL") | secured.tls_settings(authority)
    ) as broker:
        broker.produce("t", {"n": 1})
        options = secured.java_settings("admin", authority)
        table = kbroker.to_arrow("t", broker.bootstrap_servers, kafka_options=options)
    assert values(table) == [{"n": 1}]


def test_inside_a_running_loop(kafka_broker, read):
    async def notebook_cell():
        table = read()
        await asyncio.sleep(0)
        return table

    kafka_broker.produce("t", {"n": 1})
    assert values(asyncio.run(notebook_cell())) == [{"n": 1}]


def test_ctrl_c_ends_a_read_that_waits_for_its_broker(kafka_broker, read, request):
    # A shell's background jobs ignore SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))

    def interrupt():
        wait_until(lambda: not kafka_broker.pending_faults)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    kafka_broker.produce("t", {"n": 1})
    kafka_broker.delay_next("Fetch", 3600, times=1)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        read()
    assert not fetch_threads()
    assert len(read()) == 1


@pytest.fixture
def once_the_ends_are_known(monkeypatch):
    def then(action):
        find = Selection.offset_ranges

        async def find_and_act(*arguments):
            ranges = await find(*arguments)
            await asyncio.to_thread(action)
            return ranges

        monkeypatch.setattr(Selection, "offset_ranges", find_and_act)

    return then


def test_the_read_stops_where_the_topic_ended(kafka_broker, read, once_the_ends_are_known):
    kafka_broker.produce("t", {"n": 1})
    once_the_ends_are_known(lambda: kafka_broker.produce("t", {"n": 2}))
    assert values(read()) == [{"n": 1}]


@pytest.mark.parametrize(("to_offset", "expected"), [(None, [{"n": 2}]), (1, [])])
def test_a_key_that_compaction_replaces_meanwhile(
    tmp_path, once_the_ends_are_known, to_offset, expected
):
    with CompactedTopic(tmp_path, durability="os") as topic:
        topic.put_segment((b"k", b'{"n": 1}'))
        once_the_ends_are_known(lambda: (topic.put_segment((b"k", b'{"n": 2}')), topic.compact()))
        assert values(kbroker.to_arrow("t", topic.node.address, to_offset=to_offset)) == expected


def test_what_retention_takes_meanwhile_is_reported(tmp_path, once_the_ends_are_known, caplog):
    with CompactedTopic(tmp_path, {"cleanup.policy": "delete"}, "os") as topic:
        topic.put(*[(b"k", b"{}")] * 3)
        once_the_ends_are_known(lambda: topic.delete_before(2))
        assert places(kbroker.to_arrow("t", topic.node.address)) == [(0, 2)]
    assert "retention removed 2 offsets of t-0" in caplog.text


def test_fetching_runs_only_a_little_ahead(kafka_broker, tiny_chunks):
    for _ in range(20):
        kafka_broker.produce("t", {})
    fetched, everything = [], select("t", None, (None, None), (None, None), False)
    reader = topic_reader.TopicReader(
        everything, kafka_broker.bootstrap_servers, {}, lambda done, _: fetched.append(done)
    )
    for taken, _ in enumerate(reader.chunks(), start=1):
        wait_until(lambda taken=taken: len(fetched) >= min(taken + 1, 20))
        assert len(fetched) <= taken + 1


def test_without_the_extra_the_error_says_what_to_install():
    code = (
        "import sys; import kbroker; assert 'kbroker.frames' not in sys.modules;"
        "sys.modules['pyarrow'] = None; from kbroker import *;"
        "from kbroker.cli.main import main; main(['export', 't', '--to', 't.csv']); to_arrow('t')"
    )
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "kbroker: 'kbroker export' needs pyarrow: pip install 'kbroker[arrow]'" in errors
    assert errors.endswith("kbroker.to_arrow needs pyarrow: pip install 'kbroker[arrow]'\n")
