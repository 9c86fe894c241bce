"""Searching records by their contents, paging in both directions, and sending a record again."""

import base64
import json
import random
import time
from datetime import datetime, timedelta
from operator import itemgetter
from types import SimpleNamespace

import pytest

from kbroker.client import search_pages
from kbroker.config import times
from kbroker.extensions.search import log_search
from kbroker.protocol.records import Record, build_batch
from kbroker.system.bulk import contains_in_steps
from kbroker.system.steps import unpaced
from tests.support import requests
from tests.support.compacted_topic import CompactedTopic
from tests.support.http import WITH_HTTP, Http
from tests.support.schema_records import ORDER, InProcess, Stock
from tests.support.transactional import SETTINGS, Transactor, last_stable_offset, read_committed
from tests.support.waiting import wait_until

RECORDS = "/v1/topics/t/records"


@pytest.fixture
def topic(tmp_path):
    with CompactedTopic(tmp_path, durability="os", settings=WITH_HTTP | SETTINGS) as topic:
        topic.api = Http(topic.node.web.url)
        yield topic


def offsets(api, **query):
    return [each["offset"] for each in api.get(RECORDS, **query)["records"]]


def ids(page):
    return [(each["partition"], each["offset"]) for each in page["records"]]


def settle(topic, partitions=1):
    def is_stable(index):
        end = requests.list_offset(topic.wire, "t", requests.LATEST, index).offset
        return last_stable_offset(topic.wire, "t", index) == end

    wait_until(lambda: all(map(is_stable, range(partitions))))


def fill_at_random(topic, rng):
    topic.api("PATCH", "/v1/topics/t", {"partitions": 3})
    writer = Transactor(topic)

    def pairs():
        for _ in range(rng.choice([1, 2, 5, 30])):
            yield b"k%d" % rng.randrange(12), b'{"n": %d}' % rng.randrange(4)

    for step in range(24):
        index = rng.randrange(3)
        if rng.random() < 0.5:
            writer.put(*pairs(), index=index)
            writer.end(rng.random() < 0.5)
        else:
            records = [
                Record(*pair, topic.now_ms - rng.randrange(100), [(b"h", b"%d" % rng.randrange(3))])
                for pair in pairs()
            ]
            assert not requests.produce(topic.wire, "t", build_batch(records), index).error_code
        if step == 16:
            topic.put(*[(b"k0", b'{"n": 0}')] * 200)
            settle(topic, 3)
            topic.roll()
            topic.compact()
    settle(topic, 3)
    stored = {n: read_committed(topic.wire, "t", n) for n in range(3)}
    assert len(stored[0]) < stored[0][-1].offset - 150
    return stored


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(n, marks=pytest.mark.release) for n in range(2, 8))]
)
def test_pages_neither_skip_nor_repeat_a_record_in_either_direction(topic, seed, monkeypatch):
    rng = random.Random(seed)
    stored, then = fill_at_random(topic, rng), topic.now_ms
    if seed % 2:  # A few records then fill an answer.
        monkeypatch.setattr(log_search, "MAX_FOUND_BYTES", 1500)
        monkeypatch.setattr(search_pages, "MAX_PAGE_BYTES", 1500)
    for query, is_match in [
        ({}, lambda r: True),
        ({"key": "k3"}, lambda r: r.key == b"k3"),
        ({"value": ": 2"}, lambda r: b": 2" in r.value),
        ({"header": "h=1"}, lambda r: (b"h", b"1") in list(r.headers)),
        ({"field": "n=1", "header": "h"}, lambda r: r.value == b'{"n": 1}' and list(r.headers)),
        ({"from_": then - 60, "to": then - 20}, lambda r: then - 60 <= r.timestamp < then - 20),
    ]:
        expected = [(n, r.offset) for n, records in stored.items() for r in records if is_match(r)]

        def ask(query=query, **place):
            bounds = {"limit": rng.choice([1, 7, 40]), "scan": rng.choice([3, 50, 10**6])}
            page = topic.api.get(RECORDS, **query, **bounds, **place)
            assert len(page["records"]) <= bounds["limit"]
            return page

        def by_partition(found):
            return sorted(found, key=itemgetter(0))

        found = ids(page := ask())
        while not page["finished"]:
            found += ids(page := ask(cursor=page["cursor"]))
        assert by_partition(found) == expected

        found = ids(page := ask(newest="true"))
        while not page["finished"]:
            found = ids(page := ask(cursor=page["previous"])) + found
        assert by_partition(found) == expected and page["previous"] is None

        # A walk that turns at random. `before` is all that lies before the current page.
        before, page = [], ask()
        for _ in range(8):
            if page["previous"] and rng.random() < 0.4:
                page = ask(cursor=page["previous"])
                assert set(ids(page)) <= set(before)
                before = [each for each in before if each not in ids(page)]
            else:
                before, page = before + ids(page), ask(cursor=page["cursor"])
            for index in stored:
                seen = [each for each in before + ids(page) if each[0] == index]
                assert seen == [each for each in expected if each[0] == index][: len(seen)]


def test_the_newest_are_merged_by_time_across_partitions(api):
    api("POST", "/v1/topics", {"name": "t", "partitions": 4})
    now = int(time.time() * 1000)
    api.produce(
        "t",
        *(
            {"value": str(n), "partition": 0 if n > 150 else n % 4, "timestamp": now + n}
            for n in range(200)
        ),
    )
    assert api.values("t", newest="true", limit=70) == [str(n) for n in range(130, 200)]


def test_the_newest_records_lie_before_a_long_aborted_transaction(topic):
    topic.put(*((b"%d" % n, b"kept") for n in range(5)))
    writer = Transactor(topic)
    writer.put(*[(b"k", b"aborted")] * 150)
    writer.abort()
    settle(topic)
    page = topic.api.get(RECORDS, newest="true", limit=50)
    assert (ids(page), page["finished"], page["previous"]) == (
        [(0, n) for n in range(5)],
        True,
        None,
    )
    bounded = topic.api.get(RECORDS, newest="true", scan=20)
    assert (bounded["records"], bounded["finished"]) == ([], False)
    assert (bounded["scanned"], bounded["remaining_before"]) == (20, 136)
    nothing = topic.api.get(RECORDS, newest="true", value="aborted")
    assert (nothing["records"], nothing["finished"]) == ([], True)


def test_a_cursor_from_behind_an_open_transaction_can_be_followed(topic):
    writer = Transactor(topic)
    writer.write(b"early")
    page = topic.api.get(RECORDS, from_=topic.now_ms + 1000)
    assert topic.api.get(RECORDS, cursor=page["cursor"])["records"] == []
    writer.commit()
    topic.store(build_batch([Record(b"k", b"late", topic.now_ms + 2000)]))
    settle(topic)
    assert topic.api.values("t", cursor=page["cursor"]) == ["late"]


def test_a_span_ago_keeps_its_meaning_on_later_pages(api, monkeypatch):
    now = int(time.time() * 1000)
    api.produce(
        "t", *({"value": "v", "timestamp": now - s * 1000} for s in (900, 240, 230, 220, 5))
    )
    span = {"from_": "5m", "to": "2m"}
    first = api.get(RECORDS, limit=1, **span)
    later = SimpleNamespace(now=lambda zone: datetime.now(zone) + timedelta(hours=1))
    monkeypatch.setattr(times, "datetime", later)
    second = api.get(RECORDS, cursor=first["cursor"], **span)
    assert (ids(first), ids(second)) == ([(0, 1)], [(0, 2), (0, 3)])
    assert offsets(api, cursor=second["previous"], **span) == [1]
    assert offsets(api, cursor=first["cursor"]) == [2, 3]
    assert offsets(api, cursor=first["cursor"], to=now) == [2, 3, 4]


def test_a_tail_gets_the_newest_matches_and_counts_what_it_passed_over(api):
    api.produce("t", {"value": "old hit"})
    tail = {"newest": "true", "value": "hit", "limit": 3}
    page = api.get(RECORDS, **tail)
    api.produce("t", *({"value": "miss" if n % 2 else "hit"} for n in range(1000)))
    page = api.get(RECORDS, cursor=page["cursor"], **tail)
    assert ids(page) == [(0, 995), (0, 997), (0, 999)]
    assert page["skipped"] in (993, 994) and not page["finished"]  # Offset 994 is a miss.
    assert offsets(api, cursor=page["previous"], value="hit", limit=1) == [993]
    api.produce("t", {"value": "hit"}, {"value": "miss"})
    page = api.get(RECORDS, cursor=page["cursor"], **tail)
    assert (ids(page), page["skipped"], page["finished"]) == ([(0, 1001)], 0, True)
    assert offsets(api, cursor=page["cursor"], **tail) == []


def test_values_headers_and_binary_keys(api):
    api.produce(
        "t",
        {"key": "\0\0\0*", "value": "a thé", "headers": {"source": "web", "x": ""}},
        {"key": "thé", "value_base64": "AP8B", "headers": {"web": "source", "x": None}},
        {"value": None, "headers": {"source": "web=2"}},
    )
    assert offsets(api, value="thé") == offsets(api, key_hex="0x00 00 00 2A") == [0]
    assert offsets(api, value_hex="ff01") == [1]
    assert offsets(api, header="source") == [0, 2]
    assert offsets(api, header="source=web") == offsets(api, header="x=") == [0]
    assert offsets(api, header="source=web=2") == [2]
    assert offsets(api, header=["x", "web"]) == [1]
    for query, cause in [
        ({"key_hex": "2"}, "key_hex: '2' is not pairs of hex digits"),
        ({"field": "id"}, "field: 'id' is not PATH=VALUE"),
        ({"value": "a", "value_hex": "61"}, "not both"),
    ]:
        status, error = api.error("GET", RECORDS, **query)
        assert status == 400 and cause in error


def test_a_part_is_found_across_the_steps_of_a_large_value():
    for at in 0, 128 * 1024 - 2, 128 * 1024, 300_000:
        data = b"." * at + b"part" + b"."
        assert unpaced(contains_in_steps(data, b"part", 0, at + 4))
        assert not unpaced(contains_in_steps(data, b"part", 0, at + 3))


def test_fields_of_plain_json_are_compared_exactly(api):
    values = [
        '{"id": 1234567890123456789, "ok": true, "price": 0.10}',
        '{"id": 1234567890123456788, "ok": 1, "price": 0.10000000000000000001}',
        '{"id": "1234567890123456789", "a.b": {"c": null}, "name": "th\\u00e9"}',
        '{"items": [{"sku": "x"}, {"sku": "y"}], "tags": ["new", 7]}',
        "not JSON",
        "\0\0\0\0\x01framed",
        None,
    ]
    api.produce("t", *({"value": each} for each in values))
    for field, expected in {
        "id=1234567890123456789": [0, 2],
        'id="1234567890123456789"': [2],
        "ok=true": [0],
        "ok=1.0": [1],
        "price=0.1": [0],
        "a.b.c=null": [2],
        "name=thé": [2],
        "items.sku=y": [3],
        "items.0.sku=y": [],
        "tags=7": [3],
    }.items():
        assert offsets(api, field=field) == expected, field
    page = api.get(RECORDS, field="id=0")
    assert page["undecoded"] == 1 and "no registry" in page["undecoded_cause"]


def test_decoded_records_are_searched_over_http_and_by_the_command(kafka_broker, capsys, tmp_path):
    stock, api = Stock(kafka_broker), Http(kafka_broker.http_url)
    orders = [(f"k{n}", {"id": 2**62 + n, "item": "thé" if n else "jam"}) for n in range(3)]
    stock.write("t", *orders, key_by=stock.avro('"string"'), value_by=stock.avro(ORDER))
    api.produce(
        "t",
        {"key": "\0*", "value": {"id": 2**62 + 1}, "headers": {"h": "1"}},
        {"value": "\0\0\0\0\x09unknown"},
    )
    registry = "--schema-registry", stock.url
    run = InProcess(capsys, tmp_path, "--bootstrap", kafka_broker.bootstrap_servers, *registry)
    for name, text, expected in [
        ("field", f"id={2**62 + 1}", [1, 3]),
        ("value", str(2**62 + 2), [2]),
        ("value", '"item":"thé"', [1, 2]),
        ("value_hex", b"jam".hex(), [0]),
        ("header", "h=1", [3]),
        ("key", "k2", [2]),
        ("key_hex", "002a", [3]),
    ]:
        assert offsets(api, **{name: text}) == expected, name
        found = run.json("find", "t", f"--{name.replace('_', '-')}", text)
        assert [each["offset"] for each in found] == expected, name
    page = api.get(RECORDS, field="item=jam")
    assert (page["undecoded"], page["undecoded_cause"]) == (1, "the registry has no schema 9")

    command = "find", "t", "--field", "item=thé", "--newest", "--limit", 1, "--json"
    _, last, note = run.run(*command)
    assert "1 value could not be decoded" in note
    _, earlier, _ = run.run(*command, "--cursor", note.split()[-1])
    assert [json.loads(each)["offset"] for each in (earlier, last)] == [1, 2]
    assert "PATH=VALUE" in run.error("find", "t", "--field", "id", code=2)


def test_a_deleted_topic_is_made_again_only_by_default(api):
    body = {"records": [{"value": "v"}]}
    api("POST", RECORDS, body)
    api("POST", RECORDS, body, create="false")
    api("DELETE", "/v1/topics/t")
    status, error = api.error("POST", RECORDS, body, create="false")
    assert status == 404 and "no such topic" in error and "kbroker" not in error
    assert api.get("/v1/topics")["topics"] == []
    assert api("POST", RECORDS, body)["records"] == [{"partition": 0, "offset": 0}]


def test_a_record_that_is_posted_as_it_was_read_has_the_same_bytes(node, api):
    now, wire = int(time.time() * 1000), node.connect()
    originals = [
        Record(None, b"", now, []),
        Record(b"", None, now, [(b"a", None), (b"b", b""), (b"", b"x")]),
        Record(b"\xff", b'{ "n": 1.10 }', now, [(b"h", b"1"), (b"h", b"\xfe")]),
        Record(b"\0", b"\xef\xbb\xbf\r\n", now, [(b"\xff", b"v")]),
        Record(b"k", b"v", now, [(b"b", b""), (b"1", b"")]),
    ]
    requests.create_topic(wire, "t")
    assert not requests.produce(wire, "t", build_batch(originals)).error_code
    read = api.get(RECORDS)["records"]
    sizes = [(each["key_size"], each["value_size"]) for each in read]
    assert sizes == [(None, 0), (0, None), (1, 13), (1, 5), (1, 1)]
    assert ["header_list" in each for each in read] == [False, False, True, True, True]
    assert base64.b64decode(read[3]["header_list"][0]["key_base64"]) == b"\xff"
    api("POST", RECORDS, {"records": read}, create="false")
    copies = requests.read_all(wire, "t")[len(originals) :]
    assert [(*r[:3], list(r.headers)) for r in copies] == [r[:4] for r in originals]
